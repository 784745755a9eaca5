"""Sorted indexes that turn look-ups in history into binary searches."""

import torch
from torch import Tensor


def spans(start: Tensor, stop: Tensor) -> tuple[Tensor, Tensor]:
    """Lists the ranges ``[start, stop)``: for each element, its range's number and the element."""
    counts = stop - start
    owner = torch.repeat_interleave(counts)
    shift = (stop - counts.cumsum(0)).index_select(0, owner)
    return owner, shift.add_(torch.arange(len(owner), device=start.device))


def matches(sorted_keys: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """All pairs of a position in ``keys`` and a position in ``sorted_keys`` that hold the same key."""
    return spans(torch.searchsorted(sorted_keys, keys), torch.searchsorted(sorted_keys, keys, right=True))


class TimeIndex:
    """Orders entries by group, then time. Positions refer to ``entries[index.order]``.

    Args:
        group: A small non-negative id for each entry, such as its subject.
        time: The step of each entry.
    """

    def __init__(self, group: Tensor, time: Tensor) -> None:
        self.steps, rank = time.unique(return_inverse=True)
        self.stride = len(self.steps) + 1
        self.keys, self.order = (group * self.stride + rank).sort(stable=True)

    def start(self, group: Tensor) -> Tensor:
        """The position of each group's first entry."""
        return torch.searchsorted(self.keys, group * self.stride)

    def position(self, group: Tensor, time: Tensor) -> Tensor:
        """The position just past each group's entries before ``time``."""
        rank = torch.searchsorted(self.steps, time.contiguous())
        return torch.searchsorted(self.keys, group * self.stride + rank)


def rank_within(group: Tensor, priority: Tensor) -> Tensor:
    """Each entry's place in its group, from 0 for the highest ``priority``. Groups are in order.

    Priorities, from 0 to 256, are rounded, so that rounding errors do not reorder equal ones.
    """
    levels = (priority * 4096).round_().clamp_(max=2**20 - 1).long()
    order = (group * 2**20 - levels).argsort(stable=True)
    position = torch.arange(len(group), device=group.device)
    counts = torch.bincount(group)
    return torch.empty_like(order).scatter_(0, order, position) - (counts.cumsum(0) - counts)[group]


def add_rows(values: Tensor, index: Tensor, size: int) -> Tensor:
    """The sums of the rows of ``values`` that share an ``index``."""
    return values.new_zeros(size, *values.shape[1:]).index_add_(0, index, values)
