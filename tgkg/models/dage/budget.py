"""Fits DAGE's work to budgets of edges: the windows of a query, and the queries of a batch."""

import bisect
import logging
import math
from collections.abc import Callable

import numpy as np
import torch

from tgkg.data.history import Batch, History
from tgkg.transforms.expansion import Expansion, Windows, shrinking_windows

_SAMPLED_QUERIES = 512


class TrainingQueries:
    """The distinct (subject, relation, time) of a history after its first snapshot, with their facts."""

    def __init__(self, history: History) -> None:
        facts = history.points
        if len(history.steps) > 1:
            facts = facts.take(facts.time > history.steps[0])
        # A history is sorted by time and subject, so equal pairs of them are neighbours.
        changes = (facts.time.diff() != 0) | (facts.subject.diff() != 0)
        pair = torch.cat([changes.new_zeros(1), changes]).cumsum(0)
        keys, order = (pair * history.num_relations + facts.relation).sort(stable=True)
        self.facts: Batch = facts.take(order)
        self.sizes = keys.unique_consecutive(return_counts=True)[1]
        self.stop = self.sizes.cumsum(0)
        self.subject = self.facts.subject[self.stop - 1]
        self.time = self.facts.time[self.stop - 1]


def training_edges(history: History, windows: Windows, most: int) -> np.ndarray:
    """The number of edges in the graph of each of the :class:`TrainingQueries`."""
    queries = history.index(TrainingQueries)
    counts = history.index(Expansion).count(queries.subject, queries.time, windows, most)
    return counts.cpu().numpy()


def pack(*budgets: tuple[np.ndarray, int]) -> list[int]:
    """Cuts a row of items into runs, and gives the end of each.

    Each budget is the cost of every item and the most that a run may cost. A dearer item runs alone.
    """
    totals = [(np.concatenate([[0], costs.cumsum()]), most) for costs, most in budgets]
    ends = [0]
    while (start := ends[-1]) < len(budgets[0][0]):
        end = min(int(total.searchsorted(total[start] + most, side="right")) - 1 for total, most in totals)
        ends.append(max(end, start + 1))
    return ends[1:]


def _longest(fits: Callable[[int], bool], most: int) -> int:
    """The longest window from 1 to ``most`` that fits, or 1. Short ones are cheap, so they go first."""
    low = 1
    while low < most and fits(min(2 * low, most)):
        low = min(2 * low, most)
    longer = range(low + 1, min(2 * low, most))
    return low + bisect.bisect_left(longer, True, key=lambda window: not fits(window))


def choose_windows(
    history: History, budget: int, first: int | None, shrink: float, layers: int, most: int
) -> list[int | None]:
    """The longest windows with which a training query has at most ``budget`` edges on average.

    The first layer is served first, unless its window is given: it reads all history if that takes at
    most half the budget.
    """
    queries = history.index(TrainingQueries)
    expansion = history.index(Expansion)
    sample = slice(None, None, math.ceil(len(queries.time) / _SAMPLED_QUERIES))
    subject = queries.subject[sample]
    time = queries.time[sample]
    span = max(1, math.ceil(int(history.steps[-1] - history.steps[0]) / history.unit))

    def mean_edges(windows: Windows) -> float:
        return int(expansion.count(subject, time, windows, most).sum()) / len(time)

    def fits(first: int | None, second: int) -> bool:
        return mean_edges(shrinking_windows(first, second, shrink, layers)) <= budget

    def leaves_room(first: int | None) -> bool:
        return mean_edges([first]) <= budget / min(layers, 2) and fits(first, 1)

    if first is None and not leaves_room(None):
        first = _longest(leaves_room, span)
    if not fits(first, 1):
        logging.getLogger(__name__).warning(
            f"Even with the shortest windows, a query has more than query_edges={budget} edges. "
            "If training is slow, use --set layers=2 or a shorter --step."
        )
    second = _longest(lambda window: fits(first, window), first or span)
    return shrinking_windows(first, second, shrink, layers)
