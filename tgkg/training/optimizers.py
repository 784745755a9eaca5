"""Optimisers that a CUDA graph can replay, and the learning-rate schedules."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from tgkg.devices import profile
from tgkg.errors import InputError
from tgkg.models.base import Model
from tgkg.models.weights import trainable
from tgkg.training.muon import Muon

_RISE = 0.15  # the share of a cycle in which the rate rises,
_FIRST_RATE = 0.04  # from this share of the highest
_EPSILON = 1e-10  # as in torch's Adagrad


def as_real(tensor: Tensor) -> Tensor:
    """A view with the two parts of each complex number side by side."""
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _adagrad(
    weights: list[Tensor], gradients: list[Tensor], sums: list[Tensor], lr: Tensor, decay: float
) -> None:
    for parts in zip(weights, gradients, sums, strict=True):
        weight, gradient, total = map(as_real, parts)
        gradient = gradient.add(weight, alpha=decay) if decay else gradient
        weight.sub_(lr * gradient / (total.addcmul_(gradient, gradient).sqrt() + _EPSILON))


class CapturableAdagrad(torch.optim.Optimizer):
    """Adagrad with its rate in a tensor, which torch's own cannot capture."""

    def __init__(self, parameters: Iterable[Tensor], lr: Tensor, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self._update = _adagrad
        for weight in self.param_groups[0]["params"]:
            self.state[weight] = {"sum": torch.zeros_like(weight), "step": torch.zeros(())}

    def compile(self) -> None:
        """Fuses each weight's update into one kernel."""
        self._update = torch.compile(_adagrad, dynamic=False)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        weights = [weight for weight in group["params"] if weight.grad is not None]
        gradients = [weight.grad for weight in weights]
        sums = [self.state[weight]["sum"] for weight in weights]
        self._update(weights, gradients, sums, group["lr"], group["weight_decay"])


def make_optimizer(model: Model, sparse: bool) -> torch.optim.Optimizer:
    """The optimiser that the settings name. Its rate is a tensor on the parameters' device."""
    settings = model.settings
    parameters = trainable(model)
    if any(weight.layout != torch.strided for weight in parameters):
        raise InputError(
            "No optimizer takes a parameter that is a sparse tensor. Learn its values as a dense one."
        )
    device = parameters[0].device
    decay = settings.weight_decay
    capturable = profile(device).captures
    fused = not (sparse or any(weight.is_complex() for weight in parameters))
    lr = torch.tensor(settings.lr, device=device)
    if settings.optimizer == "muon":
        return Muon(model, parameters, lr, weight_decay=decay, fused=fused, capturable=capturable)
    if settings.optimizer != "adagrad":
        kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        return kind(parameters, lr, weight_decay=decay, fused=fused, capturable=capturable)
    if capturable:
        return CapturableAdagrad(parameters, lr, decay)
    return torch.optim.Adagrad(parameters, lr, weight_decay=decay, fused=fused)


def rate_factor(schedule: str, progress: float) -> float:
    """The share of the highest rate to use when ``progress`` of training, from 0 to 1, is done."""
    if schedule == "linear":
        return min(1.0, 2 * (1 - progress))
    if schedule == "cycle":
        if progress < _RISE:
            return _FIRST_RATE + (1 - _FIRST_RATE) * (1 - math.cos(math.pi * progress / _RISE)) / 2
        return (1 + math.cos(math.pi * (progress - _RISE) / (1 - _RISE))) / 2
    return 1.0
