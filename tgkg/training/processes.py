"""Training in several processes, as ``torchrun`` starts them."""

import atexit
import os
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from tgkg.data.history import Batch, History
from tgkg.devices import profile
from tgkg.errors import InputError
from tgkg.models.base import distinct_queries


def join(device: torch.device) -> None:
    """Joins the other processes, if ``torchrun`` started some."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        dist.init_process_group(profile(device).collectives)
        atexit.register(dist.destroy_process_group)


def count() -> int:
    """The number of processes."""
    return dist.get_world_size() if dist.is_initialized() else 1


def number() -> int:
    """This process's number. Process 0 alone prints and writes."""
    return dist.get_rank() if dist.is_initialized() else 0


def from_first[Value](compute: Callable[[], Value]) -> Value:
    """The result of calling ``compute`` in process 0 only. A user's mistake is raised in all."""
    if count() == 1:
        return compute()
    box: list[Any] = [None, None]
    try:
        box[0] = compute() if number() == 0 else None
    except InputError as error:
        box[1] = str(error)
    dist.broadcast_object_list(box)
    if box[1] is not None:
        raise InputError(box[1])
    return box[0]


def share_of(batch: Batch, history: History, fixed_shapes: bool) -> Batch | None:
    """This process's part of a batch, or ``None`` if there is too little to go round.

    The answers to one query stay together, as a loss may weigh them against each other. A model with
    ``fixed_shapes`` needs one size at every step, and gets every n-th row.
    """
    if fixed_shapes:
        return batch.take(slice(number(), None, count())) if len(batch.time) >= count() else None
    subjects, *_, query = distinct_queries(batch.subject, batch.relation, batch.time, history)
    return batch.take(query * count() // len(subjects) == number()) if len(subjects) >= count() else None


def add_up(tensors: list[Tensor]) -> None:
    """Replaces each tensor by its sum over the processes, in one exchange."""
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    dist.all_reduce(flat)
    for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(total.view_as(tensor))


def copy_from_first(tensors: Iterable[Tensor]) -> None:
    """Gives every process the values of process 0."""
    for tensor in tensors if count() > 1 else ():
        if tensor.layout == torch.strided:  # a sparse buffer is a structure, which training leaves alone
            dist.broadcast(tensor, 0)
