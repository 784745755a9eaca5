"""The baseline: what happened before will happen again."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from tgkg.data.features.traces import Decay, Traces
from tgkg.data.history import History
from tgkg.data.index import add_rows
from tgkg.evaluation.chunking import of_many_times
from tgkg.models.base import Evidence, Model, distinct_queries, strongest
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
    """Decayed counts of each entry's object under its prefix: its query, or only its relation."""

    def __init__(self, history: History, decay: Decay, by_query: bool) -> None:
        self.history = history
        self.decay = decay
        self._subject_stride = history.num_relations * by_query
        self.traces = Traces(self._keys(slice(None)), *history.bounds, decay)

    def _keys(self, entries: Tensor | slice) -> Tensor:
        history = self.history
        prefix = history.subject[entries] * self._subject_stride + history.relation[entries]
        return prefix * history.num_entities + history.object[entries]

    def redecay(self, decay: Decay) -> None:
        self.decay = decay
        self.traces.redecay(decay)

    def listed(self, prefix: Tensor, time: Tensor, hidden: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The objects under each prefix: the prefix's number, the object and its count."""
        history = self.history
        size = history.num_entities
        owner, slot = self.traces.between(prefix * size, (prefix + 1) * size, time)
        keys = self.traces.keys[slot]
        count = self.traces.of_slots(slot, time[owner]).sum(1)
        for entry in () if hidden is None else (hidden, history.twin[hidden]):
            start, end = (bound[entry] for bound in history.bounds)
            weight = self.decay(start, end, time).sum(1)
            count = (count - weight[owner] * (keys == self._keys(entry)[owner])).clamp_(min=0)
        return owner, keys % size, count


def counts_by_scale(history: History) -> dict[float, tuple[_Counts, _Counts]]:
    """The index of a history in which the baseline keeps its counts."""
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

    @classmethod
    def with_scale(cls, scale: float, num_entities: int, num_relations: int) -> "Recurrence":
        """The baseline with a known decay."""
        model = cls(RecurrenceSettings(), num_entities, num_relations)
        model.scale.fill_(scale)
        return model

    def select(self, validate: Callable[[], float]) -> None:
        def mrr(scale: float) -> float:
            self.scale.fill_(scale)
            return validate()

        self.scale.fill_(max(SCALES, key=mrr))

    def _counts(self, history: History) -> tuple[_Counts, _Counts]:
        """By query and by relation. Those of one scale are kept, as they take much memory."""
        kept = history.index(counts_by_scale)
        scale = float(self.scale)
        if (counts := kept.get(scale)) is None:
            decay = Decay((scale,), history.unit, history.task == "complete", history.device)
            if kept:
                for part in (counts := kept.popitem()[1]):
                    part.redecay(decay)
            else:
                counts = _Counts(history, decay, by_query=True), _Counts(history, decay, by_query=False)
            kept[scale] = counts
        return counts

    @of_many_times
    def score(
        self, subject: Tensor, relation: Tensor, time: Tensor, history: History, hidden: Tensor | None = None
    ) -> Tensor:
        """As :meth:`Model.score`. ``hidden`` names, for each query, an entry of the history to leave out."""
        triples, answers = self._counts(history)
        # Every candidate starts from its share of the relation's answers, which queries of a group share.
        if hidden is None:
            subject, relation, time, place = distinct_queries(subject, relation, time, history)
            _, asked, at, group = distinct_queries(torch.zeros_like(subject), relation, time, history)
        else:
            asked, at = relation, time
            group = place = torch.arange(len(time), device=time.device)
        owner, answer, count = answers.listed(asked, at, hidden)
        total = add_rows(count, owner, len(asked)).clamp_(min=_LEAST_TOTAL)  # [groups]
        floor = torch.tensor(_TIE_BREAK * _FLOOR / self.num_entities)
        table = torch.full((len(asked), history.num_entities), float(floor.log()), device=history.device)
        table[owner, answer] = (_TIE_BREAK * (count / total[owner]) + floor).log()
        scores = table.index_select(0, group)  # [queries, entities]

        query, answer, count = triples.listed(subject * self.num_relations + relation, time, hidden)
        scores[query, answer] = torch.logaddexp(scores[query, answer], count.log())
        return scores.index_select(0, place)

    def explain(
        self, subject: int, relation: int, time: int, answers: Tensor, history: History, top: int
    ) -> list[list[Evidence]]:
        entries = ((history.subject == subject) & (history.relation == relation)).nonzero()[:, 0]
        start, end = (bound[entries] for bound in history.bounds)
        decay = self._counts(history)[0].decay
        weights = decay(start, end, torch.full_like(start, time)).sum(1)
        return [
            strongest(weights * (history.object[entries] == answer), entries.unsqueeze(1), top)
            for answer in answers
        ]
