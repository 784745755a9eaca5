"""What history says about each candidate of a query, as sparse tables of traces."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.data.history import History
from tgkg.data.index import add_rows, matches, rank_within
from tgkg.data.name_words import NameWords
from tgkg.data.traces import Decay, Traces
from tgkg.data.walks import Walks

SCALES = {"forecast": (0.5, 2, 7, 30, 120, math.inf), "complete": (1.5, 5, 15, 60, math.inf)}
# Walks, and the inputs that every candidate has, use sums of these channels.
_WALKS = {"forecast": ([1], [3], [5]), "complete": ([0], [0, 1, 6], [0, 3, 8], [0, 5, 10])}
_BROAD = {"forecast": ([0], [1], [2], [3], [4], [5]), "complete": ([0], [1, 6], [3, 8], [5, 10])}


class Widths(NamedTuple):
    """The channels of a full trace, of a broad one, and of the inputs from walks and names."""

    full: int
    broad: int
    reach: int

    @classmethod
    def of(cls, task: str) -> "Widths":
        """The widths for a task."""
        full = Decay(SCALES[task], 1, task == "complete", torch.device("cpu")).channels
        return cls(full, len(_BROAD[task]), 2 * len(_WALKS[task]) + 2)


class Cells(NamedTuple):
    """Some cells of the matrix of queries and candidates: ``values[row]`` stands at ``(query, column)``."""

    query: Tensor
    column: Tensor
    row: Tensor
    values: Tensor


class Features(NamedTuple):
    """The inputs of a batch of queries (s, r, ?, t). All traces are squashed.

    Args:
        context: For each query, the traces of (s, r) and of (s).
        mix: For each query, how much s has had of each relation.
        pairs: For entities o that s has met: the traces of (s, o), (r, o), (o, r) and (o), and ``reach``.
        links: The trace of each (s, r′, o). Here ``column`` is a position in ``pairs``.
        link_relation: The r′ of each row of ``links.values``.
        answers: The broad trace of (r, o).
        reach: Two-hop walks from s and from names like s's, the cosine of the names, and whether o is s.
        activity: ``[times, columns, broad]``: the trace of (o) at each distinct time of the batch.
        moment: Each query's position among those times.
        fixes: What hiding a fact adds to ``answers`` and ``activity``, side by side.
        columns: The entity of each column, if they are not all entities in order.
    """

    context: Tensor
    mix: Tensor
    pairs: Cells
    links: Cells
    link_relation: Tensor
    answers: Cells
    reach: Cells
    activity: Tensor
    moment: Tensor
    fixes: Cells | None
    columns: Tensor | None


def squash(traces: Tensor, gain: float = 4.0) -> Tensor:
    """``log(1 + gain · x) / 2``."""
    return (traces * gain).log1p_().mul_(0.5)


def _distinct(ids: Tensor, moment: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct pairs of an id below ``size`` and a moment, and the position of each given pair."""
    keys, position = (moment * size + ids).unique(return_inverse=True)
    return keys % size, keys // size, position


