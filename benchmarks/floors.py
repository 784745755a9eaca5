"""The least time that a training step's arithmetic and memory traffic need on this machine."""

import functools
from collections import Counter
from typing import Any

import torch
from common import seconds
from torch.utils._python_dispatch import TorchDispatchMode

from tgkg.data import Batch, History
from tgkg.models import Model
from tgkg.nn.products import linear

_LARGE = 2**27  # multiply-adds from which a product is timed at its own shape


class _Products(TorchDispatchMode):
    """Counts the matrix products that run, by shape."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes: Counter[tuple[int, int, int]] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm, torch.ops.aten.bmm):
            left, right = args[-2:]
            self.shapes[left.numel() // max(left.size(-1), 1), left.size(-1), right.size(-1)] += 1
        elif func.overloadpacket in (torch.ops.aten.convolution, torch.ops.aten.convolution_backward):
            backward = func.overloadpacket is torch.ops.aten.convolution_backward
            image, weight = args[backward : backward + 2]  # tgkg.nn.products.linear's
            self.shapes[image.size(-1), weight.size(1), weight.size(0)] += (
                sum(args[-1][:2]) if backward else 1
            )
        return func(*args, **(kwargs or {}))


@functools.cache
def _product_seconds(shape: tuple[int, int, int], dtype: torch.dtype, device: torch.device) -> float:
    rows, inner, columns = shape
    left, right = (torch.randn(size, inner, device=device).to(dtype) for size in (rows, columns))
    calls, out = 20 if device.type == "cuda" else 1, left @ right.T
    ways = (
        functools.partial(linear, left, right),
        functools.partial(torch.mm, left, right.T.contiguous(), out=out),
    )
    return (
        min(seconds(lambda way=way: [way().shape for _ in range(calls)], device, 3) for way in ways) / calls
    )


def step_floor(
    model: Model, batches: list[Batch], history: History, dtype: torch.dtype
) -> tuple[float, float]:
    """The mean seconds of a step's matrix products alone, and of the optimiser's reads and writes alone."""
    device = history.device
    with torch.compiler.set_stance("force_eager"), _Products() as products:
        for batch in batches:
            model.zero_grad()
            model.train().loss(batch, history).backward()
    per_operation = _product_seconds((2048,) * 3, dtype, device) / 2048**3
    arithmetic = 0.0
    for (rows, inner, columns), count in products.shapes.items():
        work = rows * inner * columns
        ideal = work * per_operation
        own_shape = work >= _LARGE and len(products.shapes) <= 6
        arithmetic += count * (
            _product_seconds((rows, inner, columns), dtype, device) if own_shape else ideal
        )
    source = torch.randn(2**26, device=device)
    target = torch.empty_like(source)
    per_byte = seconds(lambda: target.copy_(source), device, repeats=5) / (2 * source.nbytes)
    passes = 5 if model.settings.optimizer == "adagrad" else 7  # weight and moments both ways, gradient once
    gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
    updated = sum((part.coalesce().values() if part.is_sparse else part).nbytes for part in gradients)
    return arithmetic / len(batches), passes * per_byte * updated
