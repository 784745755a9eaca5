"""Times that lie far from the others. A mistyped year must not move the present, and a true pause must."""

import numpy as np

from tgkg.data.calendar import DAY, UNKNOWN, Calendar

# A stray is further from the median than so many median distances, and than so many days or integers.
_STRAY_SPREADS = 50
_STRAY_DAYS = 5 * 365
_STRAY_INTEGERS = 500

# An ordinary pause, in median gaps. For dates it is held within these days.
_PAUSE_GAPS = 30
_PAUSE_GAPS_OF_YEARS = 10
_LEAST_PAUSE_GAPS = 5
_PAUSE_DAYS = (7, 180)
_YEARS = range(1000, 2200)

_FEWEST_STEPS_TO_JUDGE_BY = 4
_STEPS_AFTER_A_JUMP = (3, 10)  # within these, a table with over a quarter of its steps there has gone on


def strays(moments: np.ndarray, dated: bool) -> np.ndarray:
    """A mask of the few moments that lie very far from all others, as a mistyped century does."""
    known = moments != UNKNOWN
    points = moments // DAY if dated else moments
    distinct = np.unique(points[known]).astype(float)
    if len(distinct) < 3:
        return np.zeros_like(known)
    centre = np.median(distinct)
    distances = np.abs(distinct - centre)
    reach = max(_STRAY_SPREADS * np.median(distances), _STRAY_DAYS if dated else _STRAY_INTEGERS)
    are_few = np.count_nonzero(distances > reach) <= max(3, len(distinct) // 100)
    return known & (np.abs(points - centre) > reach) & are_few


def longest_pause(steps: np.ndarray, calendar: Calendar) -> float:
    """The longest gap that is no surprise after these distinct, sorted steps."""
    gaps = np.diff(steps) if len(steps) > 1 else np.ones(1)
    median = float(np.median(gaps))
    if calendar.dated:
        least, most = (days * DAY / calendar.seconds for days in _PAUSE_DAYS)
        ordinary = min(max(_PAUSE_GAPS * median, least), most)
    else:
        are_years = int(steps[-1]) * calendar.length in _YEARS
        ordinary = median * (_PAUSE_GAPS_OF_YEARS if are_years else _PAUSE_GAPS)
    recurring = float(np.sort(gaps)[-2:][0])  # the second longest, as between seasons
    return max(ordinary, _LEAST_PAUSE_GAPS * median, 2 * recurring)


def first_jump(known: np.ndarray, later: np.ndarray, calendar: Calendar) -> int | None:
    """The position in ``later`` of the first step after a surprising gap. Both are distinct and sorted."""
    surprising = np.diff(later, prepend=known[-1]) > longest_pause(known, calendar)
    return int(surprising.argmax()) if surprising.any() else None


def doubtful_ending(starts: np.ndarray, calendar: Calendar) -> tuple[int, int] | None:
    """The moments before and after a jump that only the last few steps follow.

    A stray with no other near it is plainly a mistake, and is passed over.
    """
    starts = np.unique(starts[starts != UNKNOWN])
    steps, first = np.unique(calendar.steps(starts), return_index=True)
    starts = starts[first]
    stray = strays(starts, calendar.dated)
    if stray.any() and (np.diff(steps[stray]) > longest_pause(steps[~stray], calendar)).all():
        steps = steps[~stray]
        starts = starts[~stray]
    few = int(np.clip(len(steps) // 4, *_STEPS_AFTER_A_JUMP))
    settled = max(len(steps) - few, _FEWEST_STEPS_TO_JUDGE_BY)
    if settled >= len(steps) or (jump := first_jump(steps[:settled], steps[settled:], calendar)) is None:
        return None
    return int(starts[settled + jump - 1]), int(starts[settled + jump])
