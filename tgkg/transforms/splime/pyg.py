"""SpliMe and its time bins as PyG transforms."""

from typing import Any, Self

import torch
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import Facts
from tgkg.data.graph import TemporalGraph
from tgkg.errors import InputError
from tgkg.transforms.batches import graph_by_graph
from tgkg.transforms.splime.bins import BIN_SIZE, Bins
from tgkg.transforms.splime.cleaning import Cleaning
from tgkg.transforms.splime.folding import Folding, fit_set


def _facts(graph: Data) -> Facts:
    if not isinstance(graph, Data) or not all(key in graph for key in ("edge_index", "edge_type", "time")):
        raise InputError(
            "This transform takes a graph with edge_index, edge_type and time, such as data.train."
        )
    if graph.time.is_floating_point():
        raise InputError("The graph's time must hold integer steps. Round it, and call .long().")
    subject, object_ = graph.edge_index.long().numpy(force=True)
    relation, *bounds = (
        graph[key].long().numpy(force=True) for key in ("edge_type", "time", "end_time") if key in graph
    )
    return Facts(subject, relation, object_, *bounds)


class SpliMe(Folding, BaseTransform):
    """Replaces each relation by predicates for stretches of time, from `"Leveraging Static Models for Link
    Prediction in Temporal Knowledge Graphs" <https://arxiv.org/abs/2106.15223>`_.

    It takes the arguments of :class:`~tgkg.transforms.splime.Folding`. Called on a graph, it returns one
    edge a row: ``edge_type`` holds predicates, ``num_relations`` counts them, and ``edge_source`` is the
    position of each row's fact. The leakage filters compare splits, so they act on data sets only.
    """

    def fit(self, data: TemporalDataset | Data, on: str = "train") -> Self:
        """Learns bins and segments from a graph, or from the ``train`` or ``all`` facts of a data set."""
        if isinstance(data, TemporalDataset):
            return super().fit(data, on)
        facts = _facts(data)
        num_relations = getattr(data, "num_relations", None) or facts.relation.max(initial=0) + 1
        return self._fit(facts, int(num_relations), Cleaning())

    def apply(self, data: TemporalDataset | Data) -> Any:
        """The :class:`~tgkg.transforms.splime.Triples` of a data set, or the transformed copy of a graph."""
        return self(data)

    @graph_by_graph
    def forward(self, data: TemporalDataset | Data) -> Any:
        if isinstance(data, TemporalDataset):
            return super().apply(data)
        source, predicate, _ = self._rows(_facts(data))
        edges = torch.from_numpy(source).to(data.edge_type.device)
        graph = TemporalGraph.select(data, edges)
        graph.edge_type = torch.from_numpy(predicate).to(edges.device)
        graph.edge_source = edges
        graph.num_relations = len(self.segments)
        return graph


class TimeBins(BaseTransform):
    """Replaces ``time`` and ``end_time`` by the numbers of bins that hold about as many facts each.

    Args:
        size: The least number of facts that start or end in a bin.

    Attributes:
        bins: The fitted :class:`~tgkg.transforms.splime.Bins`.
    """

    def __init__(self, size: int = BIN_SIZE) -> None:
        self.size = size
        self.bins: Bins | None = None

    def __repr__(self) -> str:
        return f"TimeBins({self.size})"

    def fit(self, data: TemporalDataset | Data, on: str = "train") -> Self:
        """Learns the bins from a graph, or from the ``train`` or ``all`` facts of a data set."""
        if isinstance(data, TemporalDataset):
            facts, _ = Cleaning.of(data).apply(fit_set(data, on))
        else:
            facts, _ = Cleaning().apply(_facts(data))
        self.bins = Bins.fit(facts.time, facts.bounds[-1], self.size)
        return self

    def apply(self, data: Data) -> Data:
        """The transformed copy of a graph."""
        return self(data)

    @graph_by_graph
    def forward(self, data: Data) -> Data:
        if self.bins is None:
            raise InputError("The transform is not fitted. Call fit(data) first.")
        for key, steps in zip(("time", "end_time"), _facts(data).bounds, strict=False):
            data[key] = torch.from_numpy(self.bins.of(steps)).to(data[key].device)
        return data
