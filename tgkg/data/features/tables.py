"""A history's traces of triples, of answers to a relation, and of entities, with any one fact hidden."""

import math

import torch
from torch import Tensor

from tgkg.data.features.traces import Decay, Traces
from tgkg.data.history import History

SCALES = {"forecast": (0.5, 2, 7, 30, 120, math.inf), "complete": (1.5, 5, 15, 60, math.inf)}
# Walks, and the broad traces that every candidate has, each use a few sums of the channels.
WALKS = {"forecast": ([1], [3], [5]), "complete": ([0], [0, 1, 6], [0, 3, 8], [0, 5, 10])}
BROAD = {"forecast": ([0], [1], [2], [3], [4], [5]), "complete": ([0], [1, 6], [3, 8], [5, 10])}


def decay_for(task: str, unit: float = 1.0, device: torch.device | str = "cpu") -> Decay:
    """The channels of a task's traces."""
    return Decay(SCALES[task], unit, task == "complete", torch.device(device))


def squash(traces: Tensor, gain: float = 4.0) -> Tensor:
    """``log(1 + gain · x) / 2``."""
    return (traces * gain).log1p_().mul_(0.5)


class TraceTables:
    """Looks up traces. ``hidden`` always names, for each row, an entry that is left out with its inverse."""

    def __init__(self, history: History) -> None:
        self.history, self.decay = history, decay_for(history.task, history.unit, history.device)
        identity, size = torch.eye(self.decay.channels, device=history.device), history.num_entities
        self.walks, self._broad = (
            torch.stack([identity[parts].sum(0) for parts in sums[history.task]], dim=1)
            for sums in (WALKS, BROAD)
        )
        self._keys = {
            "triple": (history.subject * size + history.object) * history.num_relations + history.relation,
            "answer": history.relation * size + history.object,
            "entity": history.object,
        }
        self.traces = {kind: Traces(key, *history.bounds, self.decay) for kind, key in self._keys.items()}
        self._last_activity: tuple[Tensor, Tensor] | None = None

    def broadly(self, traces: Tensor) -> Tensor:
        """The squashed broad channels of ``traces``."""
        return squash(traces @ self._broad)

    def _without(
        self, hidden: Tensor | None, kind: str, keys: Tensor, time: Tensor, values: Tensor
    ) -> Tensor:
        """Takes the hidden facts out of the traces of ``keys``, in place."""
        if hidden is not None:
            own, twin = (self._keys[kind][entry] for entry in (hidden, self.history.twin[hidden]))
            copies = (keys == own).long() + (keys == twin)
            rows = copies.nonzero()[:, 0]
            start, end = (bound[hidden[rows]] for bound in self.history.bounds)
            values[rows] = (values[rows] - copies[rows, None] * self.decay(start, end, time[rows])).clamp_(
                min=0
            )
        return values

    def lookup(self, kind: str, keys: Tensor, time: Tensor, hidden: Tensor | None) -> Tensor:
        """The traces of ``keys`` in one table."""
        return self._without(hidden, kind, keys, time, self.traces[kind].of_keys(keys, time))

    def triples(
        self, subject: Tensor, time: Tensor, hidden: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each subject's triples that have a fact, in order: its number, the object, relation and trace."""
        traces, relations = self.traces["triple"], self.history.num_relations
        span = self.history.num_entities * relations
        owner, slot = traces.between(subject * span, (subject + 1) * span, time)
        keys, time = traces.keys.index_select(0, slot), time.index_select(0, owner)
        values = self._without(
            None if hidden is None else hidden[owner], "triple", keys, time, traces.of_slots(slot, time)
        )
        kept = (values.sum(1) > 0.5).nonzero()[:, 0]  # the channels that never decay count whole facts
        keys = keys[kept] % span
        return owner[kept], keys // relations, keys % relations, values.index_select(0, kept)

    def activity(self, entities: Tensor | None, times: Tensor) -> Tensor:
        """The broad traces ``[times, entities, broad]`` of some entities, or of all, which are then kept."""
        if entities is None:
            kept = self._last_activity
            if kept is None or not torch.equal(kept[0], times):
                every = torch.arange(self.history.num_entities, device=times.device)
                kept = self._last_activity = times, self.activity(every, times)
            return kept[1].clone()
        traces = self.traces["entity"].of_keys(
            entities.repeat(len(times)), times.repeat_interleave(len(entities))
        )
        return self.broadly(traces).view(len(times), len(entities), -1)

    def fixes(self, relation: Tensor, time: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What hiding changes in the broad traces of (r, o) and (o), which queries share.

        Returns:
            The query, entity and two changes for each end of each hidden fact.
        """
        ends = torch.stack([self.history.object[hidden], self.history.subject[hidden]], dim=1)
        query = torch.arange(len(hidden), device=hidden.device).repeat_interleave(2)
        entity, time, changes = ends.flatten(), time[query], []
        for kind, keys in (
            ("answer", relation[query] * self.history.num_entities + entity),
            ("entity", entity),
        ):
            shared = self.traces[kind].of_keys(keys, time)
            own = self._without(hidden[query], kind, keys, time, shared.clone())
            changes.append(self.broadly(own) - self.broadly(shared))
        values = torch.cat(changes, dim=1)
        values[1::2] *= (ends[:, 0] != ends[:, 1]).unsqueeze(1)
        return query, entity, values
