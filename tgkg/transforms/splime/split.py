"""Cutting predicates in two: by time, by count or at random."""

import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np


class Part(NamedTuple):
    """A predicate while it is being split: its relation, and the first and last bin of each of its rows."""

    relation: int
    begin: np.ndarray
    end: np.ndarray

    def children(self, cut: int) -> tuple["Part", "Part"]:
        """The low and the high child. A row that passes through ``cut`` is clipped into both."""
        low, high = (self.end <= cut) | (self.begin < cut), self.end > cut
        return (
            Part(self.relation, self.begin[low], np.minimum(self.end[low], cut)),
            Part(self.relation, np.maximum(self.begin[high], cut), self.end[high]),
        )

    def is_eligible(self) -> bool:
        """Whether it spans four bins, with three distinct begins and three distinct ends."""
        return self.end.max() - self.begin.min() >= 3 and all(
            ((bins > bins.min()) & (bins < bins.max())).any() for bins in (self.begin, self.end)
        )

    def fills_both(self) -> range:
        """The cuts that leave neither child empty."""
        return range(min(self.begin.min() + 1, self.end.min()), self.end.max())


def by_time(part: Part) -> int:
    """The middle bin."""
    return int(part.begin.min() + part.end.max()) // 2


def by_count(part: Part) -> int:
    """The inner begin or end that best balances the rows that have ended against those yet to begin."""
    begin, end = np.sort(part.begin), np.sort(part.end)
    candidates = np.union1d(begin, end)[1:-1]
    ended = end.searchsorted(np.maximum(candidates, end[0]), side="right")
    latest_begin = begin[begin.searchsorted(candidates, side="right") - 1]
    to_begin = len(begin) - begin.searchsorted(latest_begin)
    return int(candidates[np.abs(ended - to_begin).argmin()])


def largest_first(parts: list[Part], choose: Callable[[Part], int]) -> Iterator[tuple[int, int]]:
    """Each (relation, cut) as the eligible predicate with the most rows is split, the oldest on a tie."""
    queue: list[tuple[int, int, Part]] = []
    age = itertools.count()
    while True:
        for part in filter(Part.is_eligible, parts):
            heapq.heappush(queue, (-len(part.begin), next(age), part))
        if not queue:
            return
        part = heapq.heappop(queue)[2]
        cut = choose(part)
        yield part.relation, cut
        parts = list(part.children(cut))


def at_random(parts: list[Part], seed: int) -> Iterator[tuple[int, int]]:
    """Each (relation, cut) of uniform draws, until no draw can leave rows in both children."""
    random = np.random.default_rng(seed)
    pool = [part for part in parts if part.fills_both()]
    while pool:
        drawn = int(random.integers(len(pool)))
        part = pool[drawn]
        cut = int(random.integers(part.begin.min(), part.end.max() + 1))
        if cut in part.fills_both():
            yield part.relation, cut
            pool[drawn : drawn + 1] = [child for child in part.children(cut) if child.fills_both()]
