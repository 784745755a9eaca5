"""TComplEx (Lacroix, Obozinski and Usunier, ICLR 2020)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tgkg.models.embedding.base import EmbeddingModel, EmbeddingSettings, Query, cubed, normal_table


def _product(left: Tensor, right: Tensor) -> Tensor:
    (a, b), (c, d) = left.chunk(2, dim=1), right.chunk(2, dim=1)
    return torch.cat([a * c - b * d, a * d + b * c], dim=1)


def _cubed_moduli(rows: Tensor) -> Tensor:
    return cubed(*rows.chunk(2, dim=1))


class TComplEx(EmbeddingModel):
    """The score is Re⟨e_s, r ⊙ τ, conj(e_o)⟩. A row holds ``dim`` real parts, then the imaginary ones."""

    allows_bfloat16 = True

    def __init__(
        self, settings: EmbeddingSettings, num_entities: int, num_relations: int, num_steps: int
    ) -> None:
        super().__init__(settings, num_entities, num_relations, num_steps)
        self.entities = normal_table(num_entities, 2 * settings.dim)
        self.relations = normal_table(num_relations, 2 * settings.dim)
        self.times = normal_table(num_steps, 2 * settings.dim)

    def relation_terms(self, relation: Tensor, step: Tensor) -> list[Tensor]:
        """The terms that add up to each query's relation vector."""
        return [_product(self.relations.index_select(0, relation), self.times.index_select(0, step))]

    def query(self, subject: Tensor, relation: Tensor, step: Tensor) -> Query:
        terms = self.relation_terms(relation, step)
        vector = _product(self.entity_rows(self.entities, subject), sum(terms[1:], terms[0]))
        return Query(vector, lambda: self.settings.n3 * torch.stack(list(map(_cubed_moduli, terms))).sum())

    def entity_penalty(self, subject: Tensor, answer: Tensor) -> Tensor:
        return self.of_entities(_cubed_moduli, self.entities, torch.cat([subject, answer])).sum()

    def time_vectors(self) -> Sequence[Tensor]:
        return self.times.chunk(2, dim=1)
