"""A weighted sum of several models' logits."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tgkg.data.history import History
from tgkg.models.base import Evidence, Model
from tgkg.models.registry import rebuild
from tgkg.models.settings import Settings


class Average(Model):
    """The weighted geometric mean of its members' probabilities. :func:`tgkg.average` makes one.

    Args:
        settings: Unused.
        num_entities: The number of entities.
        num_relations: The number of relations, with inverses.
        members: The :func:`~tgkg.models.registry.blueprint` of each member.
        weights: The weight of each member's logits.
    """

    def __init__(
        self,
        settings: Settings,
        num_entities: int,
        num_relations: int,
        members: Sequence[Mapping[str, Any]],
        weights: Sequence[float],
    ) -> None:
        super().__init__(settings, num_entities, num_relations, members=members, weights=weights)
        models = [rebuild(member) for member in members]
        self.members = torch.nn.ModuleList(models)
        weighted = [(weight, model) for weight, model in zip(weights, models, strict=True) if weight]
        self._used = sorted(weighted, key=lambda pair: -pair[0])  # the heaviest first
        self.inductive = all(model.inductive for _, model in self._used)

    def score(self, subject: Tensor, relation: Tensor, time: Tensor, history: History) -> Tensor:
        total = torch.zeros(len(subject), history.num_entities, device=history.device)
        for weight, model in self._used:
            total.add_(model.score(subject, relation, time, history), alpha=weight)
        return total

    def explain(
        self, subject: int, relation: int, time: int, answers: Tensor, history: History, top: int
    ) -> list[list[Evidence]]:
        """The reasons of the heaviest member that gives any."""
        explainers = (model for _, model in self._used if model.explains())
        return next(explainers, self._used[0][1]).explain(subject, relation, time, answers, history, top)
