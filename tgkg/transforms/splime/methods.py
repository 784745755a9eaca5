"""The methods by name: each fits segments to facts."""

import logging
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, get_args

import numpy as np

from tgkg.data.facts import Facts
from tgkg.errors import InputError, require_choice
from tgkg.transforms.splime import split
from tgkg.transforms.splime.bins import BIN_SIZE, Bins
from tgkg.transforms.splime.merge import merge
from tgkg.transforms.splime.proximity import Measure
from tgkg.transforms.splime.segments import Rule, Segments, groups, ranges

logger = logging.getLogger(__name__)

MethodName = Literal["vanilla", "random", "timestamp", "merge", "split-time", "split-count", "change-point"]

PARAMETERS = {
    "vanilla": (),
    "random": ("grow", "target", "seed"),
    "timestamp": (),
    "merge": ("shrink",),
    "split-time": ("grow",),
    "split-count": ("grow",),
    "change-point": ("measure", "epsilon"),
}
"""The parameters that each method reads."""

_RULES: dict[str, Rule] = {
    "timestamp": "bin",
    "merge": "bin",
    "vanilla": "segment",
    "change-point": "segment",
}


@dataclass(eq=False)
class Method:
    """A method and its parameters. Each method reads only its own.

    Args:
        method: ``vanilla``, ``random``, ``timestamp``, ``merge``, ``split-time``, ``split-count`` or
            ``change-point``.
        grow: Predicates for each relation, on average, for ``split-time``, ``split-count`` and ``random``.
        shrink: ``merge`` keeps one in this many of the cuts of ``timestamp``.
        measure: The proximity measure of ``change-point``.
        epsilon: The cost at which ``change-point`` stops joining. A larger one gives fewer cuts.
        target: The number of predicates for ``random``, in place of ``grow``.
        seed: The seed of ``random``.
        bin_size: The least number of facts that start or end in a bin.
    """

    method: str = "merge"
    grow: float = 2.0
    shrink: float = 4.0
    measure: str = "preferential-attachment"
    epsilon: float = 5.0
    target: int | None = None
    seed: int = 0
    bin_size: int = BIN_SIZE

    def __post_init__(self) -> None:
        require_choice("method", self.method, get_args(MethodName))
        require_choice("measure", self.measure, get_args(Measure))
        for name, least in (("grow", 1), ("shrink", 1), ("seed", 0)):
            if not least <= getattr(self, name) < math.inf:
                raise InputError(f"--{name} must be a number of at least {least}, not {getattr(self, name)}.")
        if not self.epsilon > 0:
            raise InputError(f"--epsilon must be above 0, not {self.epsilon}.")

    def segments_of(self, facts: Facts, num_relations: int) -> Segments:
        """The segments that fit ``facts``, whose bounds are known and in order."""
        bins = Bins.fit(facts.bounds[0], facts.bounds[-1], self.bin_size)
        if len(bins) == 1 and self.method != "vanilla":
            logger.warning(
                "All %s facts fall in one time bin, so no relation is split. Lower the bin size from %s.",
                *(f"{number:,}" for number in (len(facts), self.bin_size)),
            )
        begin, end = bins.of(facts.bounds[0]), bins.of(facts.bounds[-1])
        members = groups(facts.relation)
        parts = [split.Part(int(facts.relation[rows[0]]), begin[rows], end[rows]) for rows in members]
        cuts: list[tuple[int, int]] = []  # a relation, and the first bin of one of its later segments
        if self.method in ("timestamp", "merge"):
            cuts = self._merged(parts)
        elif self.method == "change-point":
            from tgkg.transforms.splime.change_point import change_points  # SciPy would slow every start

            for part, rows in zip(parts, members, strict=True):
                ends = facts.subject[rows], facts.object[rows]
                found = change_points(*ends, part.begin, part.end, self.measure, self.epsilon)
                cuts += [(part.relation, first) for first in found.tolist()]
        elif self.method != "vanilla":
            cuts = self._split(parts)

        # A relation without facts has one segment, over all bins.
        earliest = [0] * num_relations
        latest = np.full(num_relations, len(bins) - 1)
        for part in parts:
            earliest[part.relation] = int(part.begin.min())
            latest[part.relation] = part.end.max()
        relation, first = np.array(sorted([*enumerate(earliest), *cuts])).T.copy()
        last = np.where(np.diff(relation, append=-1) == 0, np.roll(first, -1) - 1, latest[relation])
        return Segments(bins, relation, first, last, _RULES.get(self.method, "split"))

    def _merged(self, parts: list[split.Part]) -> list[tuple[int, int]]:
        covered = [np.unique(ranges(part.begin, part.end)[1], return_counts=True) for part in parts]
        relation = np.repeat([part.relation for part in parts], [len(bins) for bins, _ in covered])
        first, size = map(np.concatenate, zip(*covered, strict=True))
        is_cut = np.diff(relation, prepend=-1) == 0
        if self.method == "merge":
            is_cut &= merge(relation, size, len(parts) + (len(size) - len(parts)) // _exact(self.shrink))
        return list(zip(relation[is_cut].tolist(), first[is_cut].tolist(), strict=True))

    def _split(self, parts: list[split.Part]) -> list[tuple[int, int]]:
        target = math.ceil(len(parts) * _exact(self.grow))
        if self.method == "random":
            target = target if self.target is None else self.target
            found = split.at_random(parts, self.seed)
        else:
            found = split.largest_first(
                parts, split.by_time if self.method == "split-time" else split.by_count
            )
        if target < len(parts):
            raise InputError(
                f"--target must be at least the number of relations, {len(parts)}, not {target}."
            )
        cuts = [
            (relation, cut + 1) for _, (relation, cut) in zip(range(target - len(parts)), found, strict=False)
        ]
        if len(parts) + len(cuts) < target:
            logger.warning(
                "Stopped at %d of %d predicates: none can be split further. A smaller bin size allows more.",
                len(parts) + len(cuts),
                target,
            )
        return cuts


def _exact(number: float) -> Fraction:
    """The number as it was written, so that 1.1 × 50 is 55."""
    return Fraction(str(number))
