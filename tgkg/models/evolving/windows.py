"""What the models read from a history: the snapshots before a time, and each query's earlier answers.

Each comes in two forms. The padded one has fixed shapes and never waits for the device. Its filler
edges join spare entities and spare relations, whose ids follow the real ones.
"""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tgkg.data.history import Batch, History
from tgkg.data.index import matches
from tgkg.transforms.relation_correspondence_graph import meeting_relations

SPARES = 32  # a GPU runs additions to one row in turn, so the filler is dealt out over this many


def aligned(size: int, multiple: int = 64) -> int:
    """``size`` rounded up to suit tensor cores."""
    return -(-size // multiple) * multiple


class Snapshot(NamedTuple):
    """One step's facts with their inverses, and its T-T graph of relations if that was asked for."""

    edge_index: Tensor
    edge_type: Tensor
    relation_graph: Tensor | None


class Windows:
    """The ``length`` snapshots before a time. Empty ones stand in for those before the first."""

    def __init__(self, history: History, length: int, relation_graphs: bool) -> None:
        self.length = length
        self.relation_graphs = relation_graphs
        self.num_relations = history.num_relations
        steps, counts = history.time.unique_consecutive(return_counts=True)
        self.steps: list[int] = steps.tolist()
        # A slot is a snapshot's number, after ``length`` empty ones. These are each slot's first entry.
        self.bounds: list[int] = [0] * (length + 1) + counts.cumsum(0).tolist()
        self.facts = torch.stack([history.subject, history.object, history.relation])  # [3, entries]
        self._graphs: dict[int, Tensor] = {}

    def position(self, time: int) -> int:
        """The number of snapshots before ``time``, which is also the first slot of its window."""
        return bisect.bisect_left(self.steps, time)

    def relation_graph(self, slot: int) -> Tensor:
        """With inverses present, T-T edges hold all three kinds of correspondence."""
        if slot not in self._graphs:
            subject, _, relation = self.facts[:, self.bounds[slot] : self.bounds[slot + 1]]
            self._graphs[slot] = meeting_relations(subject, subject, relation, self.num_relations).int()
        return self._graphs[slot]

    def before(self, time: int) -> list[Snapshot]:
        """The window of ``time``, oldest first."""
        window = []
        for slot in range(first := self.position(time), first + self.length):
            facts = self.facts[:, self.bounds[slot] : self.bounds[slot + 1]]
            graph = self.relation_graph(slot).long() if self.relation_graphs else None
            window.append(Snapshot(facts[:2], facts[2], graph))
        return window


class _Ragged:
    """Groups of columns, stored end to end and read padded to the longest."""

    def __init__(self, columns: Tensor, bounds: Tensor, first_spares: list[int]) -> None:
        spares = columns.new_tensor([range(first, first + SPARES) for first in first_spares])
        self.columns = torch.cat([columns, spares], 1)
        self.bounds = bounds
        self.offsets = torch.arange(aligned(int(bounds.diff().max())), device=bounds.device)
        self.filler = columns.size(1) + self.offsets % SPARES

    def read(self, groups: Tensor) -> Tensor:
        """``[rows, groups, longest]``."""
        position = self.bounds.index_select(0, groups)[:, None] + self.offsets  # [groups, longest]
        beyond = position >= self.bounds.index_select(0, groups + 1)[:, None]
        return self.columns[:, torch.where(beyond, self.filler, position)].long()


class PaddedWindows:
    """:class:`Windows` with fixed shapes, chosen by a time on the device."""

    def __init__(self, history: History, length: int, relation_graphs: bool) -> None:
        windows = Windows(history, length, relation_graphs)
        device = history.device
        entity = history.num_entities
        relation = history.num_relations
        self.steps = history.steps
        self.slots = torch.arange(length, device=device)
        self.facts = _Ragged(
            windows.facts, torch.tensor(windows.bounds, device=device), [entity, entity, relation]
        )
        self.graphs = None
        if relation_graphs:
            graphs = [windows.relation_graph(slot) for slot in range(len(windows.bounds) - 1)]
            bounds = torch.tensor([0, *(graph.size(1) for graph in graphs)], device=device).cumsum(0)
            self.graphs = _Ragged(torch.cat(graphs, 1), bounds, [relation, relation])

    def before(self, time: Tensor) -> list[Snapshot]:
        """The window of ``time``, a tensor of one element."""
        slots = torch.searchsorted(self.steps, time) + self.slots
        facts = self.facts.read(slots).transpose(0, 1).contiguous()  # [slots, 3, longest]
        graphs = (
            [None] * len(slots)
            if self.graphs is None
            else self.graphs.read(slots).transpose(0, 1).contiguous()
        )
        return [Snapshot(part[:2], part[2], graph) for part, graph in zip(facts, graphs, strict=True)]


class EarlierAnswers:
    """The objects that a subject and relation have had before a time."""

    def __init__(self, history: History) -> None:
        self.num_entities = history.num_entities
        self.num_relations = history.num_relations
        query = history.subject * self.num_relations + history.relation
        triples, triple = (query * self.num_entities + history.object).unique(return_inverse=True)
        self.query = triples // self.num_entities
        self.object = triples % self.num_entities
        self.first = torch.empty_like(triples).scatter_reduce_(
            0, triple, history.time, "amin", include_self=False
        )
        longest = int(self.query.unique_consecutive(return_counts=True)[1].max()) if len(triples) else 0
        self.offsets = torch.arange(longest, device=history.device)

    def pairs(self, subject: Tensor, relation: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """Each earlier answer's query, and the answer."""
        row, position = matches(self.query, subject * self.num_relations + relation)
        earlier = self.first[position] < time[row]
        return row[earlier], self.object[position[earlier]]

    def mask(self, subject: Tensor, relation: Tensor, time: Tensor, chosen: Tensor | None = None) -> Tensor:
        """``[queries, entities]``, true for the earlier answers. The sorted ``chosen`` must hold all."""
        row, answer = self.pairs(subject, relation, time)
        width = self.num_entities if chosen is None else len(chosen)
        mask = torch.zeros(len(subject), width, dtype=torch.bool, device=subject.device)
        mask[row, answer if chosen is None else torch.searchsorted(chosen, answer)] = True
        return mask

    def padded_mask(self, subject: Tensor, relation: Tensor, time: Tensor, width: int) -> Tensor:
        """:meth:`mask` with ``width`` columns. That of the first spare entity means nothing."""
        query = subject * self.num_relations + relation
        first = torch.searchsorted(self.query, query)  # [queries]
        position = (first[:, None] + self.offsets).clamp_(max=len(self.query) - 1)  # [queries, longest]
        other = (self.query[position] != query[:, None]) | (self.first[position] >= time[:, None])
        mask = torch.zeros(len(subject), width, dtype=torch.bool, device=subject.device)
        return mask.scatter_(1, self.object[position].masked_fill_(other, self.num_entities), True)


class PaddedBatches(Sequence[Batch]):
    """Batches of one size, each padded when it is read, with copies of its last row whose entry is -1."""

    def __init__(self, batches: Sequence[Batch], size: int) -> None:
        self.batches = batches
        self.size = size

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return PaddedBatches(self.batches[index], self.size)
        columns = torch.stack(self.batches[index])
        count = columns.size(1)
        batch = Batch(*torch.cat([columns, columns[:, -1:].expand(-1, self.size - count)], 1))
        batch.entry[count:].fill_(-1)
        return batch
