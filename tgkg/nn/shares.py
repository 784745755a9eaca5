"""Sums over a whole batch, while each of several processes holds a share of it.

Most losses are a mean over queries, so the shares' gradients simply add up. A term that joins the queries of
a batch, such as a batch statistic, must go through :func:`total`. Outside the trainer that changes nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

_add_up: Callable[[Tensor], Tensor] | None = None


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        x = x.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(x)
        return x

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> Tensor:
        return _Total.apply(slope)


@cache
def _uncompiled_total() -> Callable[[Tensor], Tensor]:
    """Made at first use, as it imports the compiler."""
    return torch.compiler.disable(lambda x: _Total.apply(x))


@contextmanager
def sharing() -> Iterator[None]:
    """While this lasts, every process must run the same loss on its own share."""
    global _add_up
    _add_up = _uncompiled_total()
    try:
        yield
    finally:
        _add_up = None


def is_shared() -> bool:
    """Whether other processes hold some of the batch."""
    return _add_up is not None


def total(x: Tensor) -> Tensor:
    """The sum of ``x`` over the shares, with its gradient."""
    return x if _add_up is None else _add_up(x)


def with_other_shares(ids: Tensor, size: int) -> Tensor:
    """``ids``, which are below ``size``, and then those of the other shares."""
    if _add_up is None:
        return ids
    counts = torch.bincount(ids, minlength=size)
    return torch.cat([ids, torch.repeat_interleave(total(counts) - counts)])
