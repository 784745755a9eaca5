"""From data to a finished run."""

import logging
import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Any, cast

import torch

from tgkg import devices
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS
from tgkg.data.summary import account_of, note_repeats
from tgkg.errors import InputError
from tgkg.models.average import Average
from tgkg.models.base import Model
from tgkg.models.catalogue import DEFAULT_MODEL
from tgkg.models.leaning import Leaning
from tgkg.models.registry import blueprint, is_registered, model_class, model_name
from tgkg.models.settings import Settings
from tgkg.models.weights import load_weights, weights_of
from tgkg.run.concluding import conclude, with_choices
from tgkg.run.foresight import with_chances
from tgkg.run.jobs import data_for, define_job
from tgkg.run.loading import load, load_among
from tgkg.run.record import Record, Training
from tgkg.run.replacing import claim, finish
from tgkg.run.run import Run
from tgkg.run.warm_start import WarmStart
from tgkg.store.folder import RunFolder, as_json
from tgkg.store.knowledge import CHECKED
from tgkg.store.parts import pack_tensors
from tgkg.store.upgrade import switched_off_in
from tgkg.training import inspection, making, memory, processes
from tgkg.training.assessment import Assessor
from tgkg.training.budget import Budget
from tgkg.training.checkpoints import Checkpoints
from tgkg.training.pace import Pace
from tgkg.training.probes import Probe
from tgkg.training.progress import Progress, TensorBoardLog
from tgkg.training.step import precision_for
from tgkg.training.trainer import Diverged, Epoch, Trainer, seeded_for

logger = logging.getLogger(__name__)

Listener = Callable[[Epoch], None]


_UNCHECKED = "not checked for leaks"


@dataclass
class _Fitter:
    """Trains new models of one kind, with progress and checkpoints."""

    kind: type[Model]
    settings: Settings
    assessor: Assessor
    checkpoints: Checkpoints
    progress: Progress
    listeners: Sequence[Listener]
    start: WarmStart | None
    budget: Budget
    diverged_in: int | None = None

    def __call__(self, *splits: str, last: int | None = None) -> tuple[Model, Training]:
        """A model with its best weights, and the record of its training. Only train alone is validated."""
        assessor = self.assessor
        started = time.perf_counter()
        history = assessor.history(*splits)
        self.budget.sorting_seconds = self.budget.sorting_seconds or time.perf_counter() - started
        seed = self.checkpoints.job["seed"]
        validates = splits == ("train",)
        model = making.built(self.kind, self.settings, history, seed)
        share = 0.5 if validates and self.checkpoints.job["refit"] else 1.0
        pace = Pace(self.budget, self.progress.say if validates else None, share)
        trainer = Trainer(model, history, partial(self._validate, model) if validates else None, seed, pace)
        if self.checkpoints.folder is not None:
            as_json(blueprint(model))  # what cannot be stored is refused now
        if self.start is not None:
            self.start.fill(model, history)
        self.checkpoints.restore(trainer)
        device = devices.name_of(history.device)
        precision = str(precision_for(model, history.device)).removeprefix("torch.")
        self.progress.start(model_name(self.kind), device, precision, self.settings.tuned)
        self._train(trainer, last)
        best = making.remade(model, history, trainer.best_weights())  # free of compiled parts
        if validates and inspection.is_checked(self.kind):
            load_weights(model, trainer.best_weights())
            inspection.note_lost_state(model, best, assessor)
        training = Training(
            log=trainer.log, best_epoch=trainer.best_epoch, device=device, precision=precision
        )
        if trainer.step is not None:
            training["compiled"] = trainer.step.compiled
            training["captured"] = trainer.step.captured
        return best, training

    def _validate(self, model: Model) -> float:
        if self.assessor.most_queries is None:
            self.assessor.most_queries = self.budget.validation_sample(
                partial(self.assessor.seconds_to_rank, model)
            )
        return self.assessor.validate(model)

    def _train(self, trainer: Trainer, last: int | None) -> None:
        try:
            for entry in trainer.epochs(last, self.progress.track):
                self.checkpoints.save(trainer, self.assessor.data)
                self.progress(entry)
                for listener in self.listeners:
                    listener(entry)
        except Diverged as error:
            self.diverged_in = len(trainer.log) + 1
            if trainer.log:
                return
            if error.args[0] == math.inf and not is_registered(self.kind):
                raise InputError(
                    "The loss became infinite in the first epoch. If the model masks candidates with "
                    "-inf, keep those out of its loss; or else lower the rate: --set lr=..."
                ) from None
            raise InputError("The loss became NaN in the first epoch. Lower the rate: --set lr=...") from None


