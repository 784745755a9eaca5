"""Temporal facts as a PyG graph."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from tgkg.data.facts import Facts


class TemporalGraph(Data):
    """A :class:`~torch_geometric.data.Data` with one edge a fact.

    It holds ``edge_index``, ``edge_type``, ``time``, ``num_nodes`` and ``num_relations``, ``end_time``
    if facts are intervals, and any ``x`` and ``edge_attr``. PyG takes ``time`` for a node attribute when
    there are as many nodes as edges, so the methods that slice by time index the edge fields by name.
    """

    @classmethod
    def from_facts(
        cls, facts: Facts, num_nodes: int, num_relations: int, x: np.ndarray | None = None
    ) -> "TemporalGraph":
        """The graph of ``facts``, whose times are steps."""
        subject, relation, object_ = map(torch.tensor, facts.triple)
        return cls(
            edge_index=torch.stack([subject, object_]),
            edge_type=relation,
            time=torch.tensor(facts.time),
            end_time=None if facts.end is None else torch.tensor(facts.end),
            edge_attr=None if facts.edge_attr is None else torch.tensor(facts.edge_attr),
            x=None if x is None else torch.tensor(x),
            num_nodes=num_nodes,
            num_relations=num_relations,
        )

    def select(self, edges: Tensor) -> "TemporalGraph":
        """A copy with the ``edges`` of a mask or index. It cuts the times and each field named ``edge_*``."""
        graph = copy.copy(self)
        for key, value in self.items():
            if key.startswith("edge_") or key in ("time", "end_time"):
                graph[key] = value[:, edges] if key == "edge_index" else value[edges]
        return graph

    def snapshot(self, start_time: float, end_time: float, attr: str = "time") -> "TemporalGraph":
        """The facts from ``start_time`` to ``end_time``, both included."""
        return self.select((self[attr] >= start_time) & (self[attr] <= end_time))

    def up_to(self, end_time: float) -> "TemporalGraph":
        """The facts up to and including ``end_time``. The history of step ``t`` is ``up_to(t - 1)``."""
        return self.select(self.time <= end_time)

    def sort_by_time(self) -> "TemporalGraph":
        """The facts in time order."""
        return self.select(self.time.argsort(stable=True))

    def snapshots(self) -> Iterator["TemporalGraph"]:
        """One graph for each step that has facts, in time order. An interval belongs to its start."""
        time, order = self.time.sort(stable=True)
        for edges in order.split(time.unique_consecutive(return_counts=True)[1].tolist()):
            yield self.select(edges)


torch.serialization.add_safe_globals([TemporalGraph])
