"""Our layers beside PyG's relational ones: forward and backward on snapshots with their inverse facts.

The models differ: PyG's layers hold a matrix for each relation, and ours a vector.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import median

import torch
from common import Row, report, seconds
from torch_geometric.nn import FastRGCNConv, RGATConv, RGCNConv

import tgkg
from tgkg import devices
from tgkg.nn import DecayAttentionConv, SnapshotRGCNConv
from tgkg.transforms import AddInverseFacts


def _pass(layer: torch.nn.Module, x: torch.Tensor, slope: torch.Tensor, graph: tgkg.TemporalGraph) -> None:
    layer.zero_grad()
    x.grad = None
    ages = [graph.edge_type % 9 + 1.0] if isinstance(layer, DecayAttentionConv) else []
    layer(x, graph.edge_index, graph.edge_type, *ages).backward(slope)


def measure(data: str, device: torch.device, width: int = 200, snapshots: int = 20) -> list[Row]:
    """Each layer's median milliseconds a snapshot in float32, and that over ``SnapshotRGCNConv``'s.

    The layers take turns on each snapshot. ``RGCNConv`` loops over all relations and takes seconds, so it
    gets only the last.
    """
    dataset = tgkg.load_dataset(data)
    graphs = list(dataset.train.snapshots())
    graphs = [AddInverseFacts()(graph).to(device) for graph in graphs[:: len(graphs) // snapshots]]
    x, slope = (torch.randn(dataset.num_entities, width, device=device) for _ in range(2))
    kinds = (SnapshotRGCNConv, DecayAttentionConv, FastRGCNConv, RGATConv, RGCNConv)
    times = {kind(width, width, 2 * dataset.num_relations).to(device): [] for kind in kinds}
    for graph in graphs:
        for layer, taken in times.items():
            if type(layer) is not RGCNConv or graph is graphs[-1]:
                taken.append(seconds(partial(_pass, layer, x.requires_grad_(), slope, graph), device))
    rows = [
        {"layer": type(layer).__name__, "data": data, "ms": 1000 * median(taken)}
        for layer, taken in times.items()
    ]
    return [row | {"x ours": row["ms"] / rows[0]["ms"]} for row in rows]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="ICEWS14s")
    parser.add_argument("--device")
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    device = devices.choose_device(args.device)
    report({"layers": measure(args.data, device)}, device, args.json)
