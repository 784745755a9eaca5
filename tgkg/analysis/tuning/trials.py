"""One trial of a search: training that validation, a pruner and a clock watch."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from tgkg.data.history import Batch
from tgkg.errors import InputError
from tgkg.models.base import Model
from tgkg.models.settings import Settings
from tgkg.training import making, memory
from tgkg.training.assessment import Assessor
from tgkg.training.trainer import Diverged, Epoch, Trainer

if TYPE_CHECKING:
    import optuna


class _OutOfTime(Exception):
    pass


def suggest(trial: "optuna.Trial", space: Mapping[str, Any]) -> dict[str, Any]:
    """A value for each setting of a search space. Numbers keep three digits, so that they can be typed."""

    def value(name: str, options: Any) -> Any:
        if isinstance(options, list):
            return trial.suggest_categorical(name, options)
        if all(isinstance(bound, int) for bound in options):
            return trial.suggest_int(name, *options, log=True)
        return float(f"{trial.suggest_float(name, *options, log=True):.3g}")

    return {name: value(name, options) for name, options in space.items()}


@dataclass
class TrialRunner:
    """Trains new models as :func:`tgkg.train` would, until ``deadline`` on the monotonic clock."""

    kind: type[Model]
    settings: Settings
    assessor: Assessor
    seed: int
    deadline: float

    def _in_time(self, batches: Sequence[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if time.monotonic() >= self.deadline:
                raise _OutOfTime
            yield batch

    def _train(self, trial: "optuna.Trial", changes: Mapping[str, Any], log: list[Epoch]) -> str:
        settings = self.settings.parse(asdict(self.settings) | dict(changes))
        history = self.assessor.history("train")
        model = making.built(self.kind, settings, history, self.seed)
        trainer = Trainer(model, history, partial(self.assessor.validate, model), self.seed)
        try:
            for entry in trainer.epochs(track=self._in_time):
                log.append(entry)
                if "valid_mrr" in entry:
                    trial.report(entry["valid_mrr"], entry["epoch"])
                    if entry["epoch"] < settings.epochs and trial.should_prune():
                        return "pruned"
        finally:
            if trainer.step is not None and trainer.step.compiled:
                torch.compiler.reset()  # or later trials would pass torch's limit on recompiling
        return "complete"

    def __call__(self, trial: "optuna.Trial", changes: Mapping[str, Any]) -> dict[str, Any]:
        """The trial's ``state``, its best ``valid_mrr`` if it has a usable one, and what it ran."""
        log: list[Epoch] = []
        started = time.monotonic()
        error = None
        try:
            with memory.explaining_memory_errors(training=True):
                state = self._train(trial, changes, log)
        except _OutOfTime:
            state = "stopped"
        except Diverged:
            state = "diverged"
            error = "The loss became NaN."
        except InputError as cause:  # such as settings that do not fit each other or the memory
            state = "failed"
            error = str(cause)
        rates = [] if error else [entry["valid_mrr"] for entry in log if "valid_mrr" in entry]
        return {
            "state": state,
            "valid_mrr": max(rates, default=None),
            "epochs": len(log),
            "seconds": time.monotonic() - started,
            "settings": dict(changes),
            "error": error,
        }
