"""Validates, calibrates and tests models on one data set."""

import time
from collections.abc import Sequence
from functools import cached_property

import torch

from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import VALID
from tgkg.data.history import History
from tgkg.devices import profile
from tgkg.evaluation.calibration import Calibration, fit_calibration, fit_weights
from tgkg.evaluation.evaluator import Evaluator, Score
from tgkg.evaluation.protocol import Protocol
from tgkg.evaluation.ranking import Ranking
from tgkg.models.base import Model
from tgkg.models.leaning import WEIGHTS, Leaning
from tgkg.models.recurrence import SCALES, Recurrence, counts_by_scale
from tgkg.models.registry import is_registered
from tgkg.models.weights import checksum, trainable, weights_of
from tgkg.training import processes
from tgkg.training.kept_scores import KeptScores
from tgkg.training.memory import MANY_FACTS

_CALIBRATION_CELLS = 2**25  # past this many scores, calibration samples its queries
_KEPT_CELLS = 2**27
_FEWEST_QUERIES = 128


class Assessor:
    """Gives a model the history that each split allows, and ranks its scores.

    Attributes:
        most_queries: If set, the most validation queries on which a choice rests.
    """

    def __init__(self, data: TemporalDataset, device: torch.device) -> None:
        self.data = data
        self.device = device
        self._histories: dict[tuple[str, ...], History] = {}
        self._kept: dict[tuple[str, int], KeptScores] = {}
        self.most_queries: int | None = None

    def history(self, *splits: str) -> History:
        """The history of the named splits, built once. No other fact can be reached from it."""
        if len(self.data.split) > MANY_FACTS:  # only the history in use keeps its indexes
            for other in self._histories.keys() - {splits}:
                self._histories[other].forget_indexes()
        if splits not in self._histories:
            self._histories[splits] = History.of(self.data, *splits, device=self.device).detached()
        return self._histories[splits]

    def rank(self, score: Score, evaluator: Evaluator, calibration: Calibration | None = None) -> Ranking:
        """Ranks a model's scores, given the history that the evaluator allows."""
        return evaluator.rank(score, calibration, self.history(*evaluator.readable))

    def _sample(self, cells: int, fewest: int) -> Evaluator:
        """Validation's queries, or as many as have ``cells`` scores or as :attr:`most_queries` allows."""
        most = max(min(cells // self.data.num_entities, self.most_queries or cells), fewest)
        return Evaluator(self.data, "valid", Protocol(filter_test=False), self.device, most)

    @cached_property
    def _validation(self) -> Evaluator:
        return self._sample(profile(self.device).validated_cells, _FEWEST_QUERIES)

    def on_validation(self, model: Model) -> Score:
        """The model's ``score`` for validation's queries. If they fit, equal weights score them once."""
        queries = 2 * int((self.data.split == VALID).sum())
        is_whole = queries * self.data.num_entities <= _KEPT_CELLS and queries == len(
            self._validation.queries
        )
        is_plain = is_registered(type(model)) and trainable(model) and processes.count() == 1
        if not (is_whole and is_plain and self.data.task == "forecast"):
            return model.eval().score
        if isinstance(model, Leaning):
            return model.leaned(self._kept_scores(model.eval(), model.own_score))
        return self._kept_scores(model.eval(), model.score)

    def _kept_scores(self, model: Model, score: Score) -> KeptScores:
        plan = (type(model), model.settings, model.sizes | {"leaning": None})
        state = (repr(plan), checksum(*weights_of(model).values()))
        if state not in self._kept:
            self._kept.clear()
            history = self.history(*self._validation.readable)
            self._kept[state] = KeptScores(score, self._validation.queries, history)
        return self._kept[state]

    def forget(self) -> None:
        """Frees the histories, and the scores that were kept."""
        self._kept.clear()
        while self._histories:
            self._histories.popitem()[1].forget_indexes()  # they point back to it

    def validate(self, model: Model) -> float:
        """The validation MRR that choices rest on. No test fact enters it, not even through the filter."""
        return self.rank(self.on_validation(model), self._validation).metrics()["mrr"]

    def seconds_to_rank(self, model: Model, queries: int) -> float:
        """The time that a sample of validation's queries takes, by the first process's clock."""
        sample = Evaluator(self.data, "valid", Protocol(filter_test=False), self.device, queries)
        started = time.perf_counter()
        self.rank(model.eval().score, sample)
        return processes.from_first(lambda: time.perf_counter() - started)

    def weigh(self, models: Sequence[Model]) -> list[float]:
        """The weights of the models' logits under which the validation answers are most likely."""
        sample = self._sample(_CALIBRATION_CELLS, _FEWEST_QUERIES)
        history = self.history(*sample.readable)
        return processes.from_first(
            lambda: fit_weights(
                [sample.scores(model.eval().score, history) for model in models], sample.answers
            )
        )

    def calibrate(self, model: Model) -> Calibration:
        """The calibration under which the validation answers are most likely."""
        sample = self._sample(_CALIBRATION_CELLS, _FEWEST_QUERIES)

        def fit() -> Calibration:
            scores = sample.scores(self.on_validation(model), self.history(*sample.readable))
            relation = torch.tensor(sample.queries.relation, device=self.device)
            return fit_calibration(scores, relation, sample.answers, 2 * self.data.num_relations)

        return processes.from_first(fit)

    @cached_property
    def _best_baseline(self) -> tuple[float, float]:
        """The scale that validation chooses, and its MRR."""
        found = {scale: self.validate(self.baseline(scale)) for scale in SCALES}
        self.history(*self._validation.readable).forget_indexes(counts_by_scale)
        return max(found.items(), key=lambda item: item[1])

    def baseline(self, scale: float | None = None) -> Recurrence:
        """The baseline with a known decay ``scale``, or else with the one that validation chooses."""
        sizes = (self.data.num_entities, 2 * self.data.num_relations)
        return Recurrence.with_scale(scale or self._best_baseline[0], *sizes)

    def lean(self, model: Leaning) -> None:
        """Has the model lean on the baseline by the least weight that makes it no worse on validation."""
        scale, least = self._best_baseline
        for weight in WEIGHTS:
            if self.validate(model) >= least:
                return
            model.lean((weight, scale))
