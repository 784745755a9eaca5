"""Facts with a start and an end, as each task reads them. Times here are steps."""

from dataclasses import replace

import numpy as np

from tgkg import limits
from tgkg.data.calendar import UNKNOWN
from tgkg.data.facts import Facts, first_of_each, row_keys


def span_of(facts: Facts) -> tuple[int, int]:
    """The earliest and the latest start, or end if no start is known."""
    known = next(bound[bound != UNKNOWN] for bound in facts.bounds if (bound != UNKNOWN).any())
    return int(known.min()), int(known.max())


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
    limits.require_within(
        int(counts.sum(dtype=np.float64)),
        limits.MAX_UNROLLED_FACTS,
        "facts after unrolling intervals into steps",
        "Use a longer --step, or --task complete.",
    )
    source = np.repeat(np.arange(len(facts)), counts)  # [points]: the interval of each
    time = np.arange(len(source)) + (first - counts.cumsum() + counts)[source]
    points = replace(facts[source], time=time, end=None)
    return points[first_of_each([time, *points.triple], ties=[source])]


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


def without_superseded(facts: Facts) -> np.ndarray:
    """A mask that leaves out each open fact whose triple and start also occur with an end."""
    key = row_keys([facts.time, *facts.triple])
    is_open = facts.end == UNKNOWN
    return ~(is_open & np.isin(key, key[~is_open]))
