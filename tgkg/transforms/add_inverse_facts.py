"""Inverse facts."""

import torch
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from tgkg.errors import InputError
from tgkg.transforms.batches import graph_by_graph


def count_relations(data: Data, given: int | None) -> int:
    """``given``, or else the graph's ``num_relations``. A snapshot's own edges may lack some relations."""
    count = getattr(data, "num_relations", None) if given is None else given
    if count is None:
        raise InputError("The graph has no num_relations. Set it, or pass num_relations to the transform.")
    return int(count)


class AddInverseFacts(BaseTransform):
    """Appends (o, r + R, s) for each fact (s, r, o), and doubles ``num_relations``.

    ``time``, ``end_time`` and the other fields named ``edge_*`` are repeated for the new edges.

    Args:
        num_relations: R. By default, the graph's ``num_relations``.
    """

    def __init__(self, num_relations: int | None = None) -> None:
        self.num_relations = num_relations

    @graph_by_graph
    def forward(self, data: Data) -> Data:
        """The graph with its inverse facts."""
        count = count_relations(data, self.num_relations)
        inverse = {"edge_index": data.edge_index.flip(0), "edge_type": data.edge_type + count}
        for key, value in data.to_dict().items():
            if key.startswith("edge_") or key in ("time", "end_time"):
                data[key] = torch.cat([value, inverse.get(key, value)], int(key == "edge_index"))
        data.num_relations = 2 * count
        return data
