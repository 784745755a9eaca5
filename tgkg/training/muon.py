"""Muon (Jordan et al., 2024) for the matrices of linear layers, with AdamW for all other weights."""

from typing import Any

import torch
from torch import Tensor

_BETAS = (0.9, 0.99)
_STEP_SIZE = 0.1  # the root mean square of a matrix's update, at a rate of 1
_NARROWEST = 5  # a matrix with a shorter side is a few vectors, which AdamW takes
_QUINTIC = (3.4445, -4.775, 2.0315)  # five rounds of it bring singular values near 1
_ROUNDS = 5


def orthogonalised(matrix: Tensor) -> Tensor:
    """``matrix`` with the same singular vectors, and singular values near 1."""
    if matrix.size(0) > matrix.size(1):
        return orthogonalised(matrix.T).T
    first, third, fifth = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=third, alpha=fifth), matrix, beta=first
        )
    return matrix


class Muon(torch.optim.AdamW):
    """Steps each matrix along its orthogonalised momentum.

    torch's own class takes only matrices, and multiplies in bfloat16, which many CPUs must emulate.
    """

    def __init__(self, model: torch.nn.Module, weights: list[Tensor], lr: Tensor, **options: Any) -> None:
        linear = {layer.weight for layer in model.modules() if isinstance(layer, torch.nn.Linear)}
        chosen = {weight for weight in linear if min(weight.shape) >= _NARROWEST and not weight.is_complex()}
        self.matrices = [weight for weight in weights if weight in chosen]
        others = [weight for weight in weights if weight not in chosen]
        super().__init__([{"params": others}], lr, _BETAS, **options)

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        for matrix in self.matrices:
            matrix.grad = None

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        super().step()
        lr, decay = (self.param_groups[0][key] for key in ("lr", "weight_decay"))
        kept = 1 - lr * decay
        for matrix in self.matrices:
            if matrix.grad is None:
                continue
            state = self.state[matrix]
            if not state:
                state["momentum"] = torch.zeros_like(matrix)
            momentum = state["momentum"].lerp_(matrix.grad, 1 - _BETAS[0])
            direction = orthogonalised(matrix.grad.lerp(momentum, _BETAS[0]))
            matrix.mul_(kept).addcmul_(direction, lr, value=-_STEP_SIZE * max(matrix.shape) ** 0.5)
