"""Optimisers that a CUDA graph can replay, and the learning-rate schedules."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from tgkg.models.settings import Settings


def _adagrad(
    weights: list[Tensor], gradients: list[Tensor], sums: list[Tensor], lr: Tensor, decay: float
) -> None:
    for weight, gradient, total in zip(weights, gradients, sums, strict=True):
        gradient = gradient.add(weight, alpha=decay) if decay else gradient
        weight.sub_(lr * gradient / (total.addcmul_(gradient, gradient).sqrt() + 1e-10))


class CapturableAdagrad(torch.optim.Optimizer):
    """Adagrad with its rate in a tensor, which torch's own cannot capture. ``update`` may be compiled."""

    def __init__(self, parameters: Iterable[Tensor], lr: Tensor, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self.update = _adagrad
        for weight in self.param_groups[0]["params"]:
            self.state[weight] = {"sum": torch.zeros_like(weight), "step": torch.zeros(())}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        weights = [weight for weight in group["params"] if weight.grad is not None]
        gradients, sums = (
            [weight.grad for weight in weights],
            [self.state[weight]["sum"] for weight in weights],
        )
        self.update(weights, gradients, sums, group["lr"], group["weight_decay"])


def make_optimizer(
    parameters: list[Tensor], settings: Settings, compiled: bool, sparse: bool
) -> torch.optim.Optimizer:
    """The optimiser that ``settings`` name. Its rate is a tensor on the parameters' device."""
    on_gpu, decay = parameters[0].is_cuda, settings.weight_decay
    lr = torch.tensor(settings.lr, device=parameters[0].device)
    if settings.optimizer != "adagrad":
        kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        return kind(parameters, lr, weight_decay=decay, fused=True, capturable=on_gpu)
    if not on_gpu:
        return torch.optim.Adagrad(parameters, lr, weight_decay=decay, fused=not sparse)
    optimizer = CapturableAdagrad(parameters, lr, decay)
    if compiled:
        optimizer.update = torch.compile(_adagrad, dynamic=False)
    return optimizer


def rate_factor(schedule: str, progress: float) -> float:
    """The share of the highest rate to use when ``progress`` of training, from 0 to 1, is done."""
    if schedule == "linear":
        return min(1.0, 2 * (1 - progress))
    if schedule == "cycle":
        rise, start = 0.15, 0.04
        if progress < rise:
            return start + (1 - start) * (1 - math.cos(math.pi * progress / rise)) / 2
        return (1 + math.cos(math.pi * (progress - rise) / (1 - rise))) / 2
    return 1.0