def _fit_run(fit: _Fitter) -> Run:
    """Trains and tests, unless a checkpoint is past that; and then refits, if the job says so."""
    assessor = fit.assessor
    checkpoints = fit.checkpoints
    job = checkpoints.job

    def run_of(model: Model, record: Record) -> Run:
        run = Run(model, assessor.data, record, assessor.device)
        run.extras = checkpoints.extras
        return run

    record = cast(Record | None, checkpoints.before_refit)
    if record is None:
        if inspection.is_checked(fit.kind):
            inspection.require_sound(fit.kind, fit.settings, assessor)
        checkpoints.extras = dict(fit.start.parts) if fit.start else {}
        model, training = fit("train")
        model, validations = with_choices(model, assessor)
        sample = processes.from_first(partial(fit.budget.final_sample, job["refit"]))
        conclusion, ranks = conclude(model, assessor, was_tried=True, sample=sample)
        checkpoints.extras |= ranks
        record = {**training, **conclusion, "job": job, "refit": False, "validations": validations}
        record["caveats"] = job.get("caveats", [])
        if fit.budget.minutes:
            record["minutes"] = fit.budget.minutes
        if not job["refit"] or fit.diverged_in:
            return run_of(model, record)
        if not record["log"]:  # nothing is learned, so the choices made on validation stand
            return run_of(model, {**record, "refit": True})
        record["checked_model"] = blueprint(model)
        checkpoints.extras[CHECKED] = pack_tensors(weights_of(model))
    checkpoints.before_refit = record
    model, training = fit(*SPLITS, last=record["best_epoch"])
    making.select(model, making.replaying(record.get("validations", [])))
    checked_sizes = record.get("checked_model", {}).get("sizes", {})
    if isinstance(model, Leaning) and "leaning" in checked_sizes:
        model.lean(checked_sizes["leaning"])
    record = {**record, "refit": True, "refit_log": training["log"]}
    if "signature" in record:
        record["signature"] = Probe(assessor, "valid").signature(model)
    return run_of(model, record)


def fit_run(
    kind: type[Model],
    data: TemporalDataset,
    checkpoints: Checkpoints,
    device: torch.device,
    progress: bool,
    listeners: Sequence[Listener] = (),
    start: WarmStart | None = None,
    budget: Budget | None = None,
) -> Run:
    """The run of the checkpoints' job, which is not saved. If it diverged, its record says so."""
    job = checkpoints.job
    if caveats := [*(start.caveats if start else ()), *[_UNCHECKED] * kind.skip_checks]:
        job["caveats"] = caveats
    settings = kind.settings_class.parse(job["settings"])
    budget = budget or Budget()
    budget.plan(data, device, checkpoints.folder is not None)
    shown = Progress(settings.epochs, progress and processes.number() == 0)
    with (
        seeded_for(job["seed"], 0, device),
        memory.explaining_memory_errors(training=True),
        memory.recycling_memory(),
    ):
        shown.say(account_of(data))
        if processes.number() == 0:
            note_repeats(data)
        if data.features and is_registered(kind):
            logger.warning(f"{model_name(kind)} reads no {' or '.join(data.features)}. Your own model can.")
        fit = _Fitter(kind, settings, Assessor(data, device), checkpoints, shown, listeners, start, budget)
        run = _fit_run(fit)
    if fit.diverged_in:
        run.record["diverged_in"] = fit.diverged_in
    else:
        shown.say(run.metrics["verdict"])
    return run


