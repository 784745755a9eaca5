"""Times as vectors."""

import torch
from torch import Tensor
from torch.nn import Parameter


class Time2Vec(torch.nn.Module):
    r"""A linear vector and a periodic one for each time.

    They are :math:`\omega t / \text{span} + \phi` and :math:`\sin(\omega' t + \phi')`.
    Both are divided by :math:`\sqrt{\text{channels}}`, to match the entries of a unit-norm embedding.

    Args:
        channels: The width of each vector.
        span: The length of the training period. Count time from its start, in typical gaps between snapshots.
    """

    def __init__(self, channels: int, span: float = 1.0) -> None:
        super().__init__()
        self.channels = channels
        self.span = span
        self.frequency = Parameter(torch.empty(2, channels))
        self.phase = Parameter(torch.empty(2, channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws all weights anew."""
        torch.nn.init.normal_(self.frequency)
        torch.nn.init.normal_(self.phase)

    def forward(self, time: Tensor) -> Tensor:
        """``[..., 2, channels]``: the linear vector of each time, then the periodic one."""
        time = time.to(self.phase.dtype)[..., None]
        linear = self.frequency[0] * (time / self.span) + self.phase[0]
        periodic = torch.sin(self.frequency[1] * time + self.phase[1])
        return torch.stack([linear, periodic], -2) * self.channels**-0.5

    def extra_repr(self) -> str:
        """The arguments."""
        return f"{self.channels}, span={self.span}"
