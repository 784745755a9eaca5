"""A model's weights, whichever kinds of parameter it has: lazy, frozen, sparse or complex."""

import zlib
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from tgkg.errors import InputError


class OtherWeights(InputError):
    """Stored weights that the model has no place for, or that leave some of its places empty."""


def waiting(model: torch.nn.Module) -> set[int]:
    """The ids of the tensors of each lazy layer that has not been called. Even its bias is not yet set."""
    layers = ([*layer.parameters(recurse=False), *layer.buffers(recurse=False)] for layer in model.modules())
    return {id(tensor) for tensors in layers if any(map(is_lazy, tensors)) for tensor in tensors}


def trainable(model: torch.nn.Module) -> list[Tensor]:
    """The parameters that training changes."""
    unset = waiting(model)
    return [weight for weight in model.parameters() if weight.requires_grad and id(weight) not in unset]


def weights_of(model: torch.nn.Module) -> dict[str, Tensor]:
    """The parameters and buffers that have values."""
    state = model.state_dict(keep_vars=True)
    if other := [name for name, value in state.items() if not isinstance(value, Tensor)]:
        raise InputError(f"A run stores only tensors, and the model's {other[0]} is none. Use a buffer.")
    unset = waiting(model)
    return {name: value.detach() for name, value in state.items() if id(value) not in unset}


def _replace_sparse(model: torch.nn.Module, name: str, own: Tensor, value: Tensor) -> Tensor:
    """Gives a sparse buffer the stored structure. Copying cannot change its number of entries."""
    value = value if value.layout == own.layout else value.to_sparse(layout=own.layout)
    place, _, key = name.rpartition(".")
    if not isinstance(own, torch.nn.Parameter):
        setattr(model.get_submodule(place), key, value.to(own.device, copy=True))
    return value


def load_weights(model: torch.nn.Module, weights: Mapping[str, Tensor], strict: bool = True) -> None:
    """The inverse of :func:`weights_of`. Unless ``strict``, the names need not be the same."""
    state = model.state_dict(keep_vars=True)
    unset = waiting(model)
    given = {name: value for name, value in state.items() if id(value) in unset}
    for name, value in weights.items():
        is_sparse = value.layout != torch.strided and name in state
        given[name] = _replace_sparse(model, name, state[name], value) if is_sparse else value
    try:
        model.load_state_dict(given, strict)
    except RuntimeError as error:
        header, _, details = str(error).partition("\n")
        if "loading state_dict" not in header or "out of memory" in details:
            raise
        raise OtherWeights(details.strip().splitlines()[0].rstrip(". ")) from error


def checksum(*tensors: Tensor) -> int:
    """A number that changes with any entry of the ``tensors``, and is the same on every device."""
    total = 0
    for tensor in tensors:
        values = tensor if tensor.layout == torch.strided else tensor.to_sparse_coo().coalesce().values()
        flat = values.detach().cpu().resolve_conj().contiguous().view(-1)
        total = zlib.crc32(flat.view(torch.uint8).numpy().data if len(flat) else b"", total)
    return total