def _origin(
    model: str | type[Model] | None,
    init: Any,
    preset: str | None,
    changes: dict[str, Any],
    device: torch.device,
) -> tuple[type[Model], Run | None, dict[str, Any]]:
    """The class to train, any run to start from, and the changes to the settings that both make."""
    named = None if model is None else model_class(model)
    own_settings = {field.name for field in fields(named.settings_class)} if named else set()
    if "init" in own_settings and not isinstance(init, Run | os.PathLike | None):
        return cast(type[Model], named), None, changes | {"init": init}
    if init is None:
        return named or model_class(DEFAULT_MODEL), None, changes
    if not isinstance(init, Run):
        init = load_among(
            init, [base for base in named.__mro__ if issubclass(base, Model)] if named else [], device
        )
    kind = named or type(init.model)
    if isinstance(init.model, Average):
        raise InputError("An average is not trained. Start from one of its members.")
    inherits = preset is None and issubclass(kind, type(init.model))
    job = init.record["job"]
    usable = {field.name for field in fields(kind.settings_class)} - job.get("device_defaults", {}).keys()
    earlier = {
        name: value for name, value in asdict(init.model.settings).items() if inherits and name in usable
    }
    return kind, init, earlier | switched_off_in(job, {"settings": earlier}) | changes


def train(
    data: "TemporalDataset | Any",
    model: str | type[Model] | None = None,
    *,
    task: str | None = None,
    preset: str | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    discard_changes: bool = False,
    refit: bool = False,
    minutes: float | Budget | None = None,
    init: Run | str | os.PathLike[str] | None = None,
    progress: bool = True,
    tensorboard: str | os.PathLike[str] | None = None,
    on_epoch: Listener | None = None,
    **settings: Any,
) -> Run:
    """Trains a model, keeps its best epoch on validation, calibrates it and tests it.

    Args:
        data: The facts: a data set, or anything that :func:`tgkg.load_dataset` loads.
        model: A registered name, or your own :class:`~tgkg.models.Model` class or its place, such as
            ``"mine.py:Mine"``. By default Trace, or the model of ``init``.
        task: ``"forecast"`` or ``"complete"``. By default the data's, unless the model has only the other.
        preset: One of the model's presets. By default a benchmark's own, or ``small`` for other data.
        seed: The seed of all random draws.
        device: By default a GPU, if there is one.
        out: The folder for the run and its checkpoints.
        resume: Whether to continue an interrupted run in ``out``.
        overwrite: Whether to replace a run in ``out``. It stays usable until the new one is saved.
        discard_changes: Whether to replace it even if it has updates that ``data`` lacks.
        refit: Whether to train again on all splits, for the epochs that validation chose.
        minutes: About the time in which to finish. Training is cut to fit, and a sample of queries is ranked.
        init: A run, or its folder, whose weights and settings to start from. Rows are matched by name.
        progress: Whether to show progress on standard error.
        tensorboard: A folder for TensorBoard's logs.
        on_epoch: Called with each epoch's entry in the log.
        settings: Changes to the model's settings, such as ``epochs=5`` or ``dim=128``; and for a
            table, the options of :func:`tgkg.read_table`.
    """
    budget = minutes if isinstance(minutes, Budget) else Budget(minutes)
    place = devices.choose_device(device)
    kind, earlier, settings = _origin(model, init, preset, settings, place)
    data, settings = data_for(kind, data, task or (earlier.data.task if earlier else None), settings)
    start = None if earlier is None else WarmStart(earlier, data)
    data = data if start is None else start.data
    job = define_job(kind, data, preset, settings, seed, place, budget.minutes)[0] | {"refit": refit}
    if start is not None:
        job["warm_start"] = start.identity
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the run to continue.")
    with ExitStack() as stack:
        stack.enter_context(devices.using(place))
        processes.join(place)
        first = processes.number() == 0
        folder = None if out is None else RunFolder(out)
        if folder is not None:
            if first:
                stack.enter_context(folder.locked())
            claimed = processes.from_first(
                partial(claim, folder, job, data, resume, overwrite, discard_changes)
            )
            if claimed is None:
                return load(folder.path, kind, place)
            job = claimed
        listeners: list[Listener] = [TensorBoardLog(os.fspath(tensorboard))] if tensorboard and first else []
        listeners += [on_epoch] if on_epoch else []
        run = fit_run(kind, data, Checkpoints(folder, job, resume), place, progress, listeners, start, budget)
        finish(run, folder)
    return with_chances(run, budget)
