"""Metrics of ranks, overall and by group."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import TRAIN, Facts, row_keys

if TYPE_CHECKING:
    import pandas as pd

_PERIODS = 40
_CONFIDENCE_BINS = 10

METRICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mrr": lambda ranks: 1 / ranks,
    **{f"hits@{top}": partial(np.greater_equal, top) for top in (1, 3, 10)},
}
"""What each metric makes of a query's rank."""


def periods_of(time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first time of each of up to 40 consecutive periods of whole times, and the period of each given."""
    steps = np.unique(time)
    firsts = (
        np.array([part[0] for part in np.array_split(steps, min(len(steps), _PERIODS))])
        if len(steps)
        else steps
    )
    return firsts, firsts.searchsorted(time, "right") - 1


def metrics(ranks: np.ndarray) -> dict[str, Any]:
    """MRR, Hits@1, 3 and 10, and the number of queries. With no queries the rates are ``None``."""
    means = {name: float(outcome(ranks).mean()) if len(ranks) else None for name, outcome in METRICS.items()}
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
        masked: Whether the answer scored minus infinity.
        error: If times were ranked, the steps between the top one and the answer.
        horizon: In several steps, those since the last fact that was read.
        target: What was ranked.
    """

    data: TemporalDataset
    queries: Facts
    rank: np.ndarray
    raw: np.ndarray
    confidence: np.ndarray | None = None
    masked: np.ndarray | None = None
    error: np.ndarray | None = None
    horizon: np.ndarray | None = None
    target: str = "entity"

    def metrics(self, where: np.ndarray | slice = slice(None)) -> dict[str, Any]:
        """The :func:`metrics` of all queries, or of a mask."""
        if self.error is None:
            return metrics(self.rank[where])
        errors = self.error[where]
        return metrics(self.rank[where]) | {"mean_error": float(errors.mean()) if len(errors) else None}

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
        return {self.data.relations[number]: self.metrics(relation == number) for number in order.tolist()}

    def by_time(self) -> list[dict[str, Any]]:
        """The metrics of up to 40 consecutive periods, each under its first ``time``."""
        firsts, period = periods_of(self.queries.time)
        return [
            {"time": self.data.calendar.label(first), **self.metrics(period == number)}
            for number, first in enumerate(firsts)
        ]

    def by_horizon(self) -> list[dict[str, Any]]:
        """The same for the steps since the last fact that was read, each under its least ``horizon``."""
        assert self.horizon is not None, "rank in several steps"
        firsts, period = periods_of(self.horizon)
        return [
            {"horizon": int(first), **self.metrics(period == number)} for number, first in enumerate(firsts)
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
        return {"error": gaps / max(len(number), 1), "bins": bins}

    def report(self) -> dict[str, Any]:
        """The metrics, with the raw ones and every breakdown."""
        asks_object = self.queries.relation < self.data.num_relations
        groups = {"objects": asks_object, "subjects": ~asks_object} if self.target == "entity" else {}
        groups |= {"unseen": self.unseen, "repeated": self.repeated, "new": ~self.repeated}
        masked = 0 if self.masked is None else int(self.masked.sum())
        return {
            **self.metrics(),
            "raw": metrics(self.raw),
            **{name: self.metrics(where) for name, where in groups.items()},
            **({} if self.confidence is None else {"calibration": self.calibration()}),
            "by_relation": self.by_relation(),
            "by_time": self.by_time(),
            **({} if self.horizon is None else {"by_horizon": self.by_horizon()}),
            **({"masked": masked} if masked else {}),
        }

    def table(self) -> "pd.DataFrame":
        """One row a query, in the data's order, names and dates. ``direction`` is the part that was asked."""
        import pandas as pd

        queries = self.queries
        data = self.data
        inverse = queries.relation >= data.num_relations
        entities, relations = (np.array(names.names, object) for names in (data.entities, data.relations))
        columns = {
            "subject": entities[np.where(inverse, queries.object, queries.subject)],
            "relation": relations[queries.relation % data.num_relations],
            "object": entities[np.where(inverse, queries.subject, queries.object)],
        }
        for name, bound in zip(("time", "end"), queries.bounds, strict=False):
            steps, place = np.unique(bound, return_inverse=True)
            columns[name] = np.array([data.calendar.label(step) for step in steps])[place]
        asked = (
            np.where(inverse, "subject", "object")
            if self.target == "entity"
            else np.full(len(inverse), self.target)
        )
        columns |= {
            "direction": asked,
            "rank": self.rank,
            "raw": self.raw,
            "unseen": self.unseen,
            "repeated": self.repeated,
        }
        columns |= {name: part for name in ("error", "horizon") if (part := getattr(self, name)) is not None}
        assert queries.row is not None
        order = np.lexsort((inverse, queries.time, queries.row))
        return pd.DataFrame({name: column[order] for name, column in columns.items()})
