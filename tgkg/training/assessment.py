"""Validates, calibrates and tests models on one data set."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, TypedDict

import torch

from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS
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


class Conclusion(TypedDict):
    """What a run records of a finished model."""

    temperature: float
    baseline_scale: float
    metrics: dict[str, Any]


class Assessor:
    """Gives a model the history that each split allows, and ranks its scores."""

    def __init__(self, data: TemporalDataset, device: torch.device) -> None:
        self.data = data
        self.device = device
        self._histories: dict[tuple[str, ...], History] = {}

    def history(self, *splits: str) -> History:
        """The history of the named splits, built once. No other fact can be reached from it."""
        if splits not in self._histories:
            history = History.of(self.data, *splits, device=self.device)
            history.data = None
            self._histories[splits] = history
        return self._histories[splits]

    def scorer(self, model: Model, split: str, multi_step: bool = False) -> Score:
        """The model's scores for queries of ``split``. Later splits are never in its history."""
        readable: tuple[str, ...] = ("train",)
        if self.data.task == "forecast":
            earlier = SPLITS[: SPLITS.index(split)]
            readable = earlier if multi_step else (*earlier, split)
        return partial(model.eval().score, history=self.history(*readable))

    @cached_property
    def _validation(self) -> Evaluator:
        most = profile(self.device).validated_cells // self.data.num_entities
        return Evaluator(self.data, "valid", Protocol(filter_test=False), self.device, most)

    def validate(self, model: Model) -> float:
        """The validation MRR that choices rest on. No test fact enters it, not even through the filter."""
        return self._validation.rank(self.scorer(model, "valid")).metrics()["mrr"]

    def weigh(self, models: Sequence[Model]) -> list[float]:
        """The weights of the models' logits under which the validation answers are most likely."""
        most = max(_CALIBRATION_CELLS // self.data.num_entities, _FEWEST_CALIBRATION_QUERIES)
        sample = Evaluator(self.data, "valid", device=self.device, most_queries=most)
        return processes.from_first(
            lambda: fit_weights(
                [sample.scores(self.scorer(model, "valid")) for model in models], sample.answers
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

    def rankings(
        self, model: Model, temperature: float, baseline: Model, protocol: Protocol
    ) -> dict[str, Ranking]:
        """Each query's rank: the model's on ``valid`` and ``test``, and the ``baseline``'s on test."""
        rankings = {}
        for split in ("valid", "test"):
            evaluator = Evaluator(self.data, split, protocol, self.device)
            rankings[split] = evaluator.rank(self.scorer(model, split, protocol.multi_step), temperature)
        return rankings | {"baseline": evaluator.rank(self.scorer(baseline, "test", protocol.multi_step))}

    def metrics(
        self, model: Model, temperature: float, baseline: Model, protocol: Protocol
    ) -> dict[str, Any]:
        """The protocol's name, and a report of each of the :meth:`rankings`."""
        rankings = self.rankings(model, temperature, baseline, protocol)
        return {"protocol": protocol.name(self.data)} | {name: one.report() for name, one in rankings.items()}

    def conclude(self, model: Model) -> Conclusion:
        """Calibrates a finished model, and tests it beside the baseline."""
        temperature = 1 / self.weigh([model])[0]
        baseline = self.baseline()
        return {
            "temperature": temperature,
            "baseline_scale": float(baseline.scale),
            "metrics": self.metrics(model, temperature, baseline, Protocol()),
        }
