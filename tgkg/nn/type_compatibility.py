"""T-Temp's term for how well an entity's type suits a relation."""

import torch
import torch.nn.functional as F
from torch import Tensor


class TypeCompatibility(torch.nn.Module):
    r"""How well entities fit one end of a relation: :math:`\sigma(\mathbf{y}_e \cdot \mathbf{x}_r)`.

    T-Temp (He et al., 2023) multiplies a fact's score by one such term for heads and one for tails.

    Args:
        num_entities: The number of entities.
        num_relations: The number of relations.
        channels: The width of a type vector.
    """

    def __init__(self, num_entities: int, num_relations: int, channels: int) -> None:
        super().__init__()
        self.entity_types = torch.nn.Parameter(torch.empty(num_entities, channels))
        self.relation_types = torch.nn.Parameter(torch.empty(num_relations, channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws all weights anew."""
        torch.nn.init.xavier_normal_(self.entity_types)
        torch.nn.init.xavier_normal_(self.relation_types)

    def forward(self, entity: Tensor, relation: Tensor, sparse: bool = False) -> Tensor:
        """The fit, from 0 to 1, of each entity to its relation. The entities' gradient may be ``sparse``."""
        types = F.embedding(entity, self.entity_types, sparse=sparse)
        return (types * F.embedding(relation, self.relation_types)).sum(-1).sigmoid()

    def gate(self, relation: Tensor) -> tuple[Tensor, Tensor]:
        """The fit of all entities to each relation, as a gate for :func:`~tgkg.nn.all_entity_loss`."""
        return self.relation_types.index_select(0, relation), self.entity_types

    def extra_repr(self) -> str:
        entities, channels = self.entity_types.shape
        return f"{entities}, {len(self.relation_types)}, channels={channels}"
