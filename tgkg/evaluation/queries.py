"""The queries that a protocol asks, and the other true answers of each."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from tgkg.data.calendar import UNKNOWN
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import TEST, Facts, first_of_each, row_keys
from tgkg.data.index import spans
from tgkg.evaluation.protocol import Protocol


def all_queries(data: TemporalDataset, protocol: Protocol, split: int | None = None) -> Facts:
    """The object queries of all splits, inverses included. ``row`` is each one's position in the events.

    Given a ``split``, it may leave out those that cannot filter any of that split's.
    Queries with the same subject, relation and ``period`` are asked at the same time.
    """
    written = data.timeline
    period = row_keys(written.bounds) if written.period is None or written.end is None else written.period
    facts = replace(
        data.events,
        split=data.split,
        row=np.arange(len(written)),
        period=period,
        partial=None,
        edge_attr=None,
        weight=None,
        latest=None,
    )
    if (
        split is not None
        and data.task == "forecast"
        and protocol.filter != "static"
        and protocol.target != "time"
    ):
        own = period[data.split == split]
        facts = facts[np.isin(period, own)]
    if facts.end is not None and "endpoints" in protocol.intervals:
        starts = np.ones(len(facts), dtype=bool)
        ends = np.ones(len(facts), dtype=bool)
        if "known" in protocol.intervals:
            starts, ends = (bound != UNKNOWN for bound in written.bounds)
        if "distinct" in protocol.intervals:
            ends = ends & ~(starts & (facts.time == facts.end))
        facts = Facts.concatenate([facts[starts], replace(facts, time=facts.end)[ends]])
        facts = replace(facts, end=None, period=facts.time)
    inverse = replace(
        facts, subject=facts.object, relation=facts.relation + data.num_relations, object=facts.subject
    )
    return Facts.concatenate([facts, inverse])


def at_random_steps(queries: Facts) -> Facts:
    """Each query at one seeded random step of its interval."""
    assert queries.end is not None
    share = np.random.RandomState(0).random_sample(len(queries))
    time = queries.time + np.rint(share * (queries.end - queries.time)).astype(np.int64)
    return replace(queries, time=time, end=None)


class AnswerFilter:
    """Finds the true answers that compete with a query's own.

    Args:
        known: The result of :func:`all_queries`, as a target poses it.
        asked: The positions in it of the queries to be ranked.
        protocol: The rules.
        device: Where the tensors live.
    """

    def __init__(self, known: Facts, asked: np.ndarray, protocol: Protocol, device: torch.device) -> None:
        assert known.period is not None and known.split is not None
        # A sampled step is filtered by the intervals that cover it, and any other query by equal times.
        by_cover = protocol.filter == "time" and protocol.intervals == "sampled"
        timed = [known.period] if protocol.filter == "time" and not by_cover else []
        key = row_keys([known.subject, known.relation, *timed])  # [known]: equal for competing answers
        counted = np.isin(key, key[asked]) & (protocol.filter_test | (known.split != TEST))
        rows = np.flatnonzero(counted & (protocol.filter != "raw"))
        rows = rows[first_of_each([key[rows], known.object[rows], *([rows] if by_cover else [])])]
        # Each asked query's range of self.answers.
        self.start, self.stop = (
            torch.from_numpy(np.searchsorted(key[rows], key[asked], side)).to(device)
            for side in ("left", "right")
        )
        self.answers = torch.from_numpy(known.object[rows]).to(device)
        bounds = np.sort(np.stack(known[rows].bounds), axis=0)
        self.bounds = torch.from_numpy(bounds).to(device) if by_cover else None

    def __call__(self, queries: slice, time: Tensor) -> Tensor:
        """The distinct pairs ``[2, pairs]`` of a query within ``queries`` and a true answer of it."""
        query, position = spans(self.start[queries], self.stop[queries])
        pairs = torch.stack([query, self.answers[position]])
        if self.bounds is None:
            return pairs
        first, last = self.bounds[:, position]
        return pairs[:, (first <= time[query]) & (time[query] <= last)].unique(dim=1)
