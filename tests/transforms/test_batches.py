import pytest
import torch
from torch_geometric.data import Batch

import tgkg
from tgkg.transforms import AddInverseFacts, RelationCorrespondenceGraph, SpliMe, TimeBins, TWDGraph

TRAIN = tgkg.datasets.generate(60, 10, 3, 10).train


@pytest.mark.parametrize(
    "transform",
    [
        AddInverseFacts(),
        AddInverseFacts(3),
        RelationCorrespondenceGraph(),
        RelationCorrespondenceGraph(3),
        TWDGraph(0, 50),
        TimeBins(10).fit(TRAIN),
        SpliMe("timestamp", bin_size=10).fit(TRAIN),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_a_transform_of_a_batch_is_the_batch_of_the_single_results(transform):
    snapshots = list(TRAIN.snapshots())
    results = transform(Batch.from_data_list(snapshots)).to_data_list()
    for result, snapshot in zip(results, snapshots, strict=True):
        for key, value in transform(snapshot).items():
            assert torch.equal(torch.as_tensor(result[key]).flatten(), torch.as_tensor(value).flatten())
