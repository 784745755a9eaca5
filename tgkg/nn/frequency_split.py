"""TeRDy's split of vectors by frequency."""

import torch
from torch import Tensor


class FrequencySplit(torch.nn.Module):
    r"""Splits each vector into a slow and a fast part along its entries, as TeRDy (ACL 2025) does.

    .. math::
        \mathbf{x}_\text{low} = \mathrm{ifft}(\mathrm{fft}(\mathbf{x}) \cdot e^{-\alpha |f|}), \qquad
        \mathbf{x}_\text{high} = \mathbf{x} - \mathbf{x}_\text{low}

    Args:
        alpha: How sharply the low part falls off with the frequency :math:`f`, in cycles an entry.
    """

    def __init__(self, alpha: float = 10.0) -> None:
        super().__init__()
        self.alpha = alpha

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The low and the high part of ``x [..., channels]``, in float32 or better."""
        x = x.to(torch.promote_types(x.dtype, torch.float32))
        channels = x.size(-1)
        mask = (
            torch.arange(channels // 2 + 1, dtype=x.dtype, device=x.device).mul(-self.alpha / channels).exp()
        )
        low = torch.fft.irfft(torch.fft.rfft(x) * mask, channels)
        return low, x - low

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}"
