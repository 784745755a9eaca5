"""Our layers beside PyG's relational ones: forward and backward on snapshots with their inverse facts.

The models differ: PyG's layers hold a matrix for each relation, and ours a vector.
"""

import argparse
from functools import partial
from pathlib import Path

import torch
from common import Row, report, seconds
from torch_geometric.nn import FastRGCNConv, RGATConv, RGCNConv

import tgkg
from tgkg.nn import DecayAttentionConv, SnapshotRGCNConv
from tgkg.training import hardware
from tgkg.transforms import AddInverseFacts


def _pass(layer: torch.nn.Module, x: torch.Tensor, graphs: list[tgkg.TemporalGraph]) -> None:
    for graph in graphs:
        layer.zero_grad()
        x.grad = None
        ages = [graph.edge_type % 9 + 1.0] if isinstance(layer, DecayAttentionConv) else []
        layer(x, graph.edge_index, graph.edge_type, *ages).sum().backward()


def measure(data: str, device: torch.device, width: int = 200, snapshots: int = 3) -> list[Row]:
    """Milliseconds a snapshot for each layer, and how many times slower than ``SnapshotRGCNConv`` it is."""
    dataset = tgkg.load_dataset(data)
    graphs = list(dataset.train.snapshots())
    graphs = [
        AddInverseFacts()(graph).to(device) for graph in graphs[:: len(graphs) // snapshots][:snapshots]
    ]
    x, rows = torch.randn(dataset.num_entities, width, device=device, requires_grad=True), []
    for kind in (SnapshotRGCNConv, DecayAttentionConv, FastRGCNConv, RGATConv, RGCNConv):
        layer = kind(width, width, 2 * dataset.num_relations).to(device)
        repeats = 2 if kind is RGCNConv else 9  # it loops over all relations, and takes seconds
        taken = seconds(partial(_pass, layer, x, graphs), device, repeats) / len(graphs)
        rows.append({"layer": kind.__name__, "data": data, "ms": 1000 * taken})
    return [row | {"x ours": row["ms"] / rows[0]["ms"]} for row in rows]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="ICEWS14s")
    parser.add_argument("--device")
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    device = hardware.choose_device(args.device)
    report({"layers": measure(args.data, device)}, device, args.json)
