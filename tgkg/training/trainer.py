"""The training loop."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NotRequired, TypedDict

import numpy as np
import torch
from torch import Tensor

from tgkg import devices
from tgkg.data.history import Batch, History
from tgkg.models.base import Model
from tgkg.models.weights import load_weights, trainable, waiting, weights_of
from tgkg.training import processes
from tgkg.training.budget import Budget
from tgkg.training.optimizers import rate_factor
from tgkg.training.pace import Pace
from tgkg.training.step import Step

_SHAPING = 2**31  # stands for an epoch that no training reaches


class Diverged(ArithmeticError):
    """The loss or a weight is no longer finite. Its argument is the loss."""


class Epoch(TypedDict):
    """One entry of the log."""

    epoch: int
    loss: float
    seconds: float
    valid_mrr: NotRequired[float]
    share: NotRequired[float]  # of its batches, if there was no time for all


def seeded_for(seed: int, epoch: int, device: torch.device) -> AbstractContextManager[None]:
    """Seeds all generators for one epoch, so that a resumed run draws what an unbroken one would."""
    return devices.seeded(int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0]), device)


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def batches_of(model: Model, history: History) -> Sequence[Batch]:
    """One epoch's batches, even from a model that yields them."""
    batches = model.batches(history)
    return batches if hasattr(batches, "__getitem__") else list(batches)


def best_epoch_of(log: Sequence[Epoch]) -> int:
    """The epoch with the highest validation MRR, the earliest on a tie; or else the latest."""
    validated = [entry for entry in log if "valid_mrr" in entry]
    return max(validated, key=lambda entry: entry["valid_mrr"])["epoch"] if validated else len(log)


