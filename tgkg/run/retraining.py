"""A new run from all that an old one knows."""

import logging
import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import torch

from tgkg import devices
from tgkg.data.dataset import TemporalDataset, distinct_rows
from tgkg.errors import InputError
from tgkg.models.average import Average
from tgkg.models.base import Model
from tgkg.models.registry import blueprint
from tgkg.run.averaging import average
from tgkg.run.fitting import fit_run, train
from tgkg.run.foresight import with_chances
from tgkg.run.jobs import OtherJob, define_job, resumed_job
from tgkg.run.loading import load
from tgkg.run.replacing import finish
from tgkg.run.run import Run
from tgkg.store.folder import FINISHED, UNFINISHED, RunFolder
from tgkg.store.knowledge import Knowledge
from tgkg.store.upgrade import upgraded_job
from tgkg.training import processes
from tgkg.training.budget import Budget
from tgkg.training.checkpoints import Checkpoints

logger = logging.getLogger(__name__)


def _as_if_read(known: TemporalDataset) -> TemporalDataset:
    """The data that a table of just these facts gives: the same ids, and the same order."""
    data = known.compacted()
    return replace(data, facts=data.facts[distinct_rows(data.facts, data.calendar)], dropped={}, doubt=None)


def _job_of(run: Run, data: TemporalDataset, changes: dict[str, Any], device: torch.device) -> dict[str, Any]:
    """The run's job, on ``data`` and with changed settings."""
    kind = type(run.model)
    saved = upgraded_job(run.record["job"], define_job(kind, data, None, {}, 0, device)[0], run.data)
    return define_job(kind, data, "default", saved["settings"] | changes, saved["seed"], device)[0]


def _resumes(folder: RunFolder, job: dict[str, Any], data: TemporalDataset, in_place: bool) -> bool:
    """Whether the folder has a checkpoint of this very job. An outdated retraining is discarded."""
    if not folder.has(UNFINISHED):
        return False
    unfinished = folder.record(UNFINISHED)
    with suppress(OtherJob):
        return bool(resumed_job(unfinished["job"], job, data, folder))
    if not (in_place and unfinished.get("retraining")):
        raise InputError(
            f"{folder.path} holds another, unfinished training. Finish it, or give retrain another --out."
        )
    logger.warning(f"The last retraining in {folder.path} had other data or settings, so this starts anew.")
    folder.discard_checkpoint()
    return False


def _member(model: Model, data: TemporalDataset, seed: int, **options: Any) -> Run:
    """An average's member, trained anew. An average keeps no seeds, so each member's place is its seed."""
    if isinstance(model, Average):
        members = [_member(one, data, seed + place, **options) for place, one in enumerate(model.members)]  # type: ignore[arg-type]
        return average(members, device=options["device"])
    return train(data, type(model), preset="default", seed=seed, **blueprint(model)["settings"] | options)


def retrain(
    run: Run | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    model: str | type[Model] | None = None,
    device: str | torch.device | None = None,
    refit: bool | None = None,
    minutes: float | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Trains a run's model again, with its settings and seed, on all the facts that it knows now.

    The old run stays usable until the new one is saved. After an interruption, the same call goes on.

    Args:
        run: A run or its folder.
        out: Another folder for the new run. By default it replaces the old one.
        model: For a folder, as for :func:`tgkg.load`.
        device: By default the device of a loaded run, or else a GPU if there is one.
        refit: Whether to end by training on all splits, and so on the latest facts. By default as before.
        minutes: As for :func:`tgkg.train`. By default as before.
        progress: Whether to show progress on standard error.
        settings: Changes to the model's settings.
    """
    old = run if isinstance(run, Run) else load(run, model, device)
    place = old.device if device is None else devices.choose_device(device)
    if refit and isinstance(old.model, Average):
        raise InputError("An average is weighted on validation, so it takes no --refit.")
    budget = Budget(old.record.get("minutes") if minutes is None else minutes)
    if budget.minutes and isinstance(old.model, Average):
        raise InputError("An average takes no --minutes. Retrain its members, and average them again.")
    path = old.path if out is None else out
    folder = None if path is None else RunFolder(path)
    in_place = folder is not None and folder.path.resolve() == old.path
    with ExitStack() as stack:
        stack.enter_context(devices.using(place))
        processes.join(place)
        if folder is not None and processes.number() == 0:
            stack.enter_context(folder.locked())
            if not in_place and folder.has(FINISHED):
                raise InputError(f"{folder.path} already holds a run. Use another --out.")
        known, log = old.knowledge if old.path is None else old.saved_knowledge()
        data = old.data if known is old.data else _as_if_read(known)
        if isinstance(old.model, Average):
            new = _member(old.model, data, 0, device=place, progress=progress, **settings)
        else:
            job = _job_of(old, data, settings, place)
            job["refit"] = old.record["refit"] if refit is None else refit
            resume = folder is not None and processes.from_first(
                lambda: _resumes(folder, job, data, in_place)
            )
            checkpoints = Checkpoints(folder, job, resume, retraining=in_place)
            new = fit_run(type(old.model), data, checkpoints, place, progress, budget=budget)
        new.knowledge = Knowledge(new.data, log.after_training())
        finish(new, folder)
    return with_chances(new, budget)
