"""Batch normalisation of padded batches."""

import torch
from torch import Tensor

from tgkg.nn.shares import is_shared, total


class MaskedBatchNorm(torch.nn.BatchNorm1d):
    """:class:`~torch.nn.BatchNorm1d` whose statistics leave out padding. It also trains on a single row.

    When tgkg's trainer shares a batch among processes, the statistics are those of the whole batch.

    Args:
        channels: The size of the input's second dimension.
    """

    def __init__(self, channels: int) -> None:
        super().__init__(channels)

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        """Normalises ``[rows, channels]`` or ``[rows, channels, length]`` by the rows that ``mask`` keeps."""
        if not self.training or (mask is None and len(input) > 1 and not is_shared()):
            return super().forward(input)
        assert self.running_mean is not None and self.running_var is not None and self.momentum is not None
        x = (input if input.dim() == 3 else input[:, :, None]).to(
            self.weight.dtype
        )  # [rows, channels, length]
        kept = x.new_ones(len(x)) if mask is None else mask.to(x.dtype)
        count = total(kept.sum() * x.size(2)).clamp(min=1)
        share = kept[:, None] / count  # [rows, 1]
        mean = total((x.sum(2) * share).sum(0))  # [channels]
        centred = x - mean[:, None]
        variance = total((centred.square().sum(2) * share).sum(0))
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_(variance.detach() * count / (count - 1).clamp(min=1), self.momentum)
        scale = self.weight * (variance + self.eps).rsqrt()
        return (centred * scale[:, None] + self.bias[:, None]).view_as(input)
