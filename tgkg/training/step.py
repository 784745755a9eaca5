"""One training step: eager, compiled, or replayed as a CUDA graph."""

import logging
import os
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

from tgkg import devices
from tgkg.data.history import Batch, History
from tgkg.errors import InputError, gist
from tgkg.models.base import Model
from tgkg.models.weights import trainable
from tgkg.nn.shares import sharing
from tgkg.training import processes
from tgkg.training.optimizers import CapturableAdagrad, as_real, make_optimizer
from tgkg.training.replay import Replay

logger = logging.getLogger(__name__)

_WARM_UP_STEPS = 2  # before capture, so that indexes, optimiser state and compiled code exist
_USUAL_CXX = {"win32": "cl", "darwin": "clang++"}.get(sys.platform, "g++")
# Small tables stay in float32 on purpose, and TeRDy's Fourier transforms are as fast uncompiled.
_IDLE_ADVICE = "TensorFloat32 tensor cores|Torchinductor does not support code generation for complex"


def precision_for(model: Model, device: torch.device) -> torch.dtype:
    """The type in which training multiplies large matrices. Weights and evaluation stay in float32."""
    learns = model.settings.epochs > 0 and bool(trainable(model))
    pays = not (model.varying_sizes and devices.profile(device).kernel_per_size)
    lowered = (
        learns and model.allows_bfloat16 and model.settings.tuned and pays and devices.has_bfloat16(device)
    )
    return torch.bfloat16 if lowered else torch.float32


def _should_compile(model: Model, history: History, steps_per_epoch: int) -> bool:
    settings = model.settings
    profile = devices.profile(history.device)
    if not settings.tuned or settings.compile != "auto":
        return settings.tuned and settings.compile == "always"
    return (
        steps_per_epoch * settings.epochs >= profile.steps_to_compile
        or model.epoch_work(history) * settings.epochs >= profile.work_to_compile
    )


def _takes_sparse_gradients(model: Model, device: torch.device) -> bool:
    """Plain Adagrad leaves a row without a gradient as it is."""
    settings = model.settings
    plain = settings.optimizer == "adagrad" and not (settings.weight_decay or settings.clip)
    return plain and settings.tuned and devices.profile(device).sparse_updates and processes.count() == 1


def _announce_failure(saving: str, cause: str) -> None:
    logger.warning(f"Training goes on more slowly, as {saving} failed: {cause}.")


