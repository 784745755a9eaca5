"""Decayed counts of facts, stored so that a look-up at any time is one search and one multiply."""

from functools import cached_property

import torch
from torch import Tensor

from tgkg.data.index import TimeIndex, distinct, places, spans
from tgkg.limits import LEAST_EXPONENT


class Decay:
    """How much a fact counts at a time, on each of several channels.

    One-sided, there is a channel for each scale τ: ``exp(-(age - 1) / τ)`` for facts before the time.
    Two-sided, the first channel counts the facts that hold at the time. Then come ``exp(-gap / τ)`` for those
    that ended before it, and the same for those that start after it.

    Args:
        scales: Each τ, in units. ``inf`` gives a plain count.
        unit: Steps in a unit.
        two_sided: Whether facts at and after the time count.
        device: Where the tensors live.
        endpoints: Whether a two-sided decay ends with two more counts: the facts that start at the very
            time, and those that end at it.
    """

    def __init__(
        self,
        scales: tuple[float, ...],
        unit: float,
        two_sided: bool,
        device: torch.device,
        endpoints: bool = False,
    ) -> None:
        self.rates = torch.tensor([-1 / (scale * unit) for scale in scales], device=device)
        self.two_sided = two_sided
        self.endpoints = endpoints
        self.head_start = 0.0 if two_sided else unit
        self.channels = 2 * len(scales) + 1 + 2 * endpoints if two_sided else len(scales)

    def fade(self, gap: Tensor, counts: Tensor) -> Tensor:
        """The weights ``[facts, scales]`` at ``gap`` steps, and zeros where ``counts`` is false."""
        exponent = (gap - self.head_start).unsqueeze(1) * self.rates
        return exponent.clamp_(LEAST_EXPONENT, -LEAST_EXPONENT).exp_().mul_(counts.unsqueeze(1))

    def __call__(self, start: Tensor, end: Tensor, time: Tensor) -> Tensor:
        """The weights ``[facts, channels]`` of facts that last from ``start`` to ``end``, at ``time``."""
        before = self.fade(time - end, end < time)
        if not self.two_sided:
            return before
        holds = (start <= time) & (time <= end)
        meets = [start == time, end == time] if self.endpoints else []
        return torch.column_stack([holds, before, self.fade(start - time, start > time), *meets])


def _carry_forward(sums: Tensor, kept: Tensor) -> Tensor:
    """Does ``sums[i] += kept[i] * sums[i - 1]`` for each ``i`` in turn, by joining pairs of entries."""
    if len(sums) > 1:
        joined = sums[1::2].addcmul(kept[1::2], sums[:-1:2])
        sums[1::2] = _carry_forward(joined, kept[1::2] * kept[:-1:2])
        sums[2::2].addcmul_(kept[2::2], sums[1:-1:2])
    return sums