def best_weights_in(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The weights of the best epoch, from a saved :meth:`Trainer.state`."""
    return _under("best.", state) or _under("model.", state)


class Trainer:
    """Trains a model by its settings, and keeps the weights that did best on validation.

    Args:
        model: The model, on the history's device.
        history: The training facts.
        validate: Returns the model's validation MRR. Without it the latest weights count as the best.
        seed: The seed of shuffling and dropout.
        pace: Keeps it within a time.

    Attributes:
        log: For each finished epoch, its ``epoch``, ``loss``, ``seconds`` and any ``valid_mrr``.
    """

    def __init__(
        self,
        model: Model,
        history: History,
        validate: Callable[[], float] | None = None,
        seed: int = 0,
        pace: Pace | None = None,
    ) -> None:
        self.model = model
        self.history = history
        self.validate = validate
        self.seed = seed
        self.pace = pace or Pace(Budget())
        self.log: list[Epoch] = []
        self._best: dict[str, Tensor] = {}
        self._saved_optimizer: dict[str, Tensor] = {}
        self.step: Step | None = None
        if waiting(model):
            self._settle_shapes()

    @torch.no_grad()
    def _settle_shapes(self) -> None:
        """Lazy parameters learn their shapes from a first call, which the optimiser must wait for."""
        was_training = self.model.training
        with seeded_for(self.seed, _SHAPING, self.history.device):
            self.model.eval().loss(batches_of(self.model, self.history)[0], self.history)
        self.model.train(was_training)

    @property
    def best_epoch(self) -> int:
        """The epoch with the highest validation MRR, the earliest on a tie; or else the latest."""
        return best_epoch_of(self.log)

    def _out_of_patience(self) -> bool:
        since_best = sum("valid_mrr" in entry for entry in self.log[self.best_epoch :])
        return 0 < self.model.settings.patience <= since_best

    def epochs(
        self, last: int | None = None, track: Callable[[Sequence[Batch]], Iterator[Batch]] = iter
    ) -> Iterator[Epoch]:
        """Trains up to epoch ``last`` or an early stop, and yields each epoch's entry in the log.

        Args:
            last: By default the settings' ``epochs``, which always set the schedule's length.
            track: Iterates over an epoch's batches, to show progress.

        Raises:
            Diverged: The run must stop. :meth:`best_weights` is still good.
        """
        settings = self.model.settings
        last = settings.epochs if last is None else last
        learns = bool(trainable(self.model))
        first = len(self.log)
        is_last = not learns or first >= last
        while not (is_last or self._out_of_patience()):
            with seeded_for(self.seed, len(self.log) + 1, self.history.device):
                entry = self._train_epoch(track, first, last)
                is_last = entry["epoch"] == last or self.pace.is_over()
                due = is_last or entry["epoch"] % settings.validate_every == 0
                if self.validate is not None and due:
                    mrr = self.pace.validated(partial(self._validated, self.validate), is_last)
                    if mrr is not None:
                        entry["valid_mrr"] = mrr
            self.log.append(entry)
            if self.best_epoch == entry["epoch"]:
                self._best = {name: value.clone() for name, value in weights_of(self.model).items()}
            yield entry

    def _train_epoch(
        self, track: Callable[[Sequence[Batch]], Iterator[Batch]], first: int, last: int
    ) -> Epoch:
        """The next epoch of a call that trains from after epoch ``first`` up to ``last``."""
        settings = self.model.settings
        done = len(self.log)
        started = time.perf_counter()
        batches = batches_of(self.model.train(), self.history)
        taken = 0

        def steps() -> Iterator[tuple[Batch, float]]:
            nonlocal taken
            for position, batch in self.pace.through(track(batches), len(batches), last - done):
                taken += 1
                epoch = max(done + (position + 0.5) / len(batches), first + self.pace.used * (last - first))
                yield batch, settings.lr * rate_factor(settings.schedule, epoch / settings.epochs)

        loss = self.learn(steps(), len(batches))
        entry = Epoch(epoch=done + 1, loss=loss, seconds=time.perf_counter() - started)
        if taken < len(batches):
            entry["share"] = taken / len(batches)
        return entry

    def learn(self, steps: Iterable[tuple[Batch, float]], steps_per_epoch: int) -> float:
        """Takes a step on each batch at its rate, and returns the mean loss."""
        device = self.history.device
        self.model.train()
        step = self.step = self.step or self._make_step(steps_per_epoch)
        step.history = self.history
        total = torch.zeros((), device=device)
        count = 0
        for batch, rate in steps:
            total += step(batch, rate)
            count += 1
            if not (devices.profile(device).queues_work or total.isfinite()):
                break
        loss = float(total) / count
        if not (math.isfinite(loss) and torch.nn.utils.get_total_norm(step.weights).isfinite()):
            raise Diverged(loss)
        processes.copy_from_first(self.model.buffers())
        devices.synchronize(device)
        return loss

    def _make_step(self, steps_per_epoch: int) -> Step:
        step = Step(self.model, self.history, steps_per_epoch)
        for name, value in self._saved_optimizer.items():
            position, key = name.split(".")
            weight = step.weights[int(position)]
            step.optimizer.state[weight][key] = value.to(weight.device, copy=True)
        self._saved_optimizer = {}
        return step

    def _validated(self, validate: Callable[[], float]) -> float:
        self.model.eval()
        with torch.compiler.set_stance("force_eager"):
            return validate()

    def best_weights(self) -> dict[str, Tensor]:
        """The weights of :attr:`best_epoch`."""
        return self._best or weights_of(self.model)

    def state(self) -> dict[str, Tensor]:
        """All tensors that :meth:`restore` needs, after an epoch."""
        assert self.step is not None
        tensors = {f"model.{name}": value for name, value in weights_of(self.model).items()}
        if self.best_epoch < len(self.log):
            tensors |= {f"best.{name}": value for name, value in self._best.items()}
        for position, weight in enumerate(self.step.weights):
            moments = self.step.optimizer.state.get(weight, {})
            tensors |= {f"optimizer.{position}.{key}": value for key, value in moments.items()}
        return tensors

    def restore(self, log: Sequence[Epoch], tensors: Mapping[str, Tensor]) -> None:
        """Continues from a saved :attr:`log` and :meth:`state`."""
        self.log = list(log)
        load_weights(self.model, _under("model.", tensors))
        self._best = best_weights_in(tensors)
        self._saved_optimizer = _under("optimizer.", tensors)
