"""Training in several processes, as ``torchrun`` starts them."""

import atexit
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

Value = TypeVar("Value")


def join(device: torch.device) -> None:
    """Joins the other processes, if ``torchrun`` started some."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)


def count() -> int:
    """The number of processes."""
    return dist.get_world_size() if dist.is_initialized() else 1


def number() -> int:
    """This process's number. Process 0 alone prints and writes."""
    return dist.get_rank() if dist.is_initialized() else 0


def from_first(compute: Callable[[], Value]) -> Value:
    """The result of calling ``compute`` in process 0 only."""
    box: list[Any] = [compute() if number() == 0 else None]
    if count() > 1:
        dist.broadcast_object_list(box)
    return box[0]


def add_up(tensors: list[Tensor]) -> None:
    """Replaces each tensor by its sum over the processes, in one exchange."""
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    dist.all_reduce(flat)
    for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(total.view_as(tensor))


def copy_from_first(tensors: Iterable[Tensor]) -> None:
    """Gives every process the values of process 0."""
    for tensor in tensors if count() > 1 else ():
        dist.broadcast(tensor, 0)
