"""From PyG's ``Data``, ``HeteroData`` and ``TemporalData``, with their ids, splits and features."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tgkg import limits
from tgkg.data import splits
from tgkg.data.calendar import Calendar
from tgkg.data.dataset import TemporalDataset, distinct_rows
from tgkg.data.facts import SPLITS, TEST, VALID, Facts
from tgkg.data.vocabulary import Vocabulary
from tgkg.errors import InputError, counted, some_of

logger = logging.getLogger(__name__)

Names = Vocabulary | Sequence[str] | None
_USUAL_NAMES = {
    "time": ("time", "t", "edge_time", "timestamp"),
    "relation": ("edge_type", "rel", "relation"),
    "end": ("end_time",),
    "edge_attr": ("edge_attr", "msg"),
    "split": ("split",),
    "train": ("train_mask",),
    "valid": ("val_mask", "valid_mask"),
    "test": ("test_mask",),
}
_STRUCTURE = {"edge_index", "src", "dst", "x", "num_nodes", "num_relations"}


def _array(value: Any) -> np.ndarray:
    if not hasattr(value, "detach"):
        return np.asarray(value)
    value = value.detach().cpu()
    value = value.to_dense() if value.is_sparse else value
    return (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()


def _whole(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "biuf" or (values.dtype.kind == "f" and (values % 1 != 0).any()):
        raise InputError(f"`{name}` must hold one whole number for each event. Scale or round it first.")
    return values.astype(np.int64)


class _Edges:
    """Reads one store of edges, and remembers which attributes it has used."""

    def __init__(self, store: Any, choices: Mapping[str, Any]) -> None:
        self.store = store
        self.choices = choices
        self.used = set(_STRUCTURE)
        if "edge_index" in store:
            self.ends = _whole("edge_index", _array(store["edge_index"]))
        elif "src" in store and "dst" in store:
            self.ends = np.stack([_whole(name, _array(store[name])) for name in ("src", "dst")])
        else:
            raise InputError("The graph needs `edge_index`, or `src` and `dst`.")
        self.count = self.ends.shape[1]

    def find(self, role: str) -> tuple[str, np.ndarray] | None:
        """The attribute that was named for a role, or else the usual one, if it has a row for each edge."""
        choice = self.choices.get(role)
        if choice is not None and not isinstance(choice, str):
            return role, _array(choice)
        for name in [choice] if choice else _USUAL_NAMES[role]:
            values = _array(self.store[name]) if name in self.store else None
            if values is not None and values.shape[:1] == (self.count,):
                self.used.add(name)
                return name, values
            if choice or (values is not None and role in ("time", "relation", "end")):
                raise InputError(
                    f"The graph needs `{name}`, with one entry for each of its {self.count:,} edges."
                )
        return None

    def integers(self, role: str) -> np.ndarray | None:
        if (found := self.find(role)) is None:
            return None
        name, values = found
        if values.size != self.count:
            raise InputError(f"`{name}` must hold one whole number for each event, not {values.shape}.")
        return _whole(name, values.reshape(-1))

    def split(self) -> np.ndarray | None:
        """From one attribute of 0, 1 and 2, or from masks or positions. An edge in no split has -1."""
        names_parts = any(self.choices.get(name) is not None for name in SPLITS)
        if not names_parts and (split := self.integers("split")) is not None:
            if len(split) and not 0 <= split.min() <= split.max() <= TEST:
                raise InputError("A split is 0, 1 or 2, for train, valid or test.")
            return split
        parts = {part: found[1] for part, name in enumerate(SPLITS) if (found := self.find(name))}
        if not parts:
            return None
        split = np.full(self.count, -1)
        for part, edges in parts.items():
            if edges.dtype == bool and edges.shape != split.shape:
                raise InputError(
                    f"The mask of {SPLITS[part]} needs one entry for each of the {self.count:,} edges."
                )
            if (split[edges] >= 0).any():
                raise InputError(f"An edge of {SPLITS[part]} is in another split too.")
            split[edges] = part
        return split

    def facts(self) -> Facts:
        """The edges, with steps for times."""
        if (time := self.integers("time")) is None:
            raise InputError("The events need a time: `time` or `t`, or name its attribute with time=.")
        relation = self.integers("relation")
        features = self.find("edge_attr")
        return Facts(
            self.ends[0],
            np.zeros_like(time) if relation is None else relation,
            self.ends[1],
            time,
            self.integers("end"),
            self.split(),
            edge_attr=None if features is None else features[1],
        )

    def unused(self) -> set[str]:
        return set(self.store.keys()) - self.used


def _padded(tables: list[np.ndarray | None], sizes: list[int]) -> np.ndarray | None:
    """The features of several types, one under the other. Zeros fill each up to the widest."""
    flat = [None if table is None else table.reshape(len(table), -1 if len(table) else 0) for table in tables]
    present = [table for table in flat if table is not None]
    if not present:
        return None
    result = np.zeros((sum(sizes), max(table.shape[1] for table in present)), np.result_type(*present))
    for start, table in zip(np.cumsum([0, *sizes]), flat, strict=False):
        if table is not None:
            result[start : start + len(table), : table.shape[1]] = table
    return result


def _joined(parts: list[Facts], what: str) -> Facts:
    if len({frozenset(part.columns()) for part in parts}) > 1:
        raise InputError(f"All {what} must have the same kinds of attributes: ends, splits and features.")
    return Facts.concatenate(parts)


def _reverses_another(kind: tuple[str, str, str], edges: Mapping[Any, _Edges]) -> bool:
    """Whether a type of edge is a copy that ``ToUndirected`` made."""
    source, verb, target = kind
    original = edges.get((target, verb.removeprefix("rev_"), source)) if verb.startswith("rev_") else None
    return original is not None and np.array_equal(original.ends[::-1], edges[kind].ends)


class _Graph:
    """The facts, names and features of one PyG object."""

    def __init__(self, graph: Any, choices: Mapping[str, Any]) -> None:
        self.entities: list[str] | None = None
        self.relations: list[str] | None = None
        if not hasattr(graph, "stores"):
            raise InputError(
                f"from_pyg takes a Data, HeteroData or TemporalData, not a {type(graph).__name__}."
            )
        if hasattr(graph, "node_items"):
            self._read_types(graph, choices)
            return
        edges = _Edges(graph.to_dict(), choices)
        self.facts = edges.facts()
        self.unused = edges.unused()
        self.x = _array(graph["x"]) if "x" in edges.store else None
        self.num_nodes = len(self.x) if self.x is not None else int(edges.store.get("num_nodes", 0))
        self.num_relations = int(edges.store.get("num_relations", 0))

    def _read_types(self, graph: Any, choices: Mapping[str, Any]) -> None:
        """Nodes are numbered type after type, as by ``to_homogeneous``. Each type of edge is a relation."""
        if not all(choice is None or isinstance(choice, str) for choice in choices.values()):
            raise InputError("For a HeteroData, give the names of the edges' attributes, and not tensors.")
        edges = {kind: _Edges(store.to_dict(), choices) for kind, store in graph.edge_items()}
        if reversed_ := [kind for kind in edges if _reverses_another(kind, edges)]:
            names = some_of([verb for _, verb, _ in reversed_])
            logger.warning(
                f"Left out {names}: every model has each fact's inverse, and a copy would leak it."
            )
            edges = {kind: part for kind, part in edges.items() if kind not in reversed_}
        if not edges:
            raise InputError("The graph has no edges.")
        nodes = {kind: store.to_dict() for kind, store in graph.node_items()}
        sizes = {
            kind: len(store["x"]) if "x" in store else store.get("num_nodes") for kind, store in nodes.items()
        }
        needed: dict[str, int] = {}
        for (source, _, target), part in edges.items():
            for kind, ids in zip((source, target), part.ends, strict=True):
                needed[kind] = max(needed.get(kind, 0), int(ids.max(initial=-1)) + 1)
                if ids.min(initial=0) < 0 or needed[kind] > (sizes.get(kind) or needed[kind]):
                    raise InputError(f"An edge has a node that the type {kind!r} does not have.")
        counts = {kind: sizes.get(kind) or needed.get(kind, 0) for kind in (*sizes, *needed)}
        first = dict(zip(counts, np.cumsum([0, *counts.values()]).tolist(), strict=False))
        parts = []
        for number, ((source, _, target), part) in enumerate(edges.items()):
            facts = part.facts()
            part.used -= set(_USUAL_NAMES["relation"])
            triple = {"subject": facts.subject + first[source], "object": facts.object + first[target]}
            parts.append(replace(facts, **triple, relation=np.full(len(facts), number)))
        features = _padded([part.edge_attr for part in parts], list(map(len, parts)))
        self.facts = replace(
            _joined([replace(part, edge_attr=None) for part in parts], "types of edge"), edge_attr=features
        )
        tables = [_array(nodes[kind]["x"]) if "x" in nodes.get(kind, ()) else None for kind in counts]
        self.x = _padded(tables, list(counts.values()))
        self.entities = [f"{kind}:{number}" for kind, count in counts.items() for number in range(count)]
        verbs = [verb for _, verb, _ in edges]
        self.relations = [kind[1] if verbs.count(kind[1]) == 1 else "__".join(kind) for kind in edges]
        self.num_nodes, self.num_relations = len(self.entities), len(self.relations)
        self.unused = set().union(*(part.unused() for part in edges.values()), *nodes.values()) - _STRUCTURE


def _vocabulary(kind: str, names: Names, ids: np.ndarray, least: int) -> Vocabulary:
    count = int(ids.max()) + 1
    if ids.min() < 0 or (names is not None and count > len(names)):
        raise InputError(
            f"The ids of {kind} run from {ids.min()} to {count - 1}. Each needs to be a position in `{kind}`."
        )
    limits.require_within(count, limits.MAX_ENTITIES, f"ids of {kind}", "Number them from 0.")
    if isinstance(names, Vocabulary):
        return names
    texts = [str(name) for name in (range(max(count, least)) if names is None else names)]
    if len(set(texts)) < len(texts):
        raise InputError(f"The names of `{kind}` must all differ.")
    return Vocabulary(texts)


def _of_splits(graphs: list[Any], choices: Mapping[str, Any]) -> _Graph:
    """One graph from those of train, valid and test, which number their nodes alike."""
    parts = {part: _Graph(graph, choices) for part, graph in enumerate(graphs) if graph is not None}
    if not parts:
        raise InputError("Give a graph, or one each as train=, valid= and test=.")
    whole, *others = parts.values()
    for other in others:
        if (other.entities, other.relations) != (whole.entities, whole.relations):
            raise InputError(
                "The splits must have the same types, in the same order, with the same num_nodes."
            )
        whole.num_nodes = max(whole.num_nodes, other.num_nodes)
        whole.unused |= other.unused
    whole.facts = _joined(
        [replace(one.facts, split=np.full(len(one.facts), part)) for part, one in parts.items()], "splits"
    )
    return whole


def _in_splits(facts: Facts, task: str) -> Facts:
    if facts.split is None:
        return facts
    if left_out := int((facts.split < 0).sum()):
        logger.warning(f"Left out {counted(left_out, 'edge')} in no split.")
    facts = replace(facts, split=facts.split.astype(np.int8))[facts.split >= 0]
    lacks_valid = TEST in facts.split and VALID not in facts.split  # type: ignore[operator]
    return replace(facts, split=splits.with_valid(facts, task)) if lacks_valid else facts


def from_pyg(
    graph: Any = None,
    *,
    time: str | None = None,
    relation: str | None = None,
    end: str | None = None,
    edge_attr: str | None = None,
    split: Any = None,
    train: Any = None,
    valid: Any = None,
    test: Any = None,
    entities: Names = None,
    relations: Names = None,
    calendar: Calendar | None = None,
    task: str = "forecast",
) -> TemporalDataset:
    """The facts of a ``Data``, ``HeteroData`` or ``TemporalData``, with its ids, splits and features.

    A notice names the attributes that are not used. A ``HeteroData``'s nodes are numbered type after type,
    and called ``type:id``; each type of edge is a relation; and zeros fill narrower features up to the
    widest.

    Args:
        graph: It has ``edge_index``, or ``src`` and ``dst``; and may have ``x``.
        time: The attribute with each edge's step. By default ``time``, ``t``, ``edge_time`` or ``timestamp``.
        relation: That with its type. By default any ``edge_type``, ``rel`` or ``relation``.
        end: That with its last step. By default any ``end_time``.
        edge_attr: That with its features. By default any ``edge_attr`` or ``msg``.
        split: That with 0, 1 or 2 for train, valid or test, or such a tensor. By default any ``split``.
        train: Instead, a mask of the edges, their positions, or a mask's name; by default any ``train_mask``.
            Without ``graph``, it is the graph of the training facts.
        valid: The same, by default any ``val_mask``. Without it, a tenth of train is taken.
        test: The same, by default any ``test_mask``.
        entities: The name of each node. By default its id.
        relations: The name of each edge type. By default its id.
        calendar: The calendar whose steps the times count. By default they are plain integers.
        task: ``"forecast"`` or ``"complete"``.
    """
    choices = {"time": time, "relation": relation, "end": end, "edge_attr": edge_attr}
    if graph is None:
        source = _of_splits([train, valid, test], choices)
    else:
        source = _Graph(graph, choices | {"split": split, "train": train, "valid": valid, "test": test})
    if source.unused:
        logger.warning(f"These attributes of the graph are not used: {some_of(sorted(source.unused), 10)}.")
    facts = _in_splits(source.facts, task)
    if not len(facts):
        raise InputError("The graph has no edges.")
    calendar = calendar or Calendar()
    facts = replace(
        facts,
        time=calendar.moments(facts.time),
        end=None if facts.end is None else calendar.moments(facts.end),
    )
    nodes = np.concatenate([facts.subject, facts.object])
    names = _vocabulary(
        "entities", source.entities if entities is None else entities, nodes, source.num_nodes
    )
    if source.x is not None and len(source.x) != len(names):
        raise InputError(f"`x` has {len(source.x):,} rows, and there are {len(names):,} entities.")
    distinct = facts[distinct_rows(facts, calendar)]
    if (repeats := len(facts) - len(distinct)) and facts.edge_attr is not None:
        logger.warning(
            f"Left out {counted(repeats, 'repeated edge')}. A fact has the features of its first edge."
        )
    return TemporalDataset(
        distinct,
        names,
        _vocabulary(
            "relations",
            source.relations if relations is None else relations,
            facts.relation,
            source.num_relations,
        ),
        calendar,
        task,
        dropped={"repeated": repeats} if repeats else {},
        x=None if source.x is None else source.x.copy(),
    ).noting_mirrors()


def from_temporal_data(
    events: Any,
    entities: Names = None,
    relations: Names = None,
    calendar: Calendar | None = None,
    task: str = "forecast",
) -> TemporalDataset:
    """The inverse of :func:`to_temporal_data`: :func:`from_pyg` with the usual attributes."""
    return from_pyg(events, entities=entities, relations=relations, calendar=calendar, task=task)
