"""Searches a model's settings on validation."""

import logging
import math
import os
import time
from dataclasses import dataclass, replace
from typing import Any

import torch

from tgkg.analysis.tuning.trials import TrialRunner, suggest
from tgkg.data.dataset import TemporalDataset
from tgkg.devices import choose_device
from tgkg.errors import InputError
from tgkg.models.base import Model
from tgkg.models.catalogue import DEFAULT_MODEL
from tgkg.models.registry import model_class, model_name
from tgkg.run.jobs import data_for, define_job
from tgkg.store.folder import RunFolder
from tgkg.training import inspection, memory
from tgkg.training.assessment import Assessor

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuning:
    """What :func:`tune` returns.

    Args:
        settings: The best trial's changes to the preset, with those that you or the device fixed, for
            :func:`tgkg.train`.
        valid_mrr: That trial's validation MRR.
        best_trial: Its number, from 1.
        trials: Each trial's ``trial``, ``state``, ``valid_mrr``, ``epochs``, ``seconds``, ``settings`` and
            ``error``. The state is ``complete``, ``pruned``, ``stopped``, ``diverged`` or ``failed``.
    """

    settings: dict[str, Any]
    valid_mrr: float
    best_trial: int
    trials: list[dict[str, Any]]


def _described(outcome: dict[str, Any]) -> str:
    rate = "" if outcome["valid_mrr"] is None else f"valid MRR {outcome['valid_mrr']:.4f}"
    changes = " ".join(f"{name}={value}" for name, value in outcome["settings"].items()) or "(the preset)"
    parts = (outcome["state"], rate, f"{outcome['seconds']:.1f} s", changes, outcome["error"])
    return "  ".join(filter(None, parts))


def _best(outcomes: list[dict[str, Any]], fixed: dict[str, Any]) -> Tuning:
    rated = [outcome for outcome in outcomes if outcome["valid_mrr"] is not None]
    if rated:
        best = max(rated, key=lambda outcome: outcome["valid_mrr"])
        return Tuning(fixed | best["settings"], best["valid_mrr"], best["trial"], outcomes)
    if errors := [outcome["error"] for outcome in outcomes if outcome["error"]]:
        raise InputError(
            f"No trial gave a result. {errors[-1]} Change what --set fixes, or run more --trials."
        )
    raise InputError("The time ran out before the first validation. Allow more --minutes, or fewer --epochs.")


def tune(
    data: "TemporalDataset | Any",
    model: str | type[Model] = DEFAULT_MODEL,
    *,
    task: str | None = None,
    preset: str | None = None,
    trials: int = 20,
    timeout: float | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    **settings: Any,
) -> Tuning:
    """Searches the model's ``search_space`` for the highest validation MRR. No test fact guides it.

    The first trial is the preset as it stands. Each trial is logged at level INFO.

    Args:
        data: The facts, as for :func:`tgkg.train`.
        model: A registered name, or your own :class:`~tgkg.models.Model` class.
        task: ``"forecast"`` or ``"complete"``. By default the data's, unless the model has only the other.
        preset: The preset to start from, as for :func:`tgkg.train`.
        trials: The number of trials, with those of the study that is resumed.
        timeout: The seconds that this call may take. They also stop a running trial.
        seed: The seed of the search, and of every trial.
        device: By default a GPU, if there is one.
        out: The folder that keeps the study.
        resume: Whether to continue the study in ``out``.
        settings: Settings to fix, such as ``epochs=5``. The search leaves them alone.
    """
    from tgkg.analysis.tuning.study import open_study  # needs optuna

    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    kind = model_class(model)
    data, settings = data_for(kind, data, task, settings)
    place = choose_device(device)
    job, chosen = define_job(kind, data, preset, settings, seed, place)
    space = {name: options for name, options in kind.search_space.items() if name not in settings}
    mistakes = {
        f"The model {model_name(kind)} has no setting left to tune.": not space,
        "A trial needs at least one epoch: see --epochs.": chosen.epochs < 1,
        f"--trials must be at least 1, not {trials}.": trials < 1,
        "--minutes or --timeout must be more than 0.": timeout is not None and not timeout > 0,
        "--resume needs --out, the folder of the study to continue.": resume and out is None,
    }
    for message in filter(mistakes.get, mistakes):
        raise InputError(message)
    job["search_space"] = repr(space)
    assessor = Assessor(data, place)
    if inspection.is_checked(kind):
        inspection.require_sound(kind, chosen, assessor)
    with (
        open_study(None if out is None else RunFolder(out), job, data, resume) as study,
        memory.recycling_memory(),
    ):
        by_device = study.job["device_defaults"]
        chosen = replace(chosen, **by_device)
        run_trial = TrialRunner(kind, chosen, assessor, job["seed"], deadline)
        while (done := study.finished) < trials and time.monotonic() < deadline:
            trial = study.ask()
            outcome = run_trial(trial, suggest(trial, space) if done else {})
            study.tell(trial, outcome)
            logger.info(f"trial {done + 1}/{trials}  {_described(outcome)}")
        return _best(study.outcomes, by_device | {name: getattr(chosen, name) for name in settings})
