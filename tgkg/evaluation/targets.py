"""What an evaluation asks for: an entity, the relation or the time. All come from scores of entities."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from tgkg import limits
from tgkg.data.calendar import UNKNOWN
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS, Facts, row_keys
from tgkg.data.priors import Priors
from tgkg.evaluation.chunking import chunks
from tgkg.evaluation.counting import require_numbers, with_finite_best
from tgkg.evaluation.protocol import Protocol

_MOST_STEPS = 10_000  # to rank among: each costs a query for each fact

EntityScores = Callable[[Tensor, Tensor, Tensor], Tensor]


class Entities:
    """Ranks the object of a query among all entities, or among some ``candidates``, in order."""

    def __init__(self, data: TemporalDataset, candidates: np.ndarray | None, device: torch.device) -> None:
        self.data = data
        self.candidates = candidates
        self.device = device

    @property
    def width(self) -> int:
        """The most scores that one query holds at once."""
        return max(self.data.num_entities, 0 if self.candidates is None else len(self.candidates))

    def askable(self, queries: Facts) -> Facts:
        """Those of all queries that have an answer of this kind."""
        return queries if self.candidates is None else queries[np.isin(queries.object, self.candidates)]

    def posed(self, queries: Facts) -> Facts:
        """The queries with the answer's column as ``object``, and what is given in the other fields."""
        if self.candidates is None:
            return queries
        return replace(queries, object=self.candidates.searchsorted(queries.object))

    def scores(self, score: EntityScores, asked: Tensor, priors: Callable[[], Priors]) -> Tensor:
        """The scores ``[queries, candidates]``. ``asked`` is ``[4, queries]``: the triple and the time."""
        subject, relation, _, time = asked
        scores = score(subject, relation, time)
        return (
            scores
            if self.candidates is None
            else scores[:, torch.from_numpy(self.candidates).to(self.device)]
        )


class _ByBayes(Entities):
    """Weighs P(object | subject, relation, time) by a prior from the history, as a prediction does."""

    candidates: np.ndarray

    def askable(self, queries: Facts) -> Facts:
        return queries[queries.relation < self.data.num_relations]

    def _joint(self, score: EntityScores, cells: list[np.ndarray], prior: np.ndarray) -> Tensor:
        """The logarithm of ``prior`` times P(object). The triple and time in ``cells`` broadcast to it."""
        subject, relation, object_, time = (np.broadcast_to(part, prior.shape).ravel() for part in cells)
        key = row_keys([time, subject, relation])
        _, first, query = np.unique(key, return_index=True, return_inverse=True)  # query: [cells]
        by_query = query.argsort(kind="stable")
        starts = query[by_query].searchsorted(np.arange(len(first) + 1))
        distinct = torch.tensor(np.stack([subject[first], relation[first], time[first]]), device=self.device)
        rows, columns, places = torch.tensor(
            np.stack([query[by_query], object_[by_query], by_query]), device=self.device
        )
        joint = torch.tensor(np.log(prior).ravel(), dtype=torch.float32, device=self.device)
        for chunk in chunks(time[first], self.data.num_entities, self.data.task, self.device):
            scores = score(*distinct[:, chunk]).float()
            require_numbers(scores)
            inside = slice(starts[chunk.start], starts[chunk.stop])
            log_chances = with_finite_best(scores)[0].log_softmax(1)
            joint[places[inside]] += log_chances[rows[inside] - chunk.start, columns[inside]]
        return joint.view(prior.shape)


class Relations(_ByBayes):
    """Ranks the relation of (subject, ?, object, time)."""

    def posed(self, queries: Facts) -> Facts:
        return replace(queries, relation=queries.object, object=queries.relation)

    def scores(self, score: EntityScores, asked: Tensor, priors: Callable[[], Priors]) -> Tensor:
        subject, _, object_, time = asked.cpu().numpy()[:, :, None]  # each [queries, 1]
        prior = np.stack(
            [priors().of_relations(*pair) for pair in zip(subject[:, 0], time[:, 0], strict=True)]
        )
        return self._joint(score, [subject, self.candidates, object_, time], prior)


class Times(_ByBayes):
    """Ranks the step of (subject, relation, object, ?), or of an interval's start."""

    def askable(self, queries: Facts) -> Facts:
        starts = replace(queries, end=None)[self.data.timeline.time[queries.row] != UNKNOWN]
        return super().askable(starts[np.isin(starts.time, self.candidates)])

    def posed(self, queries: Facts) -> Facts:
        return replace(
            queries,
            subject=row_keys([queries.subject, queries.relation]),
            relation=queries.object,
            object=self.candidates.searchsorted(queries.time),
            period=np.zeros_like(queries.time),
        )

    def scores(self, score: EntityScores, asked: Tensor, priors: Callable[[], Priors]) -> Tensor:
        subject, relation, object_, _ = asked.cpu().numpy()[:, :, None]  # each [queries, 1]
        pairs = zip(subject[:, 0], relation[:, 0], strict=True)
        prior = np.stack([priors().of_steps(*pair, self.candidates) for pair in pairs])
        return self._joint(score, [subject, relation, object_, self.candidates], prior)

    def errors(self, scores: Tensor, time: Tensor) -> Tensor:
        """The distance in steps of the best candidate from the true ``time``; the mean, if several tie."""
        steps = torch.from_numpy(self.candidates).to(self.device)
        is_best = scores == scores.amax(1, keepdim=True)
        return ((steps - time.unsqueeze(1)).abs() * is_best).sum(1).double() / is_best.sum(1)


def target_of(data: TemporalDataset, split: str, protocol: Protocol, device: torch.device) -> Entities:
    """The target that a protocol names."""
    if protocol.target == "relation":
        return Relations(data, np.arange(data.num_relations), device)
    if protocol.target == "time":
        starts = data.timeline.time
        steps = np.unique(starts[data.split == SPLITS.index(split)] if data.task == "forecast" else starts)
        limits.require_within(len(steps), _MOST_STEPS, "steps to rank", "Train with a longer --step.")
        return Times(data, steps[steps != UNKNOWN], device)
    names = protocol.candidates
    return Entities(data, None if names is None else data.entities.find_all(names, "entity"), device)
