"""Walks outward from many queries at once, over the facts in shrinking windows of time."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tgkg.data.history import History
from tgkg.data.index import TimeIndex, distinct, spans

Windows = Sequence[float | None]
"""For each layer, the greatest age of its facts, or ``None`` for any age."""

_ALL_STEPS = 2**62


def shrinking_windows(first: int | None, second: int | None, shrink: float, layers: int) -> list[int | None]:
    """Each layer's window: from the third on, it is ``shrink`` times the one before, and at least 1."""
    later = (None if second is None else max(1, round(second * shrink**depth)) for depth in range(layers - 1))
    return [first, *later]


class Hop(NamedTuple):
    """One layer's edges, from the nodes of the layer before to its own.

    A node is a pair of a query and an entity, and nodes are sorted by that pair. The edges are the facts,
    sorted by source, and then one self-loop for each source.

    Attributes:
        edge_index: The source and target of each edge, each numbered within its layer.
        edge_type: The relation of each edge. A self-loop has the one after the last.
        edge_age: Steps from each fact to its query's time, or 0 for a self-loop.
        position: For the facts only, their positions in the :class:`Expansion`.
        query: The query of each target node.
        entity: The entity of each target node.
    """

    edge_index: Tensor
    edge_type: Tensor
    edge_age: Tensor
    position: Tensor
    query: Tensor
    entity: Tensor


class Expansion:
    """Builds time-window decay graphs on the device of a history. A window costs two binary searches.

    Args:
        history: The facts. Those at or after a query's time are never read for it.

    Attributes:
        entry: The position in the history of each position here.
    """

    def __init__(self, history: History) -> None:
        self.index = TimeIndex(history.subject, history.time)
        self.entry = self.index.take_order()
        self.relation = history.relation[self.entry]
        self.object = history.object[self.entry]
        self.time = history.time[self.entry]
        self.num_entities = history.num_entities
        self.loop_relation = history.num_relations
        self.unit = history.unit

    def hops(self, subject: Tensor, time: Tensor, windows: Windows) -> list[Hop]:
        """The layers of the graphs of the queries (subject, ?, ?, time), as one disjoint union."""
        query = torch.arange(len(subject), device=subject.device)
        entity = subject
        hops = []
        for window in windows:
            hops.append(self._hop(query, entity, time, *self._facts(query, entity, time, window)))
            query = hops[-1].query
            entity = hops[-1].entity
        return hops

    def count(self, subject: Tensor, time: Tensor, windows: Windows, most: int) -> Tensor:
        """The number of edges in each query's graph. It lists at most ``most`` at once, or one query's."""
        query = torch.arange(len(subject), device=subject.device)
        entity = subject
        counts = torch.zeros_like(subject)
        for depth, window in enumerate(windows, start=1):
            start, stop = self._facts(query, entity, time, window)
            counts.index_add_(0, query, stop - start + 1)
            if depth == len(windows):
                break
            if len(subject) > 1 and (total := int(counts.sum())) > most:
                pieces = 2 * (total // most + 1)
                parts = zip(subject.chunk(pieces), time.chunk(pieces), strict=True)
                return torch.cat([self.count(*part, windows, most) for part in parts])
            *_, query, entity = self._hop(query, entity, time, start, stop)
        return counts

    def _facts(
        self, query: Tensor, entity: Tensor, time: Tensor, window: float | None
    ) -> tuple[Tensor, Tensor]:
        """The range of positions of each node's facts within the window."""
        now = time.index_select(0, query)
        stop = self.index.position(entity, now)
        if window is None:
            return self.index.start(entity), stop
        reach = min(int(window * self.unit), _ALL_STEPS)
        return self.index.position(entity, now - reach), stop

    def _hop(self, query: Tensor, entity: Tensor, time: Tensor, start: Tensor, stop: Tensor) -> Hop:
        source, position = spans(start, stop)  # each [facts]
        asker = query.index_select(0, source)  # [facts]: the query of each
        age = time.index_select(0, asker).sub_(self.time.index_select(0, position))
        # A node's key is query * entities + entity. The targets are those reached, and those that stay.
        reached = self.object.index_select(0, position).add_(asker, alpha=self.num_entities)
        stayed = entity.add(query, alpha=self.num_entities)
        nodes, target = distinct(torch.cat([reached, stayed]))
        loops = torch.arange(len(entity), device=entity.device)
        return Hop(
            edge_index=torch.stack([torch.cat([source, loops]), target]),
            edge_type=torch.cat(
                [self.relation.index_select(0, position), torch.full_like(loops, self.loop_relation)]
            ),
            edge_age=torch.cat([age, torch.zeros_like(loops)]),
            position=position,
            query=nodes // self.num_entities,
            entity=nodes % self.num_entities,
        )
