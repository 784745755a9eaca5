"""Every check that a model must pass, on small generated data."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

import tgkg
from tgkg import devices
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import TEST
from tgkg.errors import InputError, gist
from tgkg.models.base import Model
from tgkg.models.registry import model_class
from tgkg.models.weights import weights_of
from tgkg.run.fitting import train
from tgkg.run.jobs import data_for, define_job
from tgkg.run.loading import load
from tgkg.run.run import Run
from tgkg.training import inspection
from tgkg.training.assessment import Assessor
from tgkg.training.inspection import BATCH, FUTURE, HELD_OUT, LOSS, MEMORY, SAVING, ModelFault
from tgkg.training.probes import Probe, differ

SEED, RESUME, NEW_ENTITIES = "seed", "resume", "new entities"
_EPOCHS = 2
_ROUNDING = 1e-4
_ON_A_GPU = 0.05  # which adds in any order


class _Stop(Exception):
    pass


def _stop(entry: object) -> None:
    raise _Stop


class _Trials:
    """Trains one class on one task in several ways. Each check gives the reason why it fails, or ``None``."""

    def __init__(
        self, kind: type[Model], data: TemporalDataset, options: dict[str, Any], folder: Path
    ) -> None:
        self.kind = kind
        self.data = data
        self.options = options
        self.folder = folder
        self.assessor = Assessor(data, options["device"])
        self.probe = Probe(self.assessor, "test")

    def _train(self, data: TemporalDataset, **options: Any) -> Run:
        return train(data, self.kind, progress=False, **self.options, **options)

    @cached_property
    def run(self) -> Run:
        return self._train(self.data)

    def _differs(self, other: Run) -> bool:
        rounding = _ROUNDING if devices.profile(other.device).repeatable else _ON_A_GPU
        return differ(self.probe.scores(self.run.model), self.probe.scores(other.model), rounding)

    @cached_property
    def _is_repeatable(self) -> bool:
        return not self._differs(self._train(self.data))

    def of_trained(self) -> None:
        inspection.require_no_leak(self.run.model, self.assessor)

    def held_out(self) -> str | None:
        data = self.data
        is_test = np.zeros(len(data.facts), bool)
        is_test[data.timeline.row] = True
        is_test[data.timeline[data.split != TEST].row] = False
        objects = np.where(is_test, (data.facts.object + 1) % data.num_entities, data.facts.object)
        split = data.split if data.timeline is data.stepped else data.facts.split
        other = self._train(replace(data, facts=replace(data.facts, object=objects, split=split)))
        return (
            "What it learns depends on the test facts."
            if self._differs(other) and self._is_repeatable
            else None
        )

    def seed(self) -> str | None:
        advice = "Draw from the global generators of torch, NumPy or random, and keep no state on the class."
        return None if self._is_repeatable else f"One seed gives two results. {advice}"

    def saving(self) -> str | None:
        run = self.run
        Run(run.model, run.data, run.record, run.device).save(self.folder / "saved")
        loaded = load((self.folder / "saved").rename(self.folder / "moved"), self.kind, run.device)
        is_same = weights_of(loaded.model).keys() == weights_of(run.model).keys() and not self._differs(
            loaded
        )
        return None if is_same else "Its scores change on saving and loading."

    def resume(self) -> str | None:
        out = self.folder / "resumed"
        with suppress(_Stop):
            self._train(self.data, out=out, on_epoch=_stop)
        if self._differs(self._train(self.data, out=out, resume=True)) and self._is_repeatable:
            return (
                "A resumed run differs from an unbroken one. Keep what training changes in parameters or "
                "buffers."
            )
        return None

    def new_entities(self) -> str | None:
        data = self.data
        if data.task != "forecast" or not self.run.model.inductive:
            return None
        names = tgkg.data.Vocabulary([*data.entities.names, "\0new"], [*data.entities.keys, "\0new"])
        x = None if data.x is None else np.concatenate([data.x, data.x[:1]])
        probe = Probe(Assessor(replace(data, entities=names, x=x), self.run.device), "test")
        probe.queries[0, 0] = data.num_entities
        probe.scores_of_itself(self.run.model)
        return None


def _attempt(failures: dict[str, str], name: str, check: Callable[[], str | None]) -> None:
    try:
        reason = check()
    except ModelFault as fault:
        failures |= fault.failures | failures
        return
    except (InputError, RuntimeError, IndexError) as error:
        reason = f"{gist(error)}."
    if reason is not None:
        failures.setdefault(name, reason)


def _failures(kind: type[Model], data: TemporalDataset, options: dict[str, Any]) -> dict[str, str]:
    changes = {name: value for name, value in options.items() if name not in ("preset", "device")}
    settings = define_job(kind, data, options["preset"], changes, 0, options["device"])[1]
    failures: dict[str, str] = {}
    try:
        inspection.require_sound(kind, settings, Assessor(data, options["device"]))
    except ModelFault as fault:
        failures = fault.failures
        if failures.keys() - {FUTURE, BATCH, MEMORY}:  # it cannot be trained and saved at all
            return failures
        kind = type(kind.__name__, (kind,), {"skip_checks": True})
    with tempfile.TemporaryDirectory() as folder:
        trials = _Trials(kind, data, options, Path(folder))
        _attempt(failures, FUTURE, trials.of_trained)
        _attempt(failures, SEED, trials.seed)
        _attempt(failures, HELD_OUT, trials.held_out)
        _attempt(failures, SAVING, trials.saving)
        _attempt(failures, RESUME, trials.resume)
        _attempt(failures, NEW_ENTITIES, trials.new_entities)
    return failures


def check_model(
    model: str | type[Model],
    data: Any = None,
    *,
    task: str | None = None,
    preset: str | None = None,
    device: str | torch.device | None = "cpu",
    **settings: Any,
) -> list[str]:
    """Trains a model briefly in several ways, and checks that its figures could be trusted.

    Args:
        model: Your own :class:`~tgkg.models.Model` class, its place, or a registered name.
        data: Small data to train on. By default it is generated.
        task: By default each of the model's tasks, or that of ``data``.
        preset: As for :func:`tgkg.train`.
        device: By default the CPU, on which a seed's result is exact.
        settings: Changes to the model's settings, such as ``dim=8``. There are two epochs by default.

    Returns:
        The names of the checks that apply, all of which it passed.

    Raises:
        InputError: It names each check that failed, and why. Its ``failures`` has the reasons by name.
    """
    kind = model_class(model)
    options = {
        "epochs": _EPOCHS,
        "validate_every": _EPOCHS,
        "preset": preset,
        "device": devices.choose_device(device),
    }
    sources = (
        [data]
        if data is not None
        else [tgkg.datasets.generate(task=one) for one in ([task] if task else kind.tasks)]
    )
    failures: dict[str, str] = {}
    forecasts = False
    for source in sources:
        chosen, changes = data_for(kind, source, task, settings)
        forecasts |= chosen.task == "forecast"
        failures = _failures(kind, chosen, options | changes) | failures
    if failures:
        raise ModelFault(kind, failures)
    of_forecasts = [FUTURE, MEMORY, *[NEW_ENTITIES] * kind.inductive] if forecasts else []
    return [LOSS, BATCH, HELD_OUT, SEED, SAVING, RESUME, *of_forecasts]
