"""How much of a fact there is in its step: its number of rows, or the sum of their weights."""

from dataclasses import replace

import numpy as np

from tgkg.data.facts import Facts


def _firsts(*columns: np.ndarray) -> np.ndarray:
    """Where each run of equal rows starts."""
    return np.flatnonzero(
        np.r_[True, np.logical_or.reduce([column[1:] != column[:-1] for column in columns])]
    )


def summed(facts: Facts, key: np.ndarray, source: np.ndarray, kept: np.ndarray) -> Facts:
    """The ``kept`` rows, each with the amount of all rows that share its ``key``.

    Rows of one ``source`` add up. Two sources add up where their rows of a fact cover different moments.
    Where those overlap they are taken for exports of the same rows, and the larger amount counts.
    """
    facts = facts.with_amounts()
    assert facts.weight is not None and facts.latest is not None
    order = np.lexsort((source, key))
    starts = _firsts(key[order], source[order])  # [parts]: a part is one source's rows of one fact
    part_key = key[order[starts]]
    weight = np.add.reduceat(facts.weight[order], starts)
    first = np.minimum.reduceat(facts.time[order], starts)
    last = np.maximum.reduceat(facts.latest[order], starts)
    of_fact = _firsts(part_key)  # [facts]: each one's first part
    if len(of_fact) < len(part_key):
        weight = _without_overlaps(part_key, first, last, weight)
    place = part_key[of_fact].searchsorted(key[kept])
    totals = {
        "time": np.minimum.reduceat(first, of_fact),
        "weight": np.add.reduceat(weight, of_fact),
        "latest": np.maximum.reduceat(last, of_fact),
    }
    if (totals["weight"] == 1).all():
        return replace(facts[kept], weight=None, latest=None)
    return replace(facts[kept], **{name: column[place] for name, column in totals.items()})


def _without_overlaps(key: np.ndarray, first: np.ndarray, last: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The parts' weights, with only the largest of those whose moments overlap. Each stays with its key."""
    order = np.lexsort((first, key))
    moments, ranks = np.unique([first[order], last[order]], return_inverse=True)
    begins, ends = ranks.reshape(2, -1) + np.unique(key, return_inverse=True)[1] * len(moments)
    clusters = np.flatnonzero(np.r_[True, begins[1:] > np.maximum.accumulate(ends)[:-1]])
    counted = np.zeros_like(weight)
    counted[clusters] = np.maximum.reduceat(weight[order], clusters)
    return counted
