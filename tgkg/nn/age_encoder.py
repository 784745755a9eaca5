"""Encodings of how long ago a fact happened."""

import torch
from torch import Tensor
from torch.nn import Linear


def sinusoids(age: Tensor, channels: int) -> Tensor:
    """The sines and then the cosines of each age at geometrically spaced periods: ``[ages, channels]``."""
    exponent = torch.arange(0, channels, 2, device=age.device, dtype=age.dtype) / channels
    angle = age.unsqueeze(1) / 10_000**exponent
    return torch.cat([angle.sin(), angle.cos()], dim=1)


class AgeEncoder(torch.nn.Module):
    r"""Learned features of an age, which mix a bounded trend with a wave.

    .. math::
        \mathbf{F} = \lambda\, \mathbf{t}_b \odot \mathbf{t}_p + (1 - \lambda)\, \mathbf{t}_b

    With :math:`z = \log(1 + \Delta t) / 3`, the trend :math:`\mathbf{t}_b` is an MLP of :math:`z` that ends
    in a sigmoid, and the wave :math:`\mathbf{t}_p` is the sine plus the cosine of an affine map of :math:`z`.

    Args:
        channels: The number of features.
        wave_share: :math:`\lambda`.
    """

    def __init__(self, channels: int, wave_share: float = 0.5) -> None:
        super().__init__()
        self.wave_share = wave_share
        self.lin_age = Linear(1, 2 * channels)
        self.lin_trend = Linear(channels, channels)

    def reset_parameters(self) -> None:
        """Draws the weights again."""
        self.lin_age.reset_parameters()
        self.lin_trend.reset_parameters()

    def forward(self, age: Tensor) -> Tensor:
        """The features ``[ages, channels]`` of non-negative ages."""
        affine = torch.outer(age.log1p() / 3, self.lin_age.weight.squeeze(1)) + self.lin_age.bias
        hidden, phase = affine.chunk(2, dim=1)
        trend = self.lin_trend(hidden.relu()).sigmoid()
        return trend * (self.wave_share * (phase.sin() + phase.cos()) + (1 - self.wave_share))
