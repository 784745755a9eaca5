import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data

from tgkg.datasets import generate
from tgkg.errors import InputError
from tgkg.transforms import AddInverseFacts, RelationCorrespondenceGraph

facts = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3), st.integers(0, 4)), max_size=10)


def snapshot(triples):
    columns = torch.tensor(triples, dtype=torch.long).view(-1, 3).T
    return Data(edge_index=columns[[0, 2]], edge_type=columns[1], num_nodes=5, num_relations=4)


def edges(graph):
    return sorted(zip(*graph.edge_index.tolist(), graph.edge_type.tolist(), strict=True))


@given(facts, st.booleans())
def test_relation_graph_equals_a_search_of_all_pairs(triples, self_loops):
    expected = set()
    for (s, r, o), (s2, r2, o2) in itertools.product(triples, repeat=2):
        meets = (s == s2, o == o2, o == s2 or s == o2)
        expected |= {(r, r2, kind) for kind in range(3) if meets[kind] and (self_loops or r != r2)}
    graph = RelationCorrespondenceGraph(self_loops=self_loops)(snapshot(triples))
    assert edges(graph) == sorted(expected)
    assert graph.num_nodes == 4


@given(facts)
def test_with_inverses_the_first_kind_holds_all_three(triples):
    transform, data = RelationCorrespondenceGraph(self_loops=True), snapshot(triples)
    leaving = [(a, b) for a, b, kind in edges(transform(AddInverseFacts()(data))) if kind == 0]
    kinds = {(a % 4, b % 4, a // 4 if a // 4 == b // 4 else 2) for a, b in leaving}
    assert sorted(kinds) == edges(transform(data))


def test_relation_graphs_batch_by_their_relations():
    graph = RelationCorrespondenceGraph()(snapshot([(0, 1, 2), (0, 3, 4)]))
    assert edges(Batch.from_data_list([graph, graph])) == [(1, 3, 0), (3, 1, 0), (5, 7, 0), (7, 5, 0)]


def test_inverse_facts_repeat_the_edge_fields_and_leave_the_input_alone():
    graph = generate(task="complete", intervals=True).train
    graph.edge_attr, count = torch.randn(graph.num_edges, 2), graph.num_edges
    both = AddInverseFacts()(graph)
    assert (graph.num_edges, graph.num_relations, both.num_relations) == (count, 3, 6)
    assert both.edge_index.equal(torch.cat([graph.edge_index, graph.edge_index.flip(0)], 1))
    assert both.edge_type.equal(torch.cat([graph.edge_type, graph.edge_type + 3]))
    for key in ("time", "end_time", "edge_attr"):
        assert both[key].equal(torch.cat([graph[key]] * 2))


def test_the_number_of_relations_is_never_guessed():
    data = Data(edge_index=torch.tensor([[0], [1]]), edge_type=torch.tensor([1]), num_nodes=2)
    assert AddInverseFacts(5)(data).edge_type.tolist() == [1, 6]
    with pytest.raises(InputError, match="num_relations"):
        AddInverseFacts()(data)
