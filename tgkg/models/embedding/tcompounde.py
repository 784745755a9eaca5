"""TCompoundE: an entity is shifted, then scaled by its relation and time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from tgkg.models.embedding.base import EmbeddingModel, EmbeddingSettings, Query, cubed, normal_table
from tgkg.models.settings import Weight


@dataclass
class TCompoundESettings(EmbeddingSettings):
    """TCompoundE has only the shared settings."""

    n3: Weight = 0.005
    smoothness: Weight = 0.005


class TCompoundE(EmbeddingModel):
    """The query is (e_s + T_r) ⊙ S_rt, with S_rt = (S_r + T_t) ⊙ S_t. Relation tables are multiplied by π."""

    settings_class = TCompoundESettings
    allows_bfloat16 = True

    def __init__(
        self, settings: TCompoundESettings, num_entities: int, num_relations: int, num_steps: int
    ) -> None:
        super().__init__(settings, num_entities, num_relations, num_steps)
        self.entities = normal_table(num_entities, settings.dim)
        self.relations = normal_table(num_relations, settings.dim)
        self.relation_shifts = normal_table(num_relations, settings.dim)
        self.time_shifts = normal_table(num_steps, settings.dim)
        self.time_scales = normal_table(num_steps, settings.dim)

    def compound(self, subject: Tensor, relation: Tensor, step: Tensor, timed_relation: Tensor) -> Query:
        """The query in which S_rt is ``timed_relation`` ⊙ S_t."""
        scale = timed_relation * self.time_scales.index_select(0, step)
        shift = self.relation_shifts.index_select(0, relation) * math.pi
        vector = (self.entity_rows(self.entities, subject) + shift) * scale
        return Query(vector, lambda: self.settings.n3 * cubed(scale, shift).sum())

    def query(self, subject: Tensor, relation: Tensor, step: Tensor) -> Query:
        timed = self.relations.index_select(0, relation) * math.pi + self.time_shifts.index_select(0, step)
        return self.compound(subject, relation, step, timed)

    def time_vectors(self) -> Sequence[Tensor]:
        return self.time_shifts, self.time_scales
