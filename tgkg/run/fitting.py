"""From data to a finished run."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch

from tgkg import devices
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS
from tgkg.data.history import History
from tgkg.data.summary import account_of, note_repeats
from tgkg.errors import InputError
from tgkg.models.base import Model
from tgkg.models.catalogue import DEFAULT_MODEL
from tgkg.models.registry import blueprint, model_class, model_name, rebuild
from tgkg.models.settings import Settings
from tgkg.run.foresight import with_chances
from tgkg.run.jobs import data_for, define_job
from tgkg.run.record import Record, Training
from tgkg.run.replacing import claim, finish
from tgkg.run.run import Run, load
from tgkg.store.folder import RunFolder
from tgkg.store.knowledge import CHECKED
from tgkg.store.parts import pack_tensors
from tgkg.training import memory, processes
from tgkg.training.assessment import Assessor
from tgkg.training.checkpoints import Checkpoints
from tgkg.training.progress import Progress, TensorBoardLog
from tgkg.training.step import precision_for
from tgkg.training.trainer import Diverged, Epoch, Trainer, seeded_for

Listener = Callable[[Epoch], None]


@dataclass
class _Fitter:
    """Trains new models of one kind, with progress and checkpoints."""

    kind: type[Model]
    settings: Settings
    seed: int
    checkpoints: Checkpoints
    progress: Progress
    listeners: Sequence[Listener]
    diverged_in: int | None = None

    def __call__(
        self, history: History, assessor: Assessor | None = None, last: int | None = None
    ) -> tuple[Model, Training]:
        """A model with its best weights, and the record of its training."""
        with seeded_for(self.seed, 0, history.device):
            model = self.kind.build(self.settings, history).to(history.device)
        device = devices.name_of(history.device)
        precision = str(precision_for(model, history.device)).removeprefix("torch.")
        self.progress.start(model_name(self.kind), device, precision, self.settings.tuned)
        validate = partial(assessor.validate, model) if assessor else None
        trainer = Trainer(model, history, validate, self.seed)
        self.checkpoints.restore(trainer)
        try:
            for entry in trainer.epochs(last, self.progress.track):
                self.checkpoints.save(trainer)
                self.progress(entry)
                for listener in self.listeners:
                    listener(entry)
        except Diverged:
            self.diverged_in = len(trainer.log) + 1
            if not trainer.log:
                raise InputError(
                    "The loss became NaN in the first epoch. Lower the rate: --set lr=..."
                ) from None
        best = rebuild(blueprint(model), self.kind)  # free of compiled parts, exactly as a loaded run is
        best.load_state_dict(trainer.best_weights())
        training = Training(
            log=trainer.log, best_epoch=trainer.best_epoch, device=device, precision=precision
        )
        if trainer.step is not None:
            training["compiled"] = trainer.step.compiled
            training["captured"] = trainer.step.captured
        return best.to(history.device), training


def _fit_run(fit: _Fitter, data: TemporalDataset, device: torch.device) -> Run:
    """Trains and tests, unless a checkpoint is past that; and then refits, if the job says so."""
    assessor = Assessor(data, device)
    job = fit.checkpoints.job
    record = cast(Record | None, fit.checkpoints.before_refit)
    if record is None:
        model, training = fit(assessor.history("train"), assessor)
        model.select(partial(assessor.validate, model))
        record = {**training, **assessor.conclude(model), "job": job, "refit": False}
        if not job["refit"] or fit.diverged_in:
            return Run(model, data, record, device)
        if not record["log"]:  # nothing is learned, so the choices made on validation stand
            return Run(model, data, {**record, "refit": True}, device)
        record["checked_model"] = blueprint(model)
        fit.checkpoints.extras = {CHECKED: pack_tensors(model.state_dict())}
    fit.checkpoints.before_refit = record
    model, training = fit(assessor.history(*SPLITS), last=record["best_epoch"])
    run = Run(model, data, {**record, "refit": True, "refit_log": training["log"]}, device)
    run.extras = fit.checkpoints.extras
    return run


def fit_run(
    kind: type[Model],
    data: TemporalDataset,
    checkpoints: Checkpoints,
    device: torch.device,
    progress: bool,
    listeners: Sequence[Listener] = (),
) -> Run:
    """The run of the checkpoints' job, which is not saved. If it diverged, its record says so."""
    job = checkpoints.job
    settings = kind.settings_class.parse(job["settings"])
    shown = Progress(settings.epochs, progress and processes.number() == 0)
    with (
        seeded_for(job["seed"], 0, device),
        memory.explaining_memory_errors(training=True),
        memory.recycling_memory(),
    ):
        shown.say(account_of(data))
        if processes.number() == 0:
            note_repeats(data)
        fit = _Fitter(kind, settings, job["seed"], checkpoints, shown, listeners)
        run = _fit_run(fit, data, device)
    if fit.diverged_in:
        run.record["diverged_in"] = fit.diverged_in
    else:
        shown.say(run.metrics["verdict"])
    return run


def train(
    data: "TemporalDataset | Any",
    model: str | type[Model] = DEFAULT_MODEL,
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
    progress: bool = True,
    tensorboard: str | os.PathLike[str] | None = None,
    on_epoch: Listener | None = None,
    **settings: Any,
) -> Run:
    """Trains a model, keeps its best epoch on validation, calibrates it and tests it.

    Args:
        data: The facts: a data set, or anything that :func:`tgkg.load_dataset` loads.
        model: A registered name, or your own :class:`~tgkg.models.Model` class.
        task: ``"forecast"`` or ``"complete"``. By default the data's, unless the model has only the other.
        preset: One of the model's presets. By default a benchmark's own, or ``small`` for other data.
        seed: The seed of all random draws.
        device: By default a GPU, if there is one.
        out: The folder for the run and its checkpoints.
        resume: Whether to continue an interrupted run in ``out``.
        overwrite: Whether to replace a run in ``out``. It stays usable until the new one is saved.
        discard_changes: Whether to replace it even if it has updates that ``data`` lacks.
        refit: Whether to train again on all splits, for the epochs that validation chose.
        progress: Whether to show progress on standard error.
        tensorboard: A folder for TensorBoard's logs.
        on_epoch: Called with each epoch's entry in the log.
        settings: Changes to the model's settings, such as ``epochs=5`` or ``dim=128``; and for a
            table, the options of :func:`tgkg.read_table`.
    """
    kind = model_class(model)
    data, settings = data_for(kind, data, task, settings)
    place = devices.choose_device(device)
    job = define_job(kind, data, preset, settings, seed, place)[0] | {"refit": refit}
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
        run = fit_run(kind, data, Checkpoints(folder, job, resume), place, progress, listeners)
        finish(run, folder)
    return with_chances(run)