class HistoryFeatures:
    """Turns queries into :class:`Features`, by looking up stored :class:`~tgkg.data.Traces`.

    Args:
        history: The facts. For forecasting, only those before a query's time are read.
        named: The number of names that fix the words, or 0 to ignore names.
        links: The strongest (s, r′, o) kept for a query. Those with r′ = r are kept eight times as deep.
        hops: The strongest neighbours of s from which walks go on, with half as many similar names.
        window: The facts that a walk may follow from each.
    """

    def __init__(
        self, history: History, named: int = 0, links: int = 256, hops: int = 32, window: int = 64
    ) -> None:
        self.history, self.most_links, self.hops = history, links, hops
        self.entities, self.relations, task = history.num_entities, history.num_relations, history.task
        self.decay = Decay(SCALES[task], history.unit, task == "complete", history.device)
        identity = torch.eye(self.decay.channels, device=history.device)
        walks, self.broad = (
            torch.stack([identity[parts].sum(0) for parts in sums[task]], dim=1) for sums in (_WALKS, _BROAD)
        )
        self.walks = Walks(history, self.decay, walks, window // (1 + self.decay.two_sided))
        self.words = history.index(NameWords, named) if named else None
        self._keys = {
            "triple": (history.subject * self.entities + history.object) * self.relations + history.relation,
            "answer": history.relation * self.entities + history.object,
            "entity": history.object,
        }
        self.traces = {kind: Traces(key, *history.bounds, self.decay) for kind, key in self._keys.items()}

    def _without(self, hidden: Tensor, kind: str, keys: Tensor, time: Tensor, values: Tensor) -> Tensor:
        """Takes each row's hidden entry and its inverse out of the traces of ``keys``, in place."""
        own, twin = (self._keys[kind][entry] for entry in (hidden, self.history.twin[hidden]))
        copies = (keys == own).long() + (keys == twin)
        rows = copies.nonzero()[:, 0]
        start, end = (bound[hidden[rows]] for bound in self.history.bounds)
        weights = self.decay(start, end, time[rows])
        values[rows] = (values[rows] - copies[rows].unsqueeze(1) * weights).clamp_(min=0)
        return values

    def _lookup(self, kind: str, keys: Tensor, time: Tensor, hidden: Tensor | None) -> Tensor:
        values = self.traces[kind].of_keys(keys, time)
        return values if hidden is None else self._without(hidden, kind, keys, time, values)

    def _triples(self, source: Tensor, time: Tensor, hidden: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Each (s, r′, o) with a fact: the source's number, ``o * relations + r′``, and the trace."""
        traces, span = self.traces["triple"], self.entities * self.relations
        owner, slot = traces.between(source * span, (source + 1) * span)
        keys, time = traces.keys.index_select(0, slot), time.index_select(0, owner)
        values = traces.of_slots(slot, time)
        if hidden is not None:
            values = self._without(hidden[owner], "triple", keys, time, values)
        kept = (values.sum(1) > 0.5).nonzero()[:, 0]  # the channels that never decay count whole facts
        return owner[kept], keys[kept] % span, values.index_select(0, kept)

    def _reach(
        self, source: Tensor, time: Tensor, hidden: Tensor | None, met: Tensor, met_traces: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The sorted keys ``source number * entities + o`` that walks or names reach, and their inputs."""
        size, walks, number = (
            self.entities,
            self.walks.channels.size(1),
            torch.arange(len(source), device=met.device),
        )
        first = (met_traces @ self.walks.channels).log1p_()
        near = (rank_within(met // size, first.sum(1)) < self.hops).nonzero()[:, 0]
        owner, via, first = met[near] // size, met[near] % size, first[near]
        first = F.pad(first / (add_rows(first, owner, len(source)) + 0.1)[owner], (0, walks))
        alike, cosine = met[:0], first[:0, 0]
        if self.words is not None:
            named, other, cosine = self.words.similar(source)
            alike, weight = named * size + other, cosine.square() * (other != source[named])
            near = (rank_within(named, weight) < self.hops // 2).nonzero()[:, 0]
            named, other, weight = named[near], other[near], weight[near]
            weight = weight / add_rows(weight, named, len(source)).clamp_(min=1)[named]
            owner, via = torch.cat([owner, named]), torch.cat([via, other])
            first = torch.cat([first, F.pad(weight.unsqueeze(1).expand(-1, walks), (walks, 0))])
        walker, destination, second = self.walks.step(
            via, time[owner], None if hidden is None else hidden[owner]
        )
        parts = [owner.index_select(0, walker) * size + destination, alike, number * size + source]
        keys, position = torch.cat(parts).unique(return_inverse=True)
        walked, named, itself = position.split([len(part) for part in parts])
        chances = add_rows(first.index_select(0, walker).mul_(second.repeat(1, 2)), walked, len(keys))
        values = F.pad(squash(chances, 1000), (0, 2))
        values[named, -2], values[itself, -1] = cosine, 1.0
        return keys, values

    def _fixes(self, relation: Tensor, time: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What hiding changes in the traces of (r, o) and (o), which queries share: at two entities each."""
        ends = torch.stack([self.history.object[hidden], self.history.subject[hidden]], dim=1)
        query = torch.arange(len(hidden), device=hidden.device).repeat_interleave(2)
        entity, changes = ends.flatten(), []
        for kind, keys in (("answer", relation[query] * self.entities + entity), ("entity", entity)):
            shared = self.traces[kind].of_keys(keys, time[query])
            own = self._without(hidden[query], kind, keys, time[query], shared.clone())
            changes.append(squash(own @ self.broad) - squash(shared @ self.broad))
        values = torch.cat(changes, dim=1)
        values[1::2] *= (ends[:, 0] != ends[:, 1]).unsqueeze(1)
        return query, entity, values

    @torch.no_grad()
    def __call__(
        self,
        subject: Tensor,
        relation: Tensor,
        time: Tensor,
        hidden: Tensor | None = None,
        choose: Callable[[Tensor], Tensor] | None = None,
    ) -> Features:
        """The features of a batch, which should hold few distinct times.

        Args:
            subject: Each query's subject.
            relation: Its relation.
            time: Its step.
            hidden: For each query, an entry of the history to treat as absent, along with its inverse.
            choose: Takes the entities that the subjects have met, and returns the distinct entities to use
                as columns, those included. By default all are used.
        """
        with torch.autocast(subject.device.type, enabled=False):
            return self._features(subject, relation, time, hidden, choose)

    def _features(
        self,
        subject: Tensor,
        relation: Tensor,
        time: Tensor,
        hidden: Tensor | None,
        choose: Callable[[Tensor], Tensor] | None,
    ) -> Features:
        size, relations, every = (
            self.entities,
            self.relations,
            torch.arange(len(subject), device=subject.device),
        )
        times, moment = time.unique(return_inverse=True)
        # Queries with one subject and time share a *source*, unless each hides a fact of its own.
        source, source_moment, source_of = (
            _distinct(subject, moment, size) if hidden is None else (subject, moment, every)
        )
        owner, key, traces = self._triples(source, times[source_moment], hidden)
        link_relation, links = key % relations, squash(traces)
        met, met_of = (owner * size + key // relations).unique_consecutive(return_inverse=True)
        met_traces = add_rows(traces, met_of, len(met))
        reached, reach = self._reach(source, times[source_moment], hidden, met, met_traces)

        query, link = matches(owner, source_of)
        same, place = link_relation[link] == relation[query], rank_within(owner, links.sum(1))[link]
        asked = add_rows(traces.index_select(0, link[same]), query[same], len(subject))
        context = squash(torch.cat([asked, add_rows(traces, owner, len(source))[source_of]], dim=1))
        mix = add_rows(
            traces @ self.walks.channels[:, -2], owner * relations + link_relation, len(source) * relations
        )
        kept = (place < self.most_links * (1 + 7 * same)).nonzero()[:, 0]
        query, link = query[kept], link[kept]
        stride = max(len(met), 1)
        pairs, pair_of = (query * stride + met_of[link]).unique_consecutive(return_inverse=True)
        pair_query, pair_met = pairs // stride, pairs % stride
        entity = met[pair_met] % size
        pair_time, pair_hidden = time[pair_query], None if hidden is None else hidden[pair_query]
        found = torch.searchsorted(reached, met).clamp_(max=len(reached) - 1)
        met_hidden = None if hidden is None else hidden[met // size]
        met_values = [
            squash(met_traces),
            squash(self._lookup("entity", met % size, times[source_moment][met // size], met_hidden)),
            reach.index_select(0, found) * (reached[found] == met).unsqueeze(1),
        ]
        as_answer = [
            squash(self._lookup("answer", direction[pair_query] * size + entity, pair_time, pair_hidden))
            for direction in (relation, self.history.inverse(relation))
        ]
        pair_values = torch.cat([torch.cat(met_values, dim=1).index_select(0, pair_met), *as_answer], dim=1)

        columns = None if choose is None else choose(entity)
        entities = torch.arange(size, device=subject.device) if columns is None else columns
        column_of = entities
        if columns is not None:
            column_of = columns.new_full((size,), -1).scatter_(
                0, columns, torch.arange(len(columns), device=columns.device)
            )

        def cells(
            owner: Tensor, owner_of: Tensor, entity: Tensor, values: Callable[[Tensor | slice], Tensor]
        ) -> Cells:
            rows = slice(None) if columns is None else (column_of[entity] >= 0).nonzero()[:, 0]
            query, row = matches(owner[rows], owner_of)
            return Cells(query, column_of[entity[rows]].index_select(0, row), row, values(rows))

        group, group_moment, group_of = _distinct(relation, moment, relations)
        answers = self.traces["answer"]
        grouped, slot = answers.between(group * size, (group + 1) * size)
        group_time = times[group_moment][grouped]
        activity = self.traces["entity"].of_keys(
            entities.repeat(len(times)), times.repeat_interleave(len(entities))
        )
        fixes = None
        if hidden is not None:
            fixed_query, fixed_entity, changes = self._fixes(relation, time, hidden)
            fixes = cells(fixed_query, every, fixed_entity, changes.__getitem__)
        return Features(
            context=context,
            mix=squash(mix).view(-1, relations).index_select(0, source_of),
            pairs=Cells(pair_query, column_of[entity], pair_met, pair_values),
            links=Cells(query, pair_of, link, links),
            link_relation=link_relation,
            answers=cells(
                grouped,
                group_of,
                answers.keys[slot] % size,
                lambda rows: squash(answers.of_slots(slot[rows], group_time[rows]) @ self.broad),
            ),
            reach=cells(reached // size, source_of, reached % size, reach.__getitem__),
            activity=squash(activity @ self.broad).view(len(times), len(entities), -1),
            moment=moment,
            fixes=fixes,
            columns=columns,
        )
