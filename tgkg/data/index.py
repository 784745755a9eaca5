"""Sorted indexes that turn look-ups in history into binary searches."""

import numpy as np
import torch
from torch import Tensor

_WIDEST_TABLE = 16  # entries for each value, up to which marking them in a table beats sorting them
_LEVELS_PER_UNIT = 4096  # of a priority
_LEVELS = 2**20
_NUMPY_SPEED = 3  # its search, on one thread, does the work of so many of torch's
_FEWEST_SEARCHES = 100


def places(ordered: Tensor, values: Tensor) -> Tensor:
    """The number of the ``ordered`` entries that lie below each value."""
    if values.is_cpu and torch.get_num_threads() <= _NUMPY_SPEED and values.numel() >= _FEWEST_SEARCHES:
        return torch.from_numpy(np.searchsorted(ordered.numpy(), values.numpy()))
    return torch.searchsorted(ordered, values.contiguous())


def distinct(values: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct integers in order, and the place of each given one among them."""
    if not (values.is_cpu and values.dtype == torch.long and len(values)):
        return values.unique(return_inverse=True)
    low, high = map(int, values.aminmax())
    if high - low >= _WIDEST_TABLE * len(values):
        return values.unique(return_inverse=True)
    offset = values - low
    found = torch.zeros(high - low + 1, dtype=torch.bool).index_fill_(0, offset, True).nonzero()[:, 0]
    place = found.new_empty(high - low + 1).index_copy_(0, found, torch.arange(len(found)))
    return found + low, place.index_select(0, offset)


def inverted(order: Tensor) -> Tensor:
    """The place of each number in a permutation."""
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device))


def spans(start: Tensor, stop: Tensor) -> tuple[Tensor, Tensor]:
    """Lists the ranges ``[start, stop)``: for each element, its range's number and the element."""
    counts = stop - start  # [ranges]
    owner = torch.repeat_interleave(counts)  # [elements]
    shift = (stop - counts.cumsum(0)).index_select(0, owner)
    return owner, shift.add_(torch.arange(len(owner), device=start.device))


def matches(sorted_keys: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """All pairs of a position in ``keys`` and a position in ``sorted_keys`` that hold the same key."""
    return spans(torch.searchsorted(sorted_keys, keys), torch.searchsorted(sorted_keys, keys, right=True))


class TimeIndex:
    """Orders entries by group, then time. Positions refer to ``entries[index.take_order()]``.

    Args:
        group: A small non-negative id for each entry, such as its subject.
        time: The step of each entry.
    """

    def __init__(self, group: Tensor, time: Tensor) -> None:
        self.steps, rank = distinct(time)
        self.stride = len(self.steps) + 1
        self.keys, self._order = (group * self.stride + rank).sort(stable=True)

    def take_order(self) -> Tensor:
        """The entry at each position. It is large, so the index does not keep it afterwards."""
        return vars(self).pop("_order")

    def time_at(self, position: Tensor, group: Tensor) -> Tensor:
        """The time of the entry at each position, if that is in the ``group``; or else any time."""
        rank = self.keys.index_select(0, position).sub_(group, alpha=self.stride)
        return self.steps.index_select(0, rank.clamp_(0, self.stride - 2))

    def start(self, group: Tensor) -> Tensor:
        """The position of each group's first entry."""
        return places(self.keys, group * self.stride)

    def position(self, group: Tensor, time: Tensor) -> Tensor:
        """The position just past each group's entries before ``time``."""
        rank = places(self.steps, time)
        return places(self.keys, group * self.stride + rank)


def rank_within(group: Tensor, priority: Tensor) -> Tensor:
    """Each entry's place in its group, from 0 for the highest ``priority``. Groups are in order.

    Priorities, from 0 to 256, are rounded, so that rounding errors do not reorder equal ones.
    """
    levels = (priority * _LEVELS_PER_UNIT).round_().clamp_(max=_LEVELS - 1).long()
    order = (group * _LEVELS - levels).argsort(stable=True)
    counts = torch.bincount(group)
    first = counts.cumsum(0) - counts  # [groups]
    return inverted(order).sub_(first.index_select(0, group))


def add_rows(values: Tensor, index: Tensor, size: int) -> Tensor:
    """The sums of the rows of ``values`` that share an ``index``."""
    return values.new_zeros(size, *values.shape[1:]).index_add_(0, index, values)
