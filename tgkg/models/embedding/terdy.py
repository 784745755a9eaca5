"""TeRDy: a relation's slow part meets smoothed time, and its fast part the gradient of time."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.data.history import History
from tgkg.models.embedding.base import TINY, Query, of_rows
from tgkg.models.embedding.tcompounde import TCompoundE, TCompoundESettings
from tgkg.models.settings import Share, Weight
from tgkg.nn.frequency_split import FrequencySplit
from tgkg.nn.shares import total


@dataclass
class TeRDySettings(TCompoundESettings):
    """TeRDy's own settings.

    Args:
        alpha: The sharpness of the frequency split.
        frequency: The weight of the penalty that keeps the low and high parts apart.
        weighting: Each relation's long-term weight w is ``fixed``, ``learned``, or the share of its training
            facts whose triple occurs only once (``repetition``).
        long_weight: The fixed w, and the start of a learned one. 0 drops the long part and 1 the short part.
        time_smoothing: Whether the long part takes the mean of the time vector, or the vector itself.
        time_gradient: Whether the short part takes its first difference, or the vector itself.
    """

    alpha: Weight = 10.0
    frequency: Weight = 0.0005
    weighting: Literal["fixed", "learned", "repetition"] = "fixed"
    long_weight: Share = 0.5
    time_smoothing: bool = True
    time_gradient: bool = True


def _first_difference(rows: Tensor) -> Tensor:
    return F.pad(rows.diff(dim=1), (1, 0))


class TeRDy(TCompoundE):
    """TCompoundE with S_rt = (w · (low + mean(T_t)) + (1 − w) · (high + diff(T_t))) ⊙ S_t (ACL 2025)."""

    settings_class = TeRDySettings

    def __init__(
        self, settings: TeRDySettings, num_entities: int, num_relations: int, num_steps: int
    ) -> None:
        super().__init__(settings, num_entities, num_relations, num_steps)
        self.split = FrequencySplit(settings.alpha)
        weights = torch.full((num_relations, 1), settings.long_weight)
        self.long_weights = torch.nn.Parameter(weights, requires_grad=settings.weighting == "learned")

    @classmethod
    def build(cls, settings: Any, history: History) -> Self:
        model = super().build(settings, history)
        if settings.weighting == "repetition":
            triple = (history.subject * history.num_entities + history.object) * history.num_relations
            triples, counts = (triple + history.relation).unique(return_counts=True)
            single, every = (
                torch.bincount(relation, minlength=history.num_relations)
                for relation in (triples[counts == 1] % history.num_relations, history.relation)
            )
            model.long_weights.copy_(((single + 1) / (every + 2)).unsqueeze(1))
        return model

    def query(self, subject: Tensor, relation: Tensor, step: Tensor) -> Query:
        settings = self.settings
        # Split the table if it is smaller than the batch, and else the batch's rows.
        rows = torch.arange(self.num_relations, device=relation.device)
        position = relation
        if len(relation) < self.num_relations:
            rows = relation
            position = torch.arange(len(relation), device=relation.device)
        low, high = self.split(self.relations.index_select(0, rows) * math.pi)  # each [rows, dim]
        weights = self.long_weights.clamp(0, 1).index_select(0, rows)  # [rows, 1]
        if settings.weighting == "fixed":
            in_time = of_rows(
                lambda times: self._mixed_time(times, settings.long_weight), self.time_shifts, step
            )
        else:
            in_time = self._mixed_time(
                self.time_shifts.index_select(0, step), weights.index_select(0, position)
            )
        timed = torch.lerp(high, low, weights).index_select(0, position) + in_time  # [queries, dim]
        query = self.compound(subject, relation, step, timed)

        def spectrum_norm(part: Tensor) -> Tensor:  # of the batch's rows, by Parseval's theorem
            return (settings.dim * total(part.square().sum(1).index_select(0, position).sum()) + TINY).sqrt()

        def penalty() -> Tensor:
            apart = spectrum_norm(high) - spectrum_norm(low - high)
            rows_here = apart.new_full((), len(relation))
            share = rows_here / total(rows_here)  # the term is over the square of the whole batch's size
            return query.penalty() + settings.frequency * apart / len(relation) * share**2

        return Query(query.vector, penalty)

    def _mixed_time(self, times: Tensor, weight: Tensor | float) -> Tensor:
        long = times.mean(1, keepdim=True) if self.settings.time_smoothing else times
        short = _first_difference(times) if self.settings.time_gradient else times
        return weight * long + (1 - weight) * short
