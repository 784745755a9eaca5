"""A run's chances: fitted once, kept in its folder, and joined to whatever it knows."""

import logging
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from tgkg import devices
from tgkg.chances import asking
from tgkg.chances.fitting import Fitted
from tgkg.chances.forecaster import Forecaster, fit_for
from tgkg.chances.ticks import Ticks
from tgkg.errors import InputError
from tgkg.evaluation.calibration import Calibration
from tgkg.models.base import Model
from tgkg.prediction.predictor import Predictor
from tgkg.store.knowledge import CHANCES, CHECKED
from tgkg.store.parts import pack_tensors, unpack_tensors
from tgkg.training import making, memory
from tgkg.training.assessment import Assessor
from tgkg.training.budget import Budget

if TYPE_CHECKING:
    from tgkg.run.run import Run

logger = logging.getLogger(__name__)


def _recycling(run: "Run") -> AbstractContextManager[None]:
    """On a large graph, the gaps between the indexes would hold some GiB of pages."""
    return memory.recycling_memory() if len(run.data.split) <= memory.MANY_FACTS else nullcontext()


class Foresight:
    """The chances of one state of a run. An update makes a new one."""

    def __init__(self, run: "Run") -> None:
        if run.data.task != "forecast":
            raise InputError("This run completes facts. For chances, train with --task forecast.")
        self.run = run
        self.predictor = run.predictor
        self.ticks = Ticks.of(run.data)
        self.is_refitted = bool(run.record.get("refit_log"))

    @property
    def uses_baseline_shares(self) -> bool:
        """Whether no model is left that validation is new to, as in a refitted run of format 1."""
        return self.is_refitted and CHECKED not in self.run.extras

    def _predictor(self, model: Model, data: Any) -> Predictor:
        run = self.run
        calibration = Calibration() if self.uses_baseline_shares else Calibration.of(run.record)
        learned = partial(run.data.part, "train")
        return Predictor(model, data, learned, run.data.unit, calibration, run.device)

    @cached_property
    def checked_model(self) -> Model:
        """The model that trained on the training split alone."""
        run = self.run
        if self.uses_baseline_shares:
            return Assessor(run.data, run.device).baseline(run.record["baseline_scale"])
        if not self.is_refitted:
            return run.model
        weights = unpack_tensors(run.extras[CHECKED])
        history = partial(Assessor(run.data, run.device).history, "train")
        return making.restored(run.record["checked_model"], weights, type(run.model), history).to(run.device)

    def checked_predictor(self) -> Predictor:
        """That model with the facts of training, which no update has changed."""
        return self._predictor(self.checked_model, self.run.data)

    def fit(self) -> Fitted:
        """Fits anew, and keeps nothing."""
        with devices.seeded(0, self.run.device), memory.explaining_memory_errors(), _recycling(self.run):
            predictor = self.checked_predictor()
            fitted = fit_for(predictor, self.ticks)
            predictor.history.forget_indexes()
            return fitted

    @cached_property
    def fitted(self) -> Fitted:
        """What the run keeps. If that is nothing yet, it is fitted, and saved if the folder allows."""
        run = self.run
        if CHANCES not in run.extras:
            run.extras[CHANCES] = pack_tensors(self.fit().tensors())
            with suppress(InputError):
                run.save_extras()
        return Fitted.of(unpack_tensors(run.extras[CHANCES]))

    @cached_property
    def forecaster(self) -> Forecaster:
        """Gives chances from all known facts."""
        predictor = self.predictor
        if self.uses_baseline_shares:
            predictor = self._predictor(self.checked_model, predictor.data)
        return Forecaster(predictor, self.ticks, self.fitted)


def with_chances(run: "Run", budget: Budget | None = None) -> "Run":
    """A new run, whose folder now holds its chances if it has one and can have them."""
    if budget is not None and not budget.allows_chances():
        logger.info("There was no time left to fit chances. The first tgkg forecast will do that.")
    elif run.path is not None and run.data.task == "forecast":
        try:
            run.foresight.fitted  # noqa: B018
        except InputError as error:
            logger.info(f"This run gives no chances. {error}")
    return run


def forecast_rows(run: "Run", ask: asking.Ask, counts: bool = False, what_if: Any = None) -> list[asking.Row]:
    """What :meth:`tgkg.Run.forecast` gives, as plain values."""
    before = run.foresight.forecaster
    after = before if what_if is None else run.what_if(what_if, accept_jump=True).foresight.forecaster
    with devices.using(run.device), memory.explaining_memory_errors(), _recycling(run):
        if not counts:
            rows = asking.forecast(after, ask)
            return rows if what_if is None else asking.with_chances_before(rows, before, after, ask)
        if what_if is not None:
            raise InputError("--counts takes no --what-if.")
        return asking.counts(after, ask)


def surprise_rows(
    run: "Run", time: Any, within: str | int | None, top: int, explain: bool = True
) -> list[asking.Row]:
    """The same for :meth:`tgkg.Run.surprises`."""
    with devices.using(run.device), memory.explaining_memory_errors():
        return asking.surprises(run.foresight.forecaster, time, within, top, explain)
