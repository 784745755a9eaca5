"""How many facts of a pattern to expect in a window, with a range that its own past has checked."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import signal, special, stats

from tgkg.chances.outlook import Pattern
from tgkg.chances.past import SCALES, Past

_RANGE = (0.1, 0.9)
_MOST_TICKS = 20_000  # of history
_MOST_CHECKS = 400
_PRIOR_FACTS = 0.1  # so that no rate is 0
_PHASE_PRIORS = (np.inf, 30.0, 1.0)  # the facts with which a phase is taken for an ordinary one
_SPREAD_DOUBT = 9
_SPREADS = np.geomspace(1e-4, 10, 26)  # the variance of the true mean over the expected one, squared


class Count(NamedTuple):
    """The expected number of facts, and the range that holds the true one 80% of the time."""

    expected: float
    low: int
    high: int


def series_of(past: Past, pattern: Pattern, ticks: range) -> np.ndarray:
    """The number of facts that fit at each of the ``ticks``."""
    inside = past.rows_in(ticks)
    chosen = pattern.matches(past.triple(past.key[inside]))
    return np.bincount(past.tick[inside][chosen].numpy() - ticks.start, minlength=len(ticks))


def _so_far(values: np.ndarray, kept: float = 1.0) -> np.ndarray:
    """For each position from 0 to the length, the decayed sum of the values before it."""
    sums = signal.lfilter([1.0], [1.0, -kept], values, axis=0)
    return np.concatenate([np.zeros_like(sums[:1]), sums])


def _lifts(series: np.ndarray, phases: np.ndarray, prior: float) -> np.ndarray:
    """How much busier than usual each phase was before each origin: ``[origins, phases]``."""
    in_phase = np.eye(phases.max() + 1)[phases[: len(series)]]
    if np.isinf(prior):
        return np.ones((len(series) + 1, in_phase.shape[1]))
    mean = _so_far(series) / np.arange(len(series) + 1).clip(min=1)
    return (_so_far(in_phase * series[:, None]) + prior) / (_so_far(in_phase) * mean[:, None] + prior)


def _spread_finder(actual: np.ndarray) -> Callable[[np.ndarray], tuple[float, float]]:
    """For expected counts: the log-likelihood of the ``actual`` ones under the best negative binomial, up to
    a constant, and that one's spread."""
    size = 1 / _SPREADS[:, None]  # [spreads, 1]
    fixed = (special.gammaln(actual + size) - special.gammaln(size) + size * np.log(size)).sum(1)

    def best(expected: np.ndarray) -> tuple[float, float]:
        fits = fixed + actual @ np.log(expected) - ((actual + size) * np.log(size + expected)).sum(1)
        return float(fits.max()), float(_SPREADS[fits.argmax()])

    return best


def expected_count(past: Past, pattern: Pattern, origin: int, window: range) -> Count:
    """A decayed level times the calendar's lifts. Earlier windows choose the decay, cycles and range."""
    first = max(origin - _MOST_TICKS, 0)
    series = series_of(past, pattern, range(first, origin)).astype(float)
    now = len(series)
    phases = past.ticks.phases(np.arange(first, window.stop))  # [cycles, ticks]
    leads = np.arange(window.start, window.stop) - origin
    checks = np.unique(np.linspace(max(now // 3, 1), now - leads[-1] - 1, _MOST_CHECKS).astype(np.int64))
    checks = checks[(checks >= 1) & (checks + leads[-1] < now)]
    origins = np.append(checks, now)
    ahead = origins[:, None] + leads  # [origins, leads]
    spread_of = _spread_finder(series[ahead[:-1]].sum(1))
    ticks = np.arange(now)

    best = (-np.inf, 0.0, 0.0)
    short, long = ([_lifts(series, cycle, prior) for prior in _PHASE_PRIORS] for cycle in phases)
    for one, other in product(short, long):
        exposure = one[ticks, phases[0, :now]] * other[ticks, phases[1, :now]]
        coming = (one[origins[:, None], phases[0][ahead]] * other[origins[:, None], phases[1][ahead]]).sum(1)
        for scale in reversed(SCALES):
            kept = np.exp(-1 / (scale * past.ticks.gap))
            level = (_so_far(series, kept)[origins] + _PRIOR_FACTS) / _so_far(exposure, kept)[origins]
            expected = level * coming
            fit, spread = spread_of(expected[:-1])
            if fit > best[0] + len(window):  # a later, busier model must earn its place
                best = (fit, spread, float(expected[-1]))
    _, spread, mean = best
    spread *= 1 + _SPREAD_DOUBT * len(window) / now  # few separate windows fit in a short past
    low, high = stats.nbinom.ppf(_RANGE, 1 / spread, 1 / (1 + spread * mean))
    return Count(mean, int(low), int(high))
