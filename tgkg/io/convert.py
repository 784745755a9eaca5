"""To and from pandas, NetworkX and PyG's ``TemporalData``."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tgkg import limits
from tgkg.data.calendar import UNKNOWN, Calendar
from tgkg.data.dataset import TemporalDataset, distinct_rows
from tgkg.data.facts import SPLITS, Facts
from tgkg.data.vocabulary import Vocabulary
from tgkg.errors import InputError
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
    return read_table(pd.DataFrame(rows, dtype=object), **reader_options)


def to_temporal_data(data: TemporalDataset, *splits: str) -> "TemporalData":
    """The named splits, or all facts, in time order: ``src``, ``dst``, ``edge_type`` and ``t`` in steps.

    Intervals are unrolled for forecasting. For completion they have ``end_time`` too.
    """
    from torch_geometric.data import TemporalData

    graph = data.graph(*splits).sort_by_time()
    source, target = graph.edge_index
    ends = {"end_time": graph.end_time} if "end_time" in graph else {}
    return TemporalData(src=source, dst=target, t=graph.time, edge_type=graph.edge_type, **ends)


def _vocabulary(kind: str, names: Vocabulary | Sequence[str] | None, ids: np.ndarray) -> Vocabulary:
    count = int(ids.max()) + 1
    if ids.min() < 0 or (names is not None and count > len(names)):
        raise InputError(
            f"The ids of {kind} run from {ids.min()} to {count - 1}. Each needs to be a position in `{kind}`."
        )
    limits.require_within(count, limits.MAX_ENTITIES, f"ids of {kind}", "Number them from 0.")
    if isinstance(names, Vocabulary):
        return names
    return Vocabulary([str(name) for name in (range(count) if names is None else names)])


def from_temporal_data(
    events: "TemporalData",
    entities: Vocabulary | Sequence[str] | None = None,
    relations: Vocabulary | Sequence[str] | None = None,
    calendar: Calendar | None = None,
    task: str = "forecast",
) -> TemporalDataset:
    """The distinct facts of ``events``, with their ids kept.

    Args:
        events: Has ``src``, ``dst`` and ``t``, and may have ``edge_type`` and ``end_time``.
        entities: The name of each node. By default its id.
        relations: The name of each edge type. By default its id.
        calendar: The calendar whose steps ``t`` counts. By default times are plain integers.
        task: ``"forecast"`` or ``"complete"``.
    """
    columns = {}
    for name in ("src", "dst", "t", "edge_type", "end_time"):
        if name in events:
            column = events[name].detach().cpu().numpy()
            if column.ndim != 1 or not len(column) or (column != column.round()).any():
                raise InputError(
                    f"`{name}` must hold one whole number for each event. Scale or round it first."
                )
            columns[name] = column.astype(np.int64)
        elif name in ("src", "dst", "t"):
            raise InputError(f"The events need `{name}`.")
    calendar = calendar or Calendar()
    bounds = [calendar.moments(columns[name]) for name in ("t", "end_time") if name in columns]
    facts = Facts(
        columns["src"], columns.get("edge_type", np.zeros_like(columns["src"])), columns["dst"], *bounds
    )
    return TemporalDataset(
        facts[distinct_rows(facts, calendar)],
        _vocabulary("entities", entities, np.concatenate([facts.subject, facts.object])),
        _vocabulary("relations", relations, facts.relation),
        calendar,
        task,
    )
