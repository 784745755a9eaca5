"""TNTComplEx (Lacroix, Obozinski and Usunier, ICLR 2020)."""

from torch import Tensor

from tgkg.models.embedding.base import EmbeddingSettings, normal_table
from tgkg.models.embedding.tcomplex import TComplEx


class TNTComplEx(TComplEx):
    """TComplEx with a static relation vector added to r ⊙ τ."""

    def __init__(
        self, settings: EmbeddingSettings, num_entities: int, num_relations: int, num_steps: int
    ) -> None:
        super().__init__(settings, num_entities, num_relations, num_steps)
        self.static_relations = normal_table(num_relations, 2 * settings.dim)

    def relation_terms(self, relation: Tensor, step: Tensor) -> list[Tensor]:
        return [*super().relation_terms(relation, step), self.static_relations.index_select(0, relation)]

    def entity_penalty(self, subject: Tensor, answer: Tensor) -> Tensor:
        """An entity is a factor of both terms, so it counts twice."""
        return 2 * super().entity_penalty(subject, answer)
