"""All of tgkg's uses of torch's private names. Any release may change those, so each has a test."""

from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor


def reshaped(x: Tensor, *shape: int) -> Tensor:
    """A view of a temporary ``x`` that autograd takes for a new tensor: cheap to change in place."""
    return torch.ops.aten._unsafe_view(x.contiguous(), shape)


def writes_to(x: Tensor) -> int:
    """A number that rises when ``x`` is changed in place. It stays 0 for a tensor of inference mode."""
    return 0 if x.is_inference() else x._version


def mark_varying(x: Tensor, dim: int) -> None:
    """Has the compiler write code for any size of this dimension."""
    torch._dynamo.maybe_mark_dynamic(x, dim)


def options_for_varying_sizes() -> dict[str, Any]:
    """Options of :func:`torch.compile` without a fusion that picks kernels by size, and so compiles again."""
    name = "triton.mix_order_reduction"
    return {name: False} if name in torch._inductor.list_options() else {}


def backward_without_autocast() -> AbstractContextManager[Any]:
    """Has the compiler assume that the backward pass runs outside autocast, as it does."""
    from torch._functorch import config

    return config.patch(backward_pass_autocast="off")
