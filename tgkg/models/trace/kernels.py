"""Three small operations of Trace's network, in forms that are quick on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.data.index import add_rows
from tgkg.limits import LEAST_EXPONENT


def softmax_within(logits: Tensor, group: Tensor, groups: int) -> Tensor:
    """A softmax within each group. PyG has one, but importing PyG would double a prediction's start-up."""
    top = logits.new_zeros(groups).scatter_reduce_(0, group, logits.detach(), "amax", include_self=False)
    odds = (logits - top.index_select(0, group)).clamp(min=LEAST_EXPONENT).exp()
    return odds / add_rows(odds, group, groups).index_select(0, group)


class Asinh(torch.autograd.Function):
    """``asinh``, for which torch has no vectorised CPU kernel."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        root = (x * x).add_(1).sqrt_()
        ctx.save_for_backward(root)
        return x.abs().add_(root).log_().copysign_(x)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> Tensor:
        return slope / ctx.saved_tensors[0]


class WeighedCells(torch.autograd.Function):
    """``weights[query] · values[row]`` for cells sorted by query. It keeps no gathered rows."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, query: Tensor, row: Tensor, values: Tensor) -> Tensor:
        first = torch.searchsorted(query, torch.arange(len(weights), device=query.device))  # [queries]
        ctx.save_for_backward(first, row, values)
        total = weights.new_zeros(len(row))  # [cells]
        for weight, value in zip(weights.T.contiguous(), values.T.contiguous(), strict=True):
            total.addcmul_(weight.index_select(0, query), value.index_select(0, row))
        return total

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        first, row, values = ctx.saved_tensors
        return F.embedding_bag(row, values, first, mode="sum", per_sample_weights=slope), None, None, None
