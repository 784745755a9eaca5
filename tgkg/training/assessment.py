"""Validates, calibrates and tests models on one data set."""

from collections.abc import Sequence
from functools import cached_property, partial

import torch

from tgkg.data.dataset import TemporalDataset
from tgkg.data.history import History
from tgkg.devices import profile
from tgkg.evaluation.calibration import fit_weights
from tgkg.evaluation.evaluator import Evaluator, Score
from tgkg.evaluation.protocol import Protocol
from tgkg.evaluation.ranking import Ranking
from tgkg.models.base import Model
from tgkg.models.recurrence import Recurrence, RecurrenceSettings
from tgkg.training import processes

_CALIBRATION_CELLS = 2**25  # past this many scores, calibration samples its queries
_FEWEST_CALIBRATION_QUERIES = 128


class Assessor:
    """Gives a model the history that each split allows, and ranks its scores."""

    def __init__(self, data: TemporalDataset, device: torch.device) -> None:
        self.data = data
        self.device = device
        self._histories: dict[tuple[str, ...], History] = {}

    def history(self, *splits: str) -> History:
        """The history of the named splits, built once. No other fact can be reached from it."""
        if splits not in self._histories:
            self._histories[splits] = History.of(self.data, *splits, device=self.device).detached()
        return self._histories[splits]

    def rank(self, score: Score, evaluator: Evaluator, temperature: float | None = None) -> Ranking:
        """Ranks a model's scores, given the history that the evaluator allows."""
        return evaluator.rank(score, temperature, self.history(*evaluator.readable))

    @cached_property
    def _validation(self) -> Evaluator:
        most = profile(self.device).validated_cells // self.data.num_entities
        return Evaluator(self.data, "valid", Protocol(filter_test=False), self.device, most)

    def validate(self, model: Model) -> float:
        """The validation MRR that choices rest on. No test fact enters it, not even through the filter."""
        return self.rank(model.eval().score, self._validation).metrics()["mrr"]

    def weigh(self, models: Sequence[Model]) -> list[float]:
        """The weights of the models' logits under which the validation answers are most likely."""
        most = max(_CALIBRATION_CELLS // self.data.num_entities, _FEWEST_CALIBRATION_QUERIES)
        sample = Evaluator(self.data, "valid", device=self.device, most_queries=most)
        history = self.history(*sample.readable)
        return processes.from_first(
            lambda: fit_weights(
                [sample.scores(model.eval().score, history) for model in models], sample.answers
            )
        )

    def baseline(self, scale: float | None = None) -> Recurrence:
        """The baseline with a known decay ``scale``, or else with the one that validation chooses."""
        model = Recurrence(RecurrenceSettings(), self.data.num_entities, 2 * self.data.num_relations)
        if scale is None:
            model.select(partial(self.validate, model))
        else:
            model.scale.fill_(scale)
        return model
