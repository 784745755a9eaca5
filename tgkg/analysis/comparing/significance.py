"""A paired test of two models, over both the times that were asked and the seeds that were trained.

The queries of one time are not independent, so whole periods are the units. A seed's luck is shared by all
its periods, so it is counted apart.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

_CONFIDENCE = 0.95


class Difference(NamedTuple):
    """The difference of two means, its 95% interval, and the two-sided p. Those are NaN if nothing varies."""

    size: float
    low: float
    high: float
    p: float


class Sums(NamedTuple):
    """A model's summed outcomes ``[seeds, periods]``, and whether another seed could change them."""

    table: np.ndarray
    varies: bool


def _residuals(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """What each period adds to the mean of each row of ``sums``, beyond its share."""
    return (sums - sums.sum(-1, keepdims=True) * counts / counts.sum()) / counts.sum()


def _one_seed(sums: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The variance of one seed's mean, and the part of it that comes from each period on its own."""
    seeds, periods = sums.shape
    residuals = _residuals(sums, counts)
    by_period = np.square(residuals - residuals.mean(0)).sum() * periods / ((periods - 1) * (seeds - 1))
    return float((sums.sum(1) / counts.sum()).var(ddof=1)), float(by_period)


def difference(one: Sums, other: Sums, counts: np.ndarray) -> Difference:
    """``one`` less ``other``, for periods with these ``counts`` of queries.

    The variance is that between seeds, plus what the variance between periods adds to it. Its degrees of
    freedom are Satterthwaite's. A model with one seed is taken to vary as much as the other does.
    """
    paired = one.table.mean(0) - other.table.mean(0)  # [periods]
    size = float(paired.sum() / counts.sum())
    periods = len(counts)
    if periods < 2:
        return Difference(size, math.nan, math.nan, math.nan)
    varying = [sums.table for sums in (one, other) if sums.varies]
    measured = [table for table in varying if len(table) > 1]
    weight = sum(1 / len(table) for table in varying)
    freedom = sum(len(table) - 1 for table in measured)
    between_seeds = counted_twice = 0.0
    if measured:
        pooled = sum(np.array(_one_seed(table, counts)) * (len(table) - 1) for table in measured) / freedom
        between_seeds, counted_twice = weight * np.asarray(pooled)
    between_periods = np.square(_residuals(paired, counts)).sum() * periods / (periods - 1)
    added = max(between_periods - counted_twice, 0.0)
    variance = between_seeds + added
    if variance == 0:
        return (
            Difference(size, size, size, 1.0) if size == 0 else Difference(size, math.nan, math.nan, math.nan)
        )
    degrees = variance**2 / (between_seeds**2 / max(freedom, 1) + added**2 / (periods - 1))
    reach = float(stats.t.ppf((1 + _CONFIDENCE) / 2, degrees) * variance**0.5)
    return Difference(
        size, size - reach, size + reach, float(2 * stats.t.sf(abs(size) / variance**0.5, degrees))
    )
