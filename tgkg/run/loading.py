"""Opens a run folder."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import torch

from tgkg import devices
from tgkg.data.facts import SPLITS
from tgkg.errors import InputError
from tgkg.models.base import Model
from tgkg.models.registry import class_of, is_registered, model_class, model_name
from tgkg.models.weights import OtherWeights
from tgkg.run.concluding import conclude, scores_otherwise, with_choices
from tgkg.run.record import Record
from tgkg.run.run import Run
from tgkg.store.folder import FINISHED, UNFINISHED, RunFolder
from tgkg.store.knowledge import CHECKED, EXTRA_PARTS, INHERITED, Knowledge
from tgkg.store.parts import unpack_data, unpack_tensors
from tgkg.training import making, memory
from tgkg.training.assessment import Assessor
from tgkg.training.checkpoints import STATE
from tgkg.training.trainer import best_epoch_of, best_weights_in

logger = logging.getLogger(__name__)


@contextmanager
def _reading(folder: RunFolder, plan: Mapping[str, Any], named: type[Model] | None) -> Iterator[None]:
    """Blames a misfit on the class that the user named, or else on the folder."""
    try:
        yield
    except (KeyError, TypeError, OtherWeights) as error:
        if named is None or (is_registered(named) and model_name(named) == plan.get("name")):
            raise folder.damaged(f"{FINISHED} does not fit its files ({error})") from error
        raise InputError(
            f"The class {named.__name__} does not fit the {plan.get('name')} in {folder.path}: {error}."
        ) from error


def _why_other(run: Run, assessor: Assessor) -> str | None:
    """Why the stored figures are not those of the run's model, if they are not."""
    stored = run.record["model"]["name"]
    if run.name != stored:
        return f"The run in {run.path} was trained as {stored}, and is opened as {run.name}"
    if "signature" in run.record and scores_otherwise(run.model, run.record, assessor):
        return f"{stored} now gives other scores than when {run.path} was saved"
    return None


def _finished(folder: RunFolder, named: type[Model] | None, device: torch.device) -> Run:
    record, parts = folder.read()
    with _reading(folder, record.get("model", {}), named):
        plan = record["model"]
        data = unpack_data(parts, "data")
        assessor = Assessor(data, device)
        built_on = SPLITS if record.get("refit_log") else ("train",)
        weights = unpack_tensors(parts["weights.safetensors"])
        model = making.restored(plan, weights, named or class_of(plan), lambda: assessor.history(*built_on))
        run = Run(model, data, cast(Record, record), device)
        run.knowledge = Knowledge.read(record, parts, data)
        run.extras = {part: parts[part] for part in EXTRA_PARTS if part in parts}
        repr(run)  # reads the record's other fields, so that a missing one is found now
    model.to(device)
    run.path = folder.path.resolve()
    if cause := _why_other(run, assessor):
        run.measure_again(cause, "with another class than in training")
    if epoch := run.record.get("diverged_in"):
        logger.warning(
            f"The training of {folder.path} diverged in epoch {epoch}. The run has the last good weights."
        )
    return run


def _unfinished(folder: RunFolder, named: type[Model] | None, device: torch.device) -> Run:
    saved, parts = folder.read(UNFINISHED)
    if "model" not in saved:
        raise InputError(
            f"{folder.path} was begun by tgkg 0.1, whose checkpoints hold no data. Resume it first."
        )
    assessor = Assessor(unpack_data(parts, "data"), device)
    done = saved["before_refit"]  # during a refit, the first training is the last that can be tested
    plan = done["checked_model"] if done else saved["model"]
    weights = unpack_tensors(parts[CHECKED]) if done else best_weights_in(unpack_tensors(parts[STATE]))
    log = (done or saved)["log"]
    with _reading(folder, plan, named):
        model = making.restored(plan, weights, named or class_of(plan), lambda: assessor.history("train")).to(
            device
        )
    with devices.seeded(0, device), memory.recycling_memory():
        if not done:
            model, _ = with_choices(model, assessor)
        conclusion, extras = conclude(model, assessor)
    record: Record = {
        "job": saved["job"],
        "refit": False,
        "log": log,
        "best_epoch": best_epoch_of(log),
        **conclusion,
    }
    record["caveats"] = [*saved["job"].get("caveats", ()), f"unfinished, after epoch {len(log)}"]
    run = Run(model, assessor.data, record, device)
    run.extras = extras | {part: parts[part] for part in INHERITED if part in parts}
    return run


def load(
    path: str | os.PathLike[str],
    model: str | type[Model] | None = None,
    device: str | torch.device | None = None,
    *,
    unfinished: bool = False,
) -> Run:
    """Opens a run folder. No code in it is run, and none is imported that you did not name or install.

    Args:
        path: The folder.
        model: The class of the model if it is your own, or its place, such as ``"mine.py:Mine"``. If it
            scores otherwise than the class that was trained, the run's figures are measured again.
        device: By default a GPU, if there is one, whatever the run was trained on.
        unfinished: Whether to open the best epoch so far of a training that is under way or was stopped.
            That run is measured now, and is not tied to the folder.
    """
    folder = RunFolder(path)
    place = devices.choose_device(device)
    named = None if model is None else model_class(model)
    with devices.using(place), memory.explaining_memory_errors():
        return (_unfinished if unfinished and folder.has(UNFINISHED) else _finished)(folder, named, place)


def load_among(path: str | os.PathLike[str], models: Iterable[Any], device: str | torch.device | None) -> Run:
    """Opens a run with the one of some ``models`` that has its name, if there is one."""
    classes = {model_name(kind): kind for kind in map(model_class, models)}
    return load(path, classes.get(RunFolder(path).record().get("model", {}).get("name")), device)
