"""Which facts are train, valid and test."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tgkg.data.facts import TEST, TRAIN, VALID, Facts, row_keys
from tgkg.errors import InputError

logger = logging.getLogger(__name__)

SPELLINGS = {"train": "train(ing)?", "valid": "valid(ation)?|val|dev", "test": "test(ing)?"}
"""Patterns for how people name each split."""


def _parts(count: int, what: str, advice: str) -> np.ndarray:
    """The split of each of ``count`` ordered things: cut at 80% and 90%, with at least one in each part."""
    if count < 3:
        raise InputError(f"The data has {count} {what}, and train, valid and test need one each. {advice}")
    cuts = min(count * 8 // 10, count - 2), min(count * 9 // 10, count - 1)
    return np.searchsorted(cuts, np.arange(count), side="right").astype(np.int8)


def by_time(steps: np.ndarray) -> np.ndarray:
    """The split of each fact, by its snapshot."""
    snapshots = np.unique(steps)
    parts = _parts(len(snapshots), "snapshots", "Add more dates, or use a shorter --step.")
    return parts[np.searchsorted(snapshots, steps)]


def at_random(facts: Facts, symmetric: Sequence[int] | np.ndarray = ()) -> np.ndarray:
    """The split of each fact, drawn in the same way whatever the row order and the run's seed.

    The two directions of a ``symmetric`` relation's fact stay together, or one would give the other away.
    """
    if len(symmetric):
        is_turned = np.isin(facts.relation, symmetric) & (facts.subject > facts.object)
        ends = np.where(is_turned, [facts.object, facts.subject], [facts.subject, facts.object])
        upright = replace(facts, subject=ends[0], object=ends[1])
        _, first, pair = np.unique(row_keys([*upright.bounds, *upright.triple]), True, True)
        return at_random(upright[first])[pair]
    shuffled = np.random.RandomState(0).permutation(_parts(len(facts), "facts", "Add more rows."))
    split = np.empty_like(shuffled)
    split[row_keys([*facts.bounds, *facts.triple]).argsort()] = shuffled
    return split


def with_valid(facts: Facts, task: str) -> np.ndarray:
    """The facts' splits with a tenth of train as valid: the last snapshots to forecast, else random facts."""
    assert facts.split is not None
    train = np.flatnonzero(facts.split == TRAIN)
    parts = by_time(facts.time[train]) if task == "forecast" else at_random(facts[train])
    split = facts.split.copy()
    split[train[parts == TEST]] = VALID
    logger.warning(f"There is no valid split, so {(parts == TEST).sum():,} facts of train are used for it.")
    return split


def follow_in_time(steps: np.ndarray, split: np.ndarray) -> bool:
    """Whether all of train comes before valid, and all of valid before test."""
    parts = [steps[split == part] for part in (TRAIN, VALID, TEST) if (split == part).any()]
    return all(early.max() < late.min() for early, late in itertools.pairwise(parts))
