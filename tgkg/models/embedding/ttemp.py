"""T-Temp: a tensor decomposition with time, gated by how well entities' types suit the relation."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from tgkg.data.history import History
from tgkg.errors import InputError
from tgkg.models.embedding.base import EmbeddingModel, EmbeddingSettings, Query, cubed, normal_table
from tgkg.models.settings import Size, Weight
from tgkg.nn.lookup import look_up
from tgkg.nn.type_compatibility import TypeCompatibility


@dataclass
class TTempSettings(EmbeddingSettings):
    """T-Temp's own settings.

    Args:
        width_ratio: The width of a relation vector over that of a time vector. The two add up to ``dim``.
        type_dim: The width of a type vector.
        types: Whether to use the type term.
        static: Whether to add the static relation vector.
    """

    lr: Weight = 0.2
    width_ratio: Weight = 0.25
    type_dim: Size = 20
    types: bool = True
    static: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim < 2:
            raise InputError("The setting dim must be at least 2, to hold a relation and a time.")


def _xavier_table(rows: int, width: int) -> torch.nn.Parameter:
    return normal_table(rows, width, (2 / (rows + width)) ** 0.5)


class TTemp(EmbeddingModel):
    """The score is ⟨h_s, [r | τ] + r_static, t_o⟩ · σ(y_s · x_head) · σ(y_o · x_tail) (He et al., 2023)."""

    settings_class = TTempSettings
    allows_bfloat16 = True

    def __init__(
        self, settings: TTempSettings, num_entities: int, num_relations: int, num_steps: int
    ) -> None:
        super().__init__(settings, num_entities, num_relations, num_steps)
        time_width = min(max(round(settings.dim / (1 + settings.width_ratio)), 1), settings.dim - 1)
        self.entities = _xavier_table(num_entities, settings.dim)
        self.tails = _xavier_table(num_entities, settings.dim)
        self.relations = _xavier_table(num_relations, settings.dim - time_width)
        self.times = _xavier_table(num_steps, time_width)
        if settings.static:
            self.static_relations = _xavier_table(num_relations, settings.dim)
        if settings.types:
            self.head_types = TypeCompatibility(num_entities, num_relations, settings.type_dim)
            self.tail_types = TypeCompatibility(num_entities, num_relations, settings.type_dim)

    @property
    def candidates(self) -> Tensor:
        return self.tails

    def query(self, subject: Tensor, relation: Tensor, step: Tensor) -> Query:
        settings = self.settings
        head = self.entity_rows(self.entities, subject)
        # With index_select here, the compiler of torch 2.11 drops this part of the times' gradient.
        timed = torch.cat([look_up(self.relations, relation), look_up(self.times, step)], dim=1)
        factors = [timed, self.static_relations.index_select(0, relation)] if settings.static else [timed]
        vector = head * sum(factors[1:], timed)  # [queries, dim]

        def penalty() -> Tensor:
            return settings.n3 * torch.stack([cubed(factor) for factor in (head, *factors)]).sum()

        if not settings.types:
            return Query(vector, penalty)
        return Query(
            vector * self.head_types(subject, relation, self._sparse).unsqueeze(1),
            penalty,
            self.tail_types.gate(relation),
        )

    def entity_penalty(self, subject: Tensor, answer: Tensor) -> Tensor:
        """Tails only: the heads are among the query's factors."""
        return self.of_entities(cubed, self.tails, answer).sum()

    def time_vectors(self) -> Sequence[Tensor]:
        return (self.times,)

    def embeddings(self, history: History) -> dict[str, Tensor]:
        return super().embeddings(history) | {"entities": torch.cat([self.entities, self.tails], dim=1)}
