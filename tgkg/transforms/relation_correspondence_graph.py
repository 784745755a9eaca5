"""The graph of relations that meet at an entity."""

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from tgkg.data.index import matches
from tgkg.transforms.add_inverse_facts import count_relations
from tgkg.transforms.batches import graph_by_graph


def meeting_relations(first: Tensor, second: Tensor, edge_type: Tensor, num_relations: int) -> Tensor:
    """The distinct pairs ``[2, pairs]`` of relations with edges a and b such that ``first[a] == second[b]``.

    These are the non-zero entries of a product of two sparse entity-by-relation incidence matrices.
    """
    left, right = ((entity * num_relations + edge_type).unique() for entity in (first, second))
    a, b = matches(right // num_relations, left // num_relations)
    pairs = ((left % num_relations)[a] * num_relations + (right % num_relations)[b]).unique()
    return torch.stack([pairs // num_relations, pairs % num_relations])


class RelationCorrespondenceGraph(BaseTransform):
    """Turns a snapshot into RPC's undirected graph with one node a relation.

    The result is a new :class:`~torch_geometric.data.Data`, whose ``edge_type`` indexes :attr:`KINDS`:

    - 0, T-T: edges of the two relations leave the same entity.
    - 1, H-H: they enter the same entity.
    - 2, SEQ: one enters the entity that the other leaves.

    All edges of the input count as one snapshot, whatever their times.

    Args:
        num_relations: The number of nodes. By default, the snapshot's ``num_relations``.
        self_loops: Whether a relation can be joined to itself. Then each that occurs has T-T and H-H loops.
    """

    KINDS = ("T-T", "H-H", "SEQ")
    """The names of the edge types."""

    def __init__(self, num_relations: int | None = None, self_loops: bool = False) -> None:
        self.num_relations = num_relations
        self.self_loops = self_loops

    @graph_by_graph
    def forward(self, data: Data) -> Data:
        """The relation graph of the snapshot ``data``."""
        count = count_relations(data, self.num_relations)
        source, target = data.edge_index
        leaving, entering, onward = (
            meeting_relations(*ends, data.edge_type, count)
            for ends in ((source, source), (target, target), (target, source))
        )
        kinds = [leaving, entering, torch.cat([onward, onward.flip(0)], 1).unique(dim=1)]
        if not self.self_loops:
            kinds = [pairs[:, pairs[0] != pairs[1]] for pairs in kinds]
        edge_type = torch.cat([torch.full_like(pairs[0], kind) for kind, pairs in enumerate(kinds)])
        return Data(edge_index=torch.cat(kinds, 1), edge_type=edge_type, num_nodes=count)
