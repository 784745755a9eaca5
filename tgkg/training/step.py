"""One training step: eager, compiled, or replayed as a CUDA graph."""

import torch
from torch import Tensor

from tgkg.data.history import Batch, History
from tgkg.models.base import Model
from tgkg.models.settings import Settings
from tgkg.training import hardware, processes
from tgkg.training.optimizers import make_optimizer

_EAGER_STEPS = 2  # before capture, so that indexes, optimiser state and compiled code exist
_GPU_STEPS_TO_COMPILE = 1000
_CPU_WORK_TO_COMPILE = 1e13  # queries × weights over the whole run: some minutes on a laptop


def _should_compile(model: Model, history: History, steps_per_epoch: int) -> bool:
    settings = model.settings
    if history.device.type == "cuda":
        long_run = steps_per_epoch * settings.epochs >= _GPU_STEPS_TO_COMPILE
    else:
        long_run = model.epoch_work(history) * settings.epochs >= _CPU_WORK_TO_COMPILE
    wanted = {"auto": long_run, "always": True, "never": False}[settings.compile]
    return settings.tuned and wanted and hardware.can_compile(history.device)


def _takes_sparse_gradients(settings: Settings, device: torch.device) -> bool:
    """Plain Adagrad leaves a row without a gradient as it is. A GPU gains more from capturing the step."""
    plain = settings.optimizer == "adagrad" and not (settings.weight_decay or settings.clip)
    return plain and settings.tuned and device.type == "cpu" and processes.count() == 1


class Step:
    """Updates a model on one batch a call, by the fastest path that its settings and the machine allow."""

    def __init__(self, model: Model, history: History, steps_per_epoch: int) -> None:
        self.model, self.history = model, history
        self.sparse = _takes_sparse_gradients(model.settings, history.device) and model.use_sparse_gradients()
        self.compiled = not self.sparse and _should_compile(model, history, steps_per_epoch)
        if self.compiled:
            model.compile_parts(history.device)
        self.weights: list[Tensor] = [weight for weight in model.parameters() if weight.requires_grad]
        self.optimizer = make_optimizer(self.weights, model.settings, self.compiled, self.sparse)
        tuned, on_gpu = model.settings.tuned, history.device.type == "cuda"
        self.bfloat16 = (
            tuned and hardware.has_bfloat16(history.device) and (on_gpu or not model.varying_sizes)
        )
        self.captured = tuned and on_gpu and model.fixed_shapes and processes.count() == 1
        self._stream = torch.cuda.Stream() if self.captured else None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0

    def __call__(self, batch: Batch, lr: float) -> Tensor:
        """Takes the step, and returns its loss without waiting for the device."""
        self.optimizer.param_groups[0]["lr"].fill_(lr)
        if self._stream is None:
            return self._update(batch)
        self._calls += 1
        if self._calls <= _EAGER_STEPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                loss = self._update(batch)
            self._stream.synchronize()
            return loss
        if self._graph is None:
            self._inputs, self._graph = Batch(*map(torch.clone, batch)), torch.cuda.CUDAGraph()
            self.optimizer.zero_grad()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._loss = self._update(self._inputs)
        torch._foreach_copy_(list(self._inputs), list(batch))
        self._graph.replay()
        return self._loss

    @torch.enable_grad()
    def _backward(self, batch: Batch, share: float = 1.0) -> Tensor:
        with torch.autocast(self.history.device.type, torch.bfloat16, self.bfloat16, not self.captured):
            loss = self.model.loss(batch, self.history)
        loss = loss if share == 1 else loss * share
        loss.backward()
        return loss.detach().float()

    def _shared_backward(self, batch: Batch) -> Tensor:
        """Each process takes every n-th query, and the gradients add up to those of the whole batch."""
        part = batch.take(slice(processes.number(), None, processes.count()))
        share = float((part.entry >= 0).sum() / (batch.entry >= 0).sum())
        loss = self._backward(part, share) if share else torch.zeros((), device=self.history.device)
        users = loss.new_tensor([weight.grad is not None for weight in self.weights])
        gradients = [
            torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in self.weights
        ]
        processes.add_up([loss, users, *gradients])
        for weight, gradient, used in zip(self.weights, gradients, users.tolist(), strict=True):
            weight.grad = gradient if used else None
        return loss

    def _update(self, batch: Batch) -> Tensor:
        self.optimizer.zero_grad()
        loss = self._backward(batch) if processes.count() == 1 else self._shared_backward(batch)
        if self.model.settings.clip:
            torch.nn.utils.clip_grad_norm_(self.weights, self.model.settings.clip)
        with torch.sparse.check_sparse_tensor_invariants(False):  # torch warns if this is left unsaid
            self.optimizer.step()
        return loss
