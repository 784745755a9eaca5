"""The baseline: what happened before will happen again."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from tgkg.data.features.traces import Decay, Traces
from tgkg.data.history import History
from tgkg.data.index import add_rows
from tgkg.models.base import Evidence, Model, strongest
from tgkg.models.settings import Count, Settings

SCALES = (0.5, 1.5, 5.0, 15.0, 50.0, 150.0, 1e4)
_TIE_BREAK = 1e-3  # the weight of a candidate's share of the relation's answers
_FLOOR = 0.1  # a share spread over all entities, so that no probability is 0
_LEAST_TOTAL = 1e-30


@dataclass
class RecurrenceSettings(Settings):
    """The baseline learns nothing, so it has no settings of its own."""

    epochs: Count = 0


class _Counts:
    """Decayed counts of (subject, relation, object) and of (relation, object)."""

    def __init__(self, history: History, scale: float) -> None:
        self.size = history.num_entities
        self.decay = Decay((scale,), history.unit, history.task == "complete", history.device)
        query = history.subject * history.num_relations + history.relation
        self.triples = Traces(query * self.size + history.object, *history.bounds, self.decay)
        self.answers = Traces(history.relation * self.size + history.object, *history.bounds, self.decay)

    def listed(self, traces: Traces, prefix: Tensor, time: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The objects under each prefix: the prefix's number, the object and its count."""
        owner, slot = traces.between(prefix * self.size, (prefix + 1) * self.size, time)
        return owner, traces.keys[slot] % self.size, traces.of_slots(slot, time[owner]).sum(1)


def _counts_by_scale(history: History) -> dict[float, _Counts]:
    return {}


class Recurrence(Model):
    """Decayed counts of (s, r, o), with those of (r, o) to break ties. Validation chooses the decay."""

    settings_class = RecurrenceSettings
    search_space = {}  # noqa: RUF012
    tasks = ("forecast", "complete")
    inductive = True
    scale: Tensor

    def __init__(self, settings: RecurrenceSettings, num_entities: int, num_relations: int) -> None:
        super().__init__(settings, num_entities, num_relations)
        self.register_buffer("scale", torch.tensor(SCALES[len(SCALES) // 2]))

    def select(self, validate: Callable[[], float]) -> None:
        def mrr(scale: float) -> float:
            self.scale.fill_(scale)
            return validate()

        self.scale.fill_(max(SCALES, key=mrr))

    def _counts(self, history: History) -> _Counts:
        """Those of one scale at a time are kept, as each takes several times the history's memory."""
        kept = history.index(_counts_by_scale)
        scale = float(self.scale)
        if (counts := kept.get(scale)) is None:
            kept.clear()
            counts = kept[scale] = _Counts(history, scale)
        return counts

    def score(self, subject: Tensor, relation: Tensor, time: Tensor, history: History) -> Tensor:
        counts = self._counts(history)

        # Every candidate starts from its share of the relation's answers, which queries of a group share.
        steps, step = time.unique(return_inverse=True)
        groups, group = (step * self.num_relations + relation).unique(return_inverse=True)
        owner, answer, count = counts.listed(
            counts.answers, groups % self.num_relations, steps[groups // self.num_relations]
        )
        total = add_rows(count, owner, len(groups)).clamp_(min=_LEAST_TOTAL)  # [groups]
        floor = torch.tensor(_TIE_BREAK * _FLOOR / self.num_entities)
        table = torch.full((len(groups), history.num_entities), float(floor.log()), device=history.device)
        table[owner, answer] = (_TIE_BREAK * (count / total[owner]) + floor).log()
        scores = table.index_select(0, group)  # [queries, entities]

        query, answer, count = counts.listed(counts.triples, subject * self.num_relations + relation, time)
        scores[query, answer] = torch.logaddexp(scores[query, answer], count.log())
        return scores

    def explain(
        self, subject: int, relation: int, time: int, answers: Tensor, history: History, top: int
    ) -> list[list[Evidence]]:
        entries = ((history.subject == subject) & (history.relation == relation)).nonzero()[:, 0]
        start, end = (bound[entries] for bound in history.bounds)
        decay = self._counts(history).decay
        weights = decay(start, end, torch.full_like(start, time)).sum(1)
        return [
            strongest(weights * (history.object[entries] == answer), entries.unsqueeze(1), top)
            for answer in answers
        ]
