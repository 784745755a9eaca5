"""From data to a finished run."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import torch

from tgkg import devices
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS
from tgkg.data.history import History
from tgkg.errors import InputError
from tgkg.models.base import Model
from tgkg.models.registry import blueprint, model_class, model_name, rebuild
from tgkg.models.settings import Settings
from tgkg.run.jobs import define_job, resumed_job
from tgkg.run.record import Record, Training
from tgkg.run.run import Run, load, require_free
from tgkg.store.folder import FINISHED, UNFINISHED, RunFolder
from tgkg.training import memory, processes
from tgkg.training.assessment import Assessor
from tgkg.training.checkpoints import Checkpoints
from tgkg.training.progress import Progress, TensorBoardLog
from tgkg.training.step import precision_for
from tgkg.training.trainer import Diverged, Epoch, Trainer, seeded_for

Listener = Callable[[Epoch], None]


def data_for(kind: type[Model], data: TemporalDataset, task: str | None) -> TemporalDataset:
    """``data`` for the named task; by default for its own, unless the model has only the other."""
    chosen = data.for_task(task or (data.task if data.task in kind.tasks else kind.tasks[0]))
    if chosen.task not in kind.tasks:
        raise InputError(f"The model {model_name(kind)} cannot {task}. It takes --task {kind.tasks[0]}.")
    if chosen.task != data.task and data.name is not None and data.facts.split is not None:
        raise InputError(
            f"{data.name} is split to {data.task}, not to {chosen.task}. Choose another model or data set, "
            f"or load it with task={chosen.task!r} if it has both splits."
        )
    return chosen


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
    fit.checkpoints.before_refit = record
    model, training = fit(assessor.history(*SPLITS), last=record["best_epoch"])
    return Run(model, data, {**record, "refit": True, "refit_log": training["log"]}, device)


def _saved_job(folder: RunFolder) -> tuple[dict[str, Any], bool] | None:
    """The job of the folder's latest run, if it has one, and whether that is finished."""
    manifest = next(filter(folder.has, (UNFINISHED, FINISHED)), None)
    return None if manifest is None else (folder.record(manifest)["job"], manifest == FINISHED)


def train(
    data: TemporalDataset,
    model: str | type[Model] = "trace",
    *,
    task: str | None = None,
    preset: str | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    refit: bool = False,
    progress: bool = True,
    tensorboard: str | os.PathLike[str] | None = None,
    on_epoch: Listener | None = None,
    **settings: Any,
) -> Run:
    """Trains a model, keeps its best epoch on validation, calibrates it and tests it.

    Args:
        data: The facts.
        model: A registered name, or your own :class:`~tgkg.models.Model` class.
        task: ``"forecast"`` or ``"complete"``. By default the data's, unless the model has only the other.
        preset: One of the model's presets. By default a benchmark's own, or ``small`` for other data.
        seed: The seed of all random draws.
        device: By default a GPU, if there is one.
        out: The folder for the run and its checkpoints.
        resume: Whether to continue an interrupted run in ``out``.
        overwrite: Whether to replace a run in ``out``. It stays usable until the new one is saved.
        refit: Whether to train again on all splits, for the epochs that validation chose.
        progress: Whether to show progress on standard error.
        tensorboard: A folder for TensorBoard's logs.
        on_epoch: Called with each epoch's entry in the log.
        settings: Changes to the model's settings, such as ``epochs=5`` or ``dim=128``.
    """
    kind = model_class(model)
    data = data_for(kind, data, task)
    place = devices.choose_device(device)
    job, chosen = define_job(kind, data, preset, settings, seed, place)
    job["refit"] = refit
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the run to continue.")
    with ExitStack() as stack:
        stack.enter_context(seeded_for(seed, 0, place))
        processes.join(place)
        first = processes.number() == 0
        folder = None if out is None else RunFolder(out)
        if folder is not None:
            if first:
                stack.enter_context(folder.locked())
            if resume and (found := processes.from_first(partial(_saved_job, folder))):
                saved, finished = found
                job = resumed_job(saved, job, folder)
                chosen = replace(chosen, **job["device_defaults"])
                if finished:
                    return load(folder.path, kind, place)
            if first and not (resume or overwrite):
                require_free(folder)
        stack.enter_context(memory.explaining_memory_errors(training=True))
        stack.enter_context(memory.recycling_memory())
        listeners: list[Listener] = [TensorBoardLog(os.fspath(tensorboard))] if tensorboard and first else []
        listeners += [on_epoch] if on_epoch else []
        shown = Progress(chosen.epochs, progress and first)
        fit = _Fitter(kind, chosen, seed, Checkpoints(folder, job, resume), shown, listeners)
        run = _fit_run(fit, data, place)
        if folder is not None and first:
            run.write(folder)
    if fit.diverged_in:
        kept = "" if out is None else f" The last good weights are saved as the run in {out}."
        raise InputError(
            f"The loss became NaN in epoch {fit.diverged_in}.{kept} Lower the rate: --set lr=..."
        )
    return run
