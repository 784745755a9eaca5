"""Metrics of ranks, overall and by group."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import TRAIN, Facts, row_keys

_PERIODS = 40
_CONFIDENCE_BINS = 10


def metrics(ranks: np.ndarray) -> dict[str, Any]:
    """MRR, Hits@1, 3 and 10, and the number of queries. With no queries the rates are ``None``."""
    rates = {"mrr": 1 / ranks, **{f"hits@{k}": ranks <= k for k in (1, 3, 10)}}
    means = {name: float(rate.mean()) if len(ranks) else None for name, rate in rates.items()}
    return means | {"queries": len(ranks)}


@dataclass(frozen=True, eq=False)
class Ranking:
    """The outcome of each query of a split.

    Args:
        data: The data set.
        queries: The queries. A relation from ``data.num_relations`` up marks a subject query.
        rank: Each answer's rank under the protocol's filter.
        raw: Its rank with no filter.
        confidence: The probability of the top candidate, if a temperature was given.
    """

    data: TemporalDataset
    queries: Facts
    rank: np.ndarray
    raw: np.ndarray
    confidence: np.ndarray | None = None

    def metrics(self, where: np.ndarray | slice = slice(None)) -> dict[str, Any]:
        """The :func:`metrics` of all queries, or of a mask."""
        return metrics(self.rank[where])

    @cached_property
    def unseen(self) -> np.ndarray:
        """Whether each query's subject or answer is absent from train."""
        train = self.data.part("train")
        seen = np.zeros(self.data.num_entities, dtype=bool)
        seen[train.subject] = seen[train.object] = True
        return ~(seen[self.queries.subject] & seen[self.queries.object])

    @cached_property
    def repeated(self) -> np.ndarray:
        """Whether each query's triple occurred earlier (forecasting) or is in train (completion)."""
        events = self.data.events
        _, triple = np.unique(row_keys(events.triple), return_inverse=True)
        if self.data.task == "complete":
            return np.isin(triple[self.queries.row], triple[self.data.split == TRAIN])
        first = np.full(len(events), events.time.max())
        np.minimum.at(first, triple, events.time)
        return first[triple[self.queries.row]] < self.queries.time

    def by_relation(self) -> dict[str, dict[str, Any]]:
        """The metrics of each relation, both directions together, the most frequent first."""
        relation = self.queries.relation % self.data.num_relations
        counts = np.bincount(relation)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return {self.data.relations[number]: self.metrics(relation == number) for number in order}

    def by_time(self) -> list[dict[str, Any]]:
        """The metrics of up to 40 consecutive periods, each under its first ``time``."""
        time = self.queries.time
        steps = np.unique(time)
        return [
            {
                "time": self.data.calendar.label(period[0]),
                **self.metrics((period[0] <= time) & (time <= period[-1])),
            }
            for period in np.array_split(steps, min(len(steps), _PERIODS))
        ]

    def calibration(self) -> dict[str, Any]:
        """The expected calibration error of the top candidate, and the ten bins of confidence behind it."""
        assert self.confidence is not None, "rank with a temperature"
        number = np.minimum(self.confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
        bins = [
            {
                "confidence": float(self.confidence[inside].mean()),
                "accuracy": float((self.raw[inside] == 1).mean()),
                "queries": int(inside.sum()),
            }
            for inside in (number == value for value in np.unique(number))
        ]
        gaps = sum(abs(part["confidence"] - part["accuracy"]) * part["queries"] for part in bins)
        return {"error": gaps / len(number), "bins": bins}

    def report(self) -> dict[str, Any]:
        """The metrics, with the raw ones and every breakdown."""
        asks_object = self.queries.relation < self.data.num_relations
        groups = {"objects": asks_object, "subjects": ~asks_object}
        groups |= {"unseen": self.unseen, "repeated": self.repeated, "new": ~self.repeated}
        return {
            **self.metrics(),
            "raw": metrics(self.raw),
            **{name: self.metrics(where) for name, where in groups.items()},
            **({} if self.confidence is None else {"calibration": self.calibration()}),
            "by_relation": self.by_relation(),
            "by_time": self.by_time(),
        }
