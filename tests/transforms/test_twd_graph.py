from collections import Counter

import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tgkg import InputError, TemporalGraph
from tgkg.data import History
from tgkg.datasets import generate
from tgkg.transforms import TWDGraph
from tgkg.transforms.expansion import Expansion, shrinking_windows

ENTITY, TIME = st.integers(0, 5), st.integers(-3, 12)
FACTS = st.lists(st.tuples(ENTITY, st.integers(0, 1), ENTITY, TIME), max_size=25)
QUERIES = st.lists(st.tuples(ENTITY, TIME), min_size=1, max_size=4)
WINDOW = st.none() | st.integers(1, 6)


def graph_of(facts, num_nodes=6):
    subject, relation, object_, time = torch.tensor(facts, dtype=torch.long).view(-1, 4).T
    edge_index = torch.stack([subject, object_])
    return TemporalGraph(
        edge_index=edge_index, edge_type=relation, time=time, num_nodes=num_nodes, num_relations=2
    )


def walk(facts, subject, now, windows, unit):
    """Each edge as (layer, source, target, type, time, fact), by a plain walk."""
    graph = nx.MultiDiGraph()
    graph.add_nodes_from(range(6))
    for fact, (s, r, o, t) in enumerate(facts):
        graph.add_edges_from([(s, o, {"label": (r, t, fact)}), (o, s, {"label": (r + 2, t, fact)})])
    reached = {subject}
    for layer, window in enumerate(windows, start=1):
        yield from ((layer, entity, entity, 4, now, -1) for entity in reached)
        for source, target, (relation, time, fact) in list(graph.out_edges(reached, data="label")):
            if time < now and (window is None or (now - time) / unit <= window):
                reached.add(target)
                yield layer, source, target, relation, time, fact


@given(FACTS, QUERIES, WINDOW, WINDOW, st.integers(1, 4), st.sampled_from([1, 1.5, 2]))
def test_the_graph_matches_a_networkx_walk(facts, queries, first, second, layers, unit):
    transform = TWDGraph(*zip(*queries, strict=True), second, first, num_layers=layers, unit=unit)
    twd = transform(graph_of(facts))
    source, target = twd.edge_index
    columns = (
        twd.query[target],
        twd.layer[target],
        *twd.entity[twd.edge_index],
        twd.edge_type,
        twd.edge_time,
        twd.edge_fact,
    )
    expected = [
        (query, *edge)
        for query, asked in enumerate(queries)
        for edge in walk(facts, *asked, transform.windows, unit)
    ]
    assert Counter(map(tuple, torch.stack(columns, 1).tolist())) == Counter(expected)
    assert torch.equal(twd.query[source], twd.query[target])
    assert torch.equal(twd.layer[source] + 1, twd.layer[target])
    assert len(torch.stack([twd.query, twd.layer, twd.entity], 1).unique(dim=0)) == twd.num_nodes


def test_windows_shrink_down_to_one():
    assert shrinking_windows(None, 15, 0.5, 7) == [None, 15, 8, 4, 2, 1, 1]


def test_ages_count_median_gaps_by_default():
    twd = TWDGraph(0, 96, num_layers=1)(graph_of([(0, 0, 1, 24), (0, 0, 2, 48), (3, 0, 0, 72)]))
    assert twd.edge_age.tolist() == [3, 2, 1, 0]


def test_networkx_graph_has_names_and_layers():
    entities, relations = ["Ann", "Bo", "Cy"], ["calls", "meets"]
    twd = TWDGraph(0, 5, num_layers=1, unit=1)(graph_of([(0, 0, 1, 3), (2, 1, 0, 4), (0, 0, 2, 5)], 3))
    graph = TWDGraph.to_networkx(twd, entities, relations)
    edges = {
        (graph.nodes[target]["entity"], *labels.values()) for _, target, labels in graph.edges(data=True)
    }
    assert edges == {("Bo", "calls", False, 3, 2), ("Cy", "meets", True, 4, 1), ("Ann", None, False, 5, 0)}
    assert dict(graph.nodes(data="layer")) == {0: 0, 1: 1, 2: 1, 3: 1}


@pytest.mark.parametrize("arguments", [(6, 1), (-1, 1), ([0, 1, 2], [1, 2]), (0, 1, 0)])
def test_bad_queries_are_refused(arguments):
    with pytest.raises(InputError):
        TWDGraph(*arguments)(graph_of([(0, 0, 1, 0)]))


@pytest.mark.parametrize("most", [1, 300, 10**9])
def test_counts_equal_the_edges_listed(most):
    expansion, windows = Expansion(History.of(generate())), (None, 3, 2)
    subject, time = torch.randint(30, (12,)), torch.randint(22, (12,))
    hops = expansion.hops(subject, time, windows)
    listed = torch.cat([hop.query[hop.edge_index[1]] for hop in hops]).bincount()
    assert torch.equal(expansion.count(subject, time, windows, most), listed)
