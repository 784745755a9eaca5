"""To and from pandas and NetworkX, and to PyG's ``TemporalData``."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tgkg.data.calendar import UNKNOWN
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS
from tgkg.io.reader import read_table

if TYPE_CHECKING:
    import networkx as nx
    from torch_geometric.data import TemporalData


def to_pandas(data: TemporalDataset) -> pd.DataFrame:
    """The facts by name, one a row. :func:`~tgkg.read_table` reads them back.

    The columns are ``subject``, ``relation``, ``object`` and ``time``, then ``end`` and ``split`` if the
    source gave them. An unknown bound is a missing value.
    """
    facts = data.facts
    entities, relations = (np.array(names.names, dtype=object) for names in (data.entities, data.relations))
    frame = pd.DataFrame(
        {
            "subject": entities[facts.subject],
            "relation": relations[facts.relation],
            "object": entities[facts.object],
        }
    )
    for name, bound in zip(("time", "end"), facts.bounds, strict=False):
        if data.calendar.dated:
            frame[name] = bound.astype("datetime64[s]")  # UNKNOWN has the bits of NaT
        else:
            frame[name] = bound if facts.end is None else pd.arrays.IntegerArray(bound, bound == UNKNOWN)
    return frame if facts.split is None else frame.assign(split=np.array(SPLITS)[facts.split])


def to_networkx(data: TemporalDataset) -> "nx.MultiDiGraph":
    """One node a name and one edge a fact, with its ``relation``, ``time`` and any ``end``."""
    import networkx as nx

    graph = nx.MultiDiGraph()
    graph.add_nodes_from(data.entities.names)
    for fact in map(data.named, range(len(data.facts))):
        graph.add_edge(fact.pop("subject"), fact.pop("object"), **fact)
    return graph


def from_networkx(graph: "nx.Graph", **reader_options: Any) -> TemporalDataset:
    """The facts of a graph whose edges have a relation and a time. An undirected edge counts both ways.

    Args:
        graph: The graph. Its nodes are names, and those with no edge are left out.
        **reader_options: The options of :func:`~tgkg.read_table`, for which each edge attribute is a column.
    """
    edges = (graph if graph.is_directed() else graph.to_directed(as_view=True)).edges(data=True)
    rows = [{**attributes, "subject": source, "object": target} for source, target, attributes in edges]
    data = read_table(pd.DataFrame(rows, dtype=object), **reader_options)
    return data if graph.is_directed() else data.noting_mirrors()


def to_temporal_data(data: TemporalDataset, *splits: str) -> "TemporalData":
    """The named splits, or all facts, in time order: ``src``, ``dst``, ``edge_type`` and ``t`` in steps.

    Intervals are unrolled for forecasting. For completion they have ``end_time`` too. Any
    features of facts are ``msg``.
    """
    from torch_geometric.data import TemporalData

    graph = data.graph(*splits).sort_by_time()
    source, target = graph.edge_index
    further = {
        name: graph[key] for name, key in (("end_time", "end_time"), ("msg", "edge_attr")) if key in graph
    }
    return TemporalData(src=source, dst=target, t=graph.time, edge_type=graph.edge_type, **further)
