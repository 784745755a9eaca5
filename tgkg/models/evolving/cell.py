"""One step of the encoder: the states after a snapshot, from those before it."""

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.utils import scatter

from tgkg.models.evolving.settings import EvolvingSettings
from tgkg.models.evolving.windows import SPARES, Snapshot
from tgkg.nn import BitDropout, RelationCorrespondenceConv, SnapshotRGCNConv
from tgkg.nn.gru import gru_gates
from tgkg.nn.products import Linear

SLOPE = 0.23  # the mean slope of the randomised leaky ReLU


class GRUUpdate(torch.nn.Module):
    """A GRU cell, then L2 normalisation."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.from_input = Linear(dim, 3 * dim)
        self.from_state = Linear(dim, 3 * dim)

    def forward(self, x: Tensor, state: Tensor) -> Tensor:
        """The next state."""
        candidate, keep = gru_gates(
            self.from_input(x).to(state.dtype), self.from_state(state).to(state.dtype)
        )
        return functional.normalize(torch.lerp(candidate, state, keep))


class GateUpdate(torch.nn.Module):
    """RE-GCN's time gate, then L2 normalisation."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.gate = Linear(dim, dim)
        torch.nn.init.xavier_uniform_(self.gate.weight, gain=2**0.5)
        torch.nn.init.zeros_(self.gate.bias)

    def forward(self, x: Tensor, state: Tensor) -> Tensor:
        """The next state."""
        return functional.normalize(torch.lerp(state, x, self.gate(state).to(state.dtype).sigmoid()))


def _blend(update: torch.nn.Module, x: Tensor, extra: Tensor | None, state: Tensor) -> Tensor:
    x = functional.normalize(x)
    return update(x if extra is None else x + extra, state)


class Cell(torch.nn.Module):
    """Updates the relations from a snapshot, and then the entities.

    Args:
        settings: The model's settings.
        num_relations: The number of relations, with inverses.
        entity_update: The class that blends an entity's input with its state.
        convolve: Whether messages weigh the subject against the relation.
    """

    def __init__(
        self,
        settings: EvolvingSettings,
        num_relations: int,
        entity_update: type[torch.nn.Module],
        convolve: bool,
    ) -> None:
        super().__init__()
        dim = settings.dim
        edge_types = num_relations + SPARES
        self.relation_input = Linear(2 * dim, dim)
        self.rcu = RelationCorrespondenceConv(dim, dim, 1, False, SLOPE) if settings.rcu else None
        self.relation_update = GRUUpdate(dim)
        self.entity_update = entity_update(dim)
        self.convs = torch.nn.ModuleList(
            SnapshotRGCNConv(
                dim, dim, edge_types, settings.num_bases, convolve, embed_relations=False, bias=False
            )
            for _ in range(settings.layers)
        )
        self.dropout = BitDropout(settings.dropout)
        self.blend = _blend

    def forward(
        self,
        entities: Tensor,
        relations: Tensor,
        initial_relations: Tensor,
        snapshot: Snapshot,
        entity_extra: Tensor | None = None,
        relation_extra: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The next entity and relation states. The extras are added to the inputs of the two updates."""
        edge_index, edge_type, relation_graph = snapshot
        subjects = entities.index_select(0, edge_index[0])  # [edges, dim]
        touched = scatter(subjects, edge_type, 0, len(relations), "mean")  # [relations, dim]
        x = self.relation_input(torch.cat([initial_relations, touched], 1)).to(relations.dtype)
        if self.rcu is not None:
            x = x + self.rcu(relations, relation_graph)
        relations = self.relation_update(x if relation_extra is None else x + relation_extra, relations)

        x = entities  # [entities, dim]
        for conv in self.convs:
            x = self.dropout(functional.leaky_relu_(conv(x, edge_index, edge_type, relations), SLOPE))
        return self.blend(self.entity_update, x, entity_extra, entities), relations