class _RunningSums:
    """Each slot's decayed sum at each of its events, over that event and those before it."""

    def __init__(self, slot: Tensor, time: Tensor, decay: Decay, weight: Tensor | None = None) -> None:
        self.index = TimeIndex(slot, time)
        order = self.index.take_order()
        self.weight = None if weight is None else weight[order]
        counts = torch.bincount(slot)
        self.first = counts.cumsum(0) - counts  # [slots]: the position of each one's first event
        self.sum_by(decay)

    def sum_by(self, decay: Decay) -> None:
        self.decay = decay
        time = self.index.steps[self.index.keys % self.index.stride]
        self.sums = decay.rates.new_empty(len(time), len(decay.rates))  # [events, scales]
        # Rounding depends on a slot's place among the others. In float64 it leaves no mark on the result.
        gaps = time.diff(prepend=time[:1]).double()
        for column, rate in zip(self.sums.T, decay.rates, strict=True):
            kept = (gaps * rate).clamp_(LEAST_EXPONENT, 0).exp_()  # [events]: what is left of the sum before
            kept.index_fill_(0, self.first, 0)  # each slot starts afresh
            amounts = torch.ones_like(kept) if self.weight is None else self.weight.to(kept, copy=True)
            column.copy_(_carry_forward(amounts, kept))

    def count_until(self, slot: Tensor, time: Tensor) -> Tensor:
        """The number of events at or before ``time``."""
        return self.index.position(slot, time + 1) - self.first.index_select(0, slot)

    def before(self, slot: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """The sums ``[slots, scales]`` over events before ``time``, and the number of those events."""
        position = self.index.position(slot, time)
        count = position - self.first.index_select(0, slot)
        last = position.sub_(1).clamp_(min=0)
        gap = time - self.index.time_at(last, slot)
        return self.decay.fade(gap, count > 0).mul_(self.sums.index_select(0, last)), count


class Traces:
    """For each key, the sum of a :class:`Decay` over the facts that have the key.

    Args:
        key: A non-negative integer for each fact, such as ``relation * num_entities + object``.
        start: The step at which each fact starts.
        end: The step at which it ends, no earlier. For point facts, ``start`` again.
        decay: The channels.
        weight: For a one-sided decay, what each fact counts for. By default 1.

    Attributes:
        keys: The distinct keys, in order. A *slot* is a position in it.
        earliest: For each slot, the earliest end.
        by_time: The facts by slot and end.
        first: For each slot, the position of its first fact in ``by_time``.
    """

    def __init__(
        self, key: Tensor, start: Tensor, end: Tensor, decay: Decay, weight: Tensor | None = None
    ) -> None:
        self.keys, slot = distinct(key)
        self._past = _RunningSums(slot, end, decay, weight)
        self.by_time = self._past.index
        self.first = self._past.first
        self.earliest = self.by_time.time_at(self.first, torch.arange(len(self.keys), device=key.device))
        # Facts that start later are the past of a reversed time.
        self._future = _RunningSums(slot, -start, decay) if decay.two_sided else None

    @cached_property
    def _counts(self) -> Tensor:
        """The facts in each slot."""
        return torch.bincount(self.by_time.keys // self.by_time.stride)

    def redecay(self, decay: Decay) -> None:
        """Changes to other scales, which is quicker than sorting the facts anew."""
        for sums in filter(None, (self._past, self._future)):
            sums.sum_by(decay)

    def between(
        self, low: Tensor, high: Tensor, time: Tensor, offsets: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The keys in each range ``[low, high)`` that count at its ``time``: its number, and the slot.

        If only the keys at some ``offsets`` from ``low`` are wanted, others may be left out.
        """
        start = places(self.keys, low)
        stop = places(self.keys, high)
        if offsets is not None and len(low) * len(offsets) < (stop - start).sum():
            slot, is_key = self.find((low.unsqueeze(1) + offsets).flatten())
            owner = is_key.nonzero()[:, 0] // len(offsets)
            slot = slot[is_key]
        else:
            owner, slot = spans(start, stop)
        if self._future is not None:
            return owner, slot
        begun = (self.earliest.index_select(0, slot) < time.index_select(0, owner)).nonzero()[:, 0]
        return owner.index_select(0, begun), slot.index_select(0, begun)

    def of_slots(self, slot: Tensor, time: Tensor) -> Tensor:
        """The traces ``[slots, channels]``, each at its own ``time``."""
        before, ended = self._past.before(slot, time)
        if self._future is None:
            return before
        after, to_start = self._future.before(slot, -time)
        holding = self._counts.index_select(0, slot) - ended - to_start
        meets = []
        if self._past.decay.endpoints:
            meets = [
                self._future.count_until(slot, -time) - to_start,
                self._past.count_until(slot, time) - ended,
            ]
        return torch.column_stack([holding, before, after, *meets])

    def of_keys(self, key: Tensor, time: Tensor) -> Tensor:
        """The traces of any keys: zeros for one that no fact has."""
        slot, is_key = self.find(key)
        return self.of_slots(slot, time).mul_(is_key.unsqueeze(1))

    def find(self, key: Tensor) -> tuple[Tensor, Tensor]:
        """Each key's slot, and whether it has one."""
        slot = places(self.keys, key).clamp_(max=len(self.keys) - 1)
        return slot, self.keys.take(slot) == key
