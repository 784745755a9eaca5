"""Reading many rows from a small table."""

import torch
from torch import Tensor

_COPIES = 16


def look_up(table: Tensor, index: Tensor | None) -> Tensor:
    """The rows ``table[index]``, or the table itself without an index.

    The backward pass adds into a few rows from many threads, and a GPU runs additions to one address in
    turn. So compiled code deals the readers out over several views of the table, whose gradients are
    summed afterwards.
    """
    if index is None:
        return table
    if not torch.compiler.is_compiling():
        return table.index_select(0, index)
    copy = torch.arange(index.size(0), device=index.device) % _COPIES
    return table.expand(_COPIES, *table.shape)[copy, index]
