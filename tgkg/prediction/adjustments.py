"""What a table says beyond a model's scores: kinds, amounts and known ends. No evaluation uses these."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tgkg.data.calendar import UNKNOWN
from tgkg.data.dataset import TemporalDataset
from tgkg.data.features.traces import Decay, Traces
from tgkg.data.history import History
from tgkg.data.index import add_rows
from tgkg.evaluation.counting import with_finite_best

_NEVER = torch.iinfo(torch.long).max
_AMOUNT_SCALE = 120.0  # median gaps, over which amounts are averaged
_PRIOR_FACTS = 0.3  # with which a mean amount follows that of a wider group
_LEAST_AMOUNT = 1e-9  # of the relation's mean
_RESTART = 0.01  # what is left of a state's probability after its known end


class Kinds:
    """Rules out the kinds of entity that have never answered a relation."""

    def __init__(self, kinds: np.ndarray, history: History) -> None:
        self.forecasts = history.task == "forecast"
        self.kind = torch.from_numpy(kinds[: history.num_entities]).to(history.device) + 1  # 0 is no kind
        size = int(self.kind.max()) + 1
        cell = history.relation * size + self.kind[history.object]
        first = history.time.new_full((history.num_relations * size,), _NEVER)
        first.scatter_reduce_(0, cell, history.time, "amin")
        self.first_answer = first.view(-1, size)  # [relations, kinds]

    def __call__(self, logits: Tensor, relation: Tensor, time: Tensor) -> Tensor:
        """An entity of no kind is always allowed, and so are all if no answer has had a kind."""
        allowed = self.first_answer[relation] < (time.unsqueeze(1) if self.forecasts else _NEVER)
        allowed |= ~allowed[:, 1:].any(1, keepdim=True)
        allowed[:, 0] = True
        return logits.masked_fill(~allowed[:, self.kind], -torch.inf)


class _Totals:
    """The recent amounts and numbers of facts, for keys that end in an object."""

    def __init__(self, history: History, prefix: Tensor) -> None:
        self.size = history.num_entities
        decay = Decay((_AMOUNT_SCALE,), history.unit, False, history.device)
        key = prefix * self.size + history.object
        self.amounts = Traces(key, *history.bounds, decay, history.weight)
        self.counts = Traces(key, *history.bounds, decay)

    def __call__(self, prefix: Tensor, time: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For each object under each query's ``prefix``: the query, the object, its amount and its count."""
        query, slot = self.counts.between(prefix * self.size, (prefix + 1) * self.size, time)
        amount, count = (traces.of_slots(slot, time[query])[:, 0] for traces in (self.amounts, self.counts))
        return query, self.counts.keys[slot] % self.size, amount, count


class Amounts:
    """Turns shares of facts into shares of rows or weight, by each fact's usual amount."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._by_relation = _Totals(history, history.relation)
        self._by_query = _Totals(history, history.subject * history.num_relations + history.relation)

    def __call__(self, logits: Tensor, source: Tensor, relation: Tensor, time: Tensor) -> Tensor:
        time = time.clamp(max=self.history.time[-1] + 1)
        general = self._by_relation(relation, time)
        own = self._by_query(source * self.history.num_relations + relation, time)
        total, facts = (add_rows(part, general[0], len(logits)) for part in general[2:])
        usual = torch.where(total > 0, total / facts, 1).unsqueeze(1)  # [queries, 1]
        means = usual.repeat(1, logits.size(1))
        for query, answer, amount, count in (general, own):
            means[query, answer] = (amount + _PRIOR_FACTS * means[query, answer]) / (count + _PRIOR_FACTS)
        return logits + (means / usual).clamp_(min=_LEAST_AMOUNT).log_()


class KnownEnds:
    """Makes a state certain until an end that lies after the present, and unlikely from then on."""

    def __init__(self, data: TemporalDataset, history: History) -> None:
        self.present = data.present_step
        facts = data.current_intervals(history.num_entities, history.num_forward_relations)
        self._states: dict[tuple[int, int], list[tuple[int, int, int]]] = defaultdict(list)
        for subject, relation, object_, start, end in np.stack([*facts.triple, *facts.bounds], 1).tolist():
            self._states[subject, relation].append((object_, start, end))
            self._states[object_, relation + history.num_forward_relations].append((subject, start, end))

    def _adjusted(self, logits: Tensor, states: list[tuple[int, int, int]], time: int) -> Tensor:
        """Shares become chances to hold, by the number of states that hold today."""
        holds = {answer for answer, start, end in states if start <= time <= max(start, end)}
        is_open = {answer for answer, _, end in states if end == UNKNOWN}
        over = {answer for answer, _, _ in states} - holds - is_open
        if not (holds or over):
            return logits
        today = len({answer for answer, start, _ in states if start <= self.present})
        chances = (logits.softmax(0) * max(today, 1)).clamp_(max=1)
        chances[list(over)] *= _RESTART
        chances[list(holds)] = 1
        return chances.log()

    def __call__(self, logits: Tensor, source: Tensor, relation: Tensor, time: Tensor) -> Tensor:
        for row, (entity, asked, step) in enumerate(torch.stack([source, relation, time], 1).tolist()):
            if step > self.present and (entity, asked) in self._states:
                logits[row] = self._adjusted(logits[row], self._states[entity, asked], step)
        return logits


class Adjustments:
    """All that apply to a data set, as one change to calibrated logits ``[queries, entities]``."""

    def __init__(self, data: TemporalDataset, history: History, heeds_ends: bool) -> None:
        self.data = data
        self._has_ends = heeds_ends and data.facts.end is not None
        self.history = history
        self._kinds = None if data.kinds is None else Kinds(data.kinds, history)

    @cached_property
    def _of_shares(self) -> list[KnownEnds | Amounts]:
        if self.data.task != "forecast":
            return []
        ends = [KnownEnds(self.data, self.history)] if self._has_ends else []
        amounts = [] if self.history.weight is None else [Amounts(self.history)]
        return [*ends, *amounts]

    def possible(self, logits: Tensor, source: Tensor, relation: Tensor, time: Tensor) -> Tensor:
        """Without the answers of impossible kinds."""
        return logits if self._kinds is None else with_finite_best(self._kinds(logits, relation, time))[0]

    def __call__(self, logits: Tensor, source: Tensor, relation: Tensor, time: Tensor) -> Tensor:
        logits = self.possible(logits, source, relation, time)
        for adjust in self._of_shares:
            logits = adjust(logits, source, relation, time)
        return logits
