"""Facts with a start and an end, as each task reads them. Times here are steps, or else moments."""

from dataclasses import replace

import numpy as np

from tgkg import limits
from tgkg.data.calendar import UNKNOWN
from tgkg.data.facts import Facts, first_of_each, is_in, row_keys
from tgkg.errors import InputError


def starting_from(facts: Facts, first: int) -> Facts:
    """The facts with earlier starts moved up to ``first``, or to their end if that is earlier still."""
    assert facts.end is not None
    moved = np.where(facts.end == UNKNOWN, first, np.clip(facts.end, facts.time, first))
    return replace(facts, time=np.where((facts.time != UNKNOWN) & (facts.time < first), moved, facts.time))


def unroll(facts: Facts, present: int) -> Facts:
    """One point fact for each step of each interval, up to ``present``.

    A fact with an unknown start counts at its end only, and a reversed one at its start only.
    """
    assert facts.end is not None
    last = np.where(facts.end == UNKNOWN, present, np.minimum(facts.end, present))
    first = np.where(facts.time == UNKNOWN, last, facts.time)
    counts = np.where(first > present, 0, np.maximum(last - first, 0) + 1)
    total = int(counts.sum(dtype=np.float64))
    what = "facts after unrolling intervals into steps"
    advice = "Use a longer --step, or --task complete."
    limits.require_within(total, limits.MAX_UNROLLED_FACTS, what, advice)
    limits.require_within(int(counts.max()), limits.MAX_UNROLLED_STEPS, "steps in one interval", advice)
    try:
        source = np.repeat(np.arange(len(facts)), counts)  # [points]: the interval of each
        time = np.arange(len(source)) + (first - counts.cumsum() + counts)[source]
        points = replace(facts[source], time=time, end=None)
        return points[first_of_each([time, *points.triple], ties=[source])]
    except MemoryError:
        raise InputError(f"There is too little memory for the {total:,} {what}. {advice}") from None


def close(facts: Facts, reference: Facts) -> Facts:
    """Fills unknown starts with the first known step of ``reference``, and open ends with its last."""
    assert facts.end is not None
    known = np.concatenate(reference.bounds)
    known = known[known != UNKNOWN]
    return replace(
        facts,
        time=np.where(facts.time == UNKNOWN, known.min(), facts.time),
        end=np.where(facts.end == UNKNOWN, known.max(), facts.end),
    )


def identity(facts: Facts) -> list[np.ndarray]:
    """The columns that two rows about one interval share: its triple and start. Without a start, its end."""
    assert facts.end is not None
    return [facts.time, *facts.triple, np.where(facts.time == UNKNOWN, facts.end, 0)]


def without_superseded(facts: Facts) -> np.ndarray:
    """A mask that leaves out each open interval that another row closes."""
    key = row_keys(identity(facts))
    is_open = facts.end == UNKNOWN
    return ~(is_open & is_in(key, key[~is_open]))


def with_rival_ends(facts: Facts) -> np.ndarray:
    """One row of each interval that has several ends."""
    assert facts.end is not None
    rows = first_of_each([*identity(facts), facts.end])
    _, first, counts = np.unique(row_keys(identity(facts[rows])), return_index=True, return_counts=True)
    return rows[first[counts > 1]]
