import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, InMemoryDataset

from tgkg.data import Facts, TemporalGraph
from tgkg.datasets import generate


@pytest.mark.parametrize("nodes", [3, 5])  # with as many nodes as edges, PyG takes time for a node attribute
def test_slicing_by_time_cuts_the_edges(nodes):
    graph = TemporalGraph.from_facts(Facts(*np.array([[0, 1, 2], [2, 0, 1], [1, 2, 0], [9, 3, 5]])), nodes, 3)
    assert graph.up_to(5).edge_index.tolist() == [[1, 2], [2, 0]]
    assert graph.snapshot(5, 9).edge_type.tolist() == [2, 1]
    assert graph.sort_by_time().edge_index[0].tolist() == [1, 2, 0]
    empty = graph.up_to(0)
    assert (empty.up_to(9).num_edges, empty.num_nodes, list(empty.snapshots())) == (0, nodes, [])
    assert graph.time.tolist() == [9, 3, 5]


def test_snapshots_cover_the_facts_and_batch_as_pyg_graphs():
    data = generate()
    snapshots = list(data.train.snapshots())
    assert [snapshot.time.unique().item() for snapshot in snapshots] == list(range(16))
    batch = Batch.from_data_list(snapshots)
    assert torch.equal(batch.edge_type, data.train.edge_type)
    assert torch.equal(batch.edge_index, data.train.edge_index + data.num_entities * data.train.time)


@pytest.mark.filterwarnings("error::UserWarning")  # PyG warns when it falls back to full unpickling
def test_a_graph_loads_without_running_code(tmp_path):
    graph, dataset = generate(task="complete", intervals=True).test, InMemoryDataset()
    InMemoryDataset.save([graph], str(tmp_path / "graph.pt"))
    dataset.load(str(tmp_path / "graph.pt"))
    assert isinstance(dataset[0], TemporalGraph)
    assert torch.equal(dataset[0].end_time, graph.end_time)
