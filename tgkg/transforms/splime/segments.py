"""The fitted stretches of time of each relation, and the rows that a fact becomes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tgkg import limits
from tgkg.data.facts import Facts
from tgkg.errors import InputError
from tgkg.transforms.splime.bins import Bins

Rule = Literal["bin", "segment", "split"]


def ranges(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lists the closed ranges ``first..last``: for each element, its range's number and the element."""
    counts = last - first + 1
    advice = "Use a larger --bin-size, or a method with fewer predicates."
    limits.require_within(int(counts.sum()), limits.MAX_UNROLLED_FACTS, "rows", advice)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (last + 1 - counts.cumsum())[owner]


def groups(keys: np.ndarray) -> list[np.ndarray]:
    """The positions of each distinct key, in order of the keys."""
    order = keys.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


@dataclass(frozen=True, eq=False)
class Segments:
    """One entry a predicate, ordered by relation and then by time.

    Args:
        bins: The time bins.
        relation: The relation of each predicate. Every relation has at least one.
        first: The first bin whose point facts the predicate takes.
        last: The last such bin. A relation's outer predicates also take all earlier and later bins.
        rule: A fact gives one row for each ``"bin"`` or each ``"segment"`` that it covers. ``"split"`` is
            like ``"segment"``, but a fact that starts in a segment's last bin and goes on has no row there.
    """

    bins: Bins
    relation: np.ndarray
    first: np.ndarray
    last: np.ndarray
    rule: Rule

    def __len__(self) -> int:
        return len(self.relation)

    @property
    def num_relations(self) -> int:
        """The number of relations."""
        return int(self.relation[-1]) + 1

    @property
    def keys(self) -> np.ndarray:
        """Sorted. The predicate of (r, bin) is the last whose key is at most ``r * len(bins) + bin``."""
        follows = np.diff(self.relation, prepend=-1) == 0
        return self.relation * len(self.bins) + self.first * follows

    def cuts(self) -> list[np.ndarray]:
        """For each relation, the steps at which its second and later segments start."""
        return [self.bins.starts[self.first[predicates[1:]]] for predicates in groups(self.relation)]

    def predicate(self, relation: np.ndarray, bin_: np.ndarray) -> np.ndarray:
        """The predicate of a point fact of each relation in each bin."""
        return self.keys.searchsorted(relation * len(self.bins) + bin_, side="right") - 1

    def rows(self, facts: Facts) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the position of its fact and its predicate. No fact may end before it starts."""
        relation = facts.relation
        if len(facts) and relation.max() >= self.num_relations:
            raise InputError(
                f"Relation {relation.max()} is unknown: the transform was fitted for {self.num_relations} "
                "relations. Fit it on a graph whose num_relations counts them all."
            )
        begin, end = self.bins.of(facts.bounds[0]), self.bins.of(facts.bounds[-1])
        if self.rule == "bin":
            source, bin_ = ranges(begin, end)
            return source, self.predicate(relation[source], bin_)
        if self.rule == "split":
            begin = np.minimum(begin + 1, end)
        return ranges(self.predicate(relation, begin), self.predicate(relation, end))
