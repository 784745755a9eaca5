"""Reading many rows from a small table, and adding them into one, in forms that compile well."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.utils import scatter

_COPIES = 16


@torch.library.custom_op("tgkg::add_rows", mutates_args=())
def add_rows_uncompiled(values: Tensor, index: Tensor, size: int) -> Tensor:
    """Sums by ``index``, hidden from the compiler, whose own on a CPU are slow and not repeatable."""
    return scatter(values, index, 0, size)


add_rows_uncompiled.register_fake(lambda values, index, size: values.new_empty(size, *values.shape[1:]))
add_rows_uncompiled.register_autograd(
    lambda ctx, slope: (slope.index_select(0, *ctx.saved_tensors), None, None),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(inputs[1]),
)


class _Rows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor) -> Tensor:
        ctx.save_for_backward(index)
        ctx.size = table.size(0)
        return table.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, None]:
        return add_rows_uncompiled(slope, *ctx.saved_tensors, ctx.size), None


def look_up(table: Tensor, index: Tensor | None, small: bool = True) -> Tensor:
    """The rows ``table[index]``, or the table itself without an index.

    For a ``small`` table the backward pass adds into a few rows from many threads, and a GPU runs additions
    to one address in turn. So compiled code deals the readers out over several views of the table, whose
    gradients are summed afterwards.
    """
    if index is None:
        return table
    if torch.compiler.is_compiling() and table.is_cpu:
        return _Rows.apply(table, index)
    if not (torch.compiler.is_compiling() and small):
        return table.index_select(0, index)
    copy = torch.arange(index.size(0), device=index.device) % _COPIES
    return table.expand(_COPIES, *table.shape)[copy, index]
