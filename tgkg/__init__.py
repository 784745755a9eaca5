"""Forecast and complete temporal knowledge graphs with PyTorch Geometric."""

import lazy_loader

__version__ = "0.2.0"

# Names load on first use, here and in each package: the command line starts without importing torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