class Step:
    """Updates a model on one batch a call, by the fastest path that its settings and the machine allow.

    Attributes:
        precision: See :func:`precision_for`.
        sparse: Whether the entities' tables get sparse updates.
        compiled: Whether any of the step is compiled. It turns false if that fails.
        captured: The same for replaying it as a CUDA graph.
    """

    def __init__(self, model: Model, history: History, steps_per_epoch: int) -> None:
        self.model = model
        self.history = history
        device = history.device
        self.precision = precision_for(model, device)
        self.sparse = _takes_sparse_gradients(model, device) and model.use_sparse_gradients()
        self.weights = trainable(model)
        self.optimizer = make_optimizer(model, self.sparse)
        self.compiled = self._compiling_failed = False
        if not self.sparse and _should_compile(model, history, steps_per_epoch):
            self._compile()
        replays = model.settings.tuned and model.fixed_shapes and devices.profile(device).captures
        self._replay = Replay(device) if replays and processes.count() == 1 else None
        self._calls = 0

    @property
    def captured(self) -> bool:
        return self._replay is not None and self._replay.graph is not None

    def _compile(self) -> None:
        device = self.history.device
        compiler = os.environ.get("CXX", _USUAL_CXX)
        try:
            self.compiled = self.model.compile_parts(device) is not False
            if isinstance(self.optimizer, CapturableAdagrad):
                self.optimizer.compile()
                self.compiled = True
            if self.compiled and devices.profile(device).needs_cxx and not shutil.which(compiler):
                raise FileNotFoundError(f"the C++ compiler {compiler} is not installed")
        except Exception as error:
            self.compiled = False
            self._compiling_failed = True
            _announce_failure("compiling", gist(error))

    def __call__(self, batch: Batch, lr: float) -> Tensor:
        """Takes the step, and returns its loss without waiting for the device."""
        self.optimizer.param_groups[0]["lr"].fill_(lr)
        self._calls += 1
        if self._calls <= _WARM_UP_STEPS:
            with self._warming_up():
                return self._update_or_stop_compiling(batch)
        if self._replay is not None and not self.captured:
            self.optimizer.zero_grad()
            try:
                self._replay.capture(self._update, batch)
            except Exception as error:
                self._replay = None
                _announce_failure("capturing the step as a CUDA graph", gist(error))
        return self._update_or_stop_compiling(batch) if self._replay is None else self._replay(batch)

    @contextmanager
    def _warming_up(self) -> Iterator[None]:
        with warnings.catch_warnings(), self._replay.warming_up() if self._replay else nullcontext():
            warnings.filterwarnings("ignore", _IDLE_ADVICE)
            yield

    def _mark_state(self) -> Callable[[], None]:
        """A function that undoes what half a step does to the random generators and the batch statistics."""
        rewind_generators = devices.mark_generators(self.history.device)
        saved = [(buffer, buffer.clone()) for buffer in self.model.buffers()]

        def rewind() -> None:
            rewind_generators()
            for buffer, before in saved:
                buffer.copy_(before)

        return rewind

    def _update_or_stop_compiling(self, batch: Batch) -> Tensor:
        """Code is compiled when it first runs. An error that the eager step lacks is the compiler's."""
        if not self.compiled:
            return self._update(batch)
        rewind = self._mark_state() if self._calls == 1 else None
        try:
            return self._update(batch)
        except Exception as error:
            cause = gist(error)
        self.compiled = False
        self._compiling_failed = True
        if rewind is not None:
            rewind()
        loss = self._update(batch)
        _announce_failure("compiling", cause)
        return loss

    def _stance(self) -> AbstractContextManager[Any]:
        return torch.compiler.set_stance("force_eager") if self._compiling_failed else nullcontext()

    def _update(self, batch: Batch) -> Tensor:
        with self._stance():
            self.optimizer.zero_grad()
            loss = self._backward(batch) if processes.count() == 1 else self._shared_backward(batch)
            if self.model.settings.clip:
                torch.nn.utils.clip_grad_norm_(self.weights, self.model.settings.clip)
            with torch.sparse.check_sparse_tensor_invariants(False):  # torch warns if this is left unsaid
                self.optimizer.step()
        return loss

    @torch.enable_grad()
    def _backward(self, batch: Batch, share: float = 1.0) -> Tensor:
        lowered = self.precision == torch.bfloat16
        keeps_casts = self._replay is None
        with torch.autocast(self.history.device.type, torch.bfloat16, lowered, keeps_casts):
            loss = self.model.loss(batch, self.history)
        loss = loss if share == 1 else loss * share
        if loss.numel() != 1:
            raise InputError(f"A loss is one number, the batch's mean, and not {tuple(loss.shape)} of them.")
        if not loss.requires_grad:
            raise InputError(
                "The loss depends on no weight of the model. If it learns nothing, set epochs=0."
            )
        loss.backward()
        for weight in () if self.sparse else self.weights:
            if weight.grad is not None and weight.grad.is_sparse:
                weight.grad = weight.grad.to_dense()
        return loss.detach().float()

    def _shared_backward(self, batch: Batch) -> Tensor:
        """Leaves in every process the gradient of the whole batch."""
        part = processes.share_of(batch, self.history, self.model.fixed_shapes)
        if part is None:
            loss = self._backward(batch, 1 / processes.count())
        else:
            with sharing():
                loss = self._backward(part, float((part.entry >= 0).sum() / (batch.entry >= 0).sum()))
        users = loss.new_tensor([weight.grad is not None for weight in self.weights])
        gradients = [
            torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in self.weights
        ]
        processes.add_up([loss, users, *map(as_real, gradients)])
        for weight, gradient, used in zip(self.weights, gradients, users.tolist(), strict=True):
            weight.grad = gradient if used else None
        return loss
