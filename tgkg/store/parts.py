"""Data sets and tensors as the bytes of JSON and safetensors files."""

import json
from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor

from tgkg.data.calendar import Calendar
from tgkg.data.changes import ChangeLog
from tgkg.data.dataset import TemporalDataset
from tgkg.data.directory import Directory
from tgkg.data.facts import Facts
from tgkg.data.vocabulary import Vocabulary

_PLAIN_FIELDS = ("task", "name", "dropped", "as_of", "reader", "layout", "trusted_until")
_VOCABULARIES = ("entities", "relations")
_COMPLEX, _INDICES, _SIZE = "..complex", "..indices", "..size"  # no weight's name has two dots in a row


def pack_data(data: TemporalDataset, stem: str) -> dict[str, bytes]:
    """The two parts that hold ``data``: its facts, and everything else."""
    header = {name: getattr(data, name) for name in _PLAIN_FIELDS} | {"calendar": asdict(data.calendar)}
    if data.directory is not None:
        header["directory"] = asdict(data.directory)
    for name in _VOCABULARIES:
        names = getattr(data, name).names
        keys = getattr(data, name).keys
        header[name] = {"names": names, "keys": None if keys == names else keys}
    columns = {
        name: np.ascontiguousarray(column) for name, column in (data.facts.columns() | data.features).items()
    }
    return {
        f"{stem}.json": json.dumps(header, ensure_ascii=False).encode(),
        f"{stem}.safetensors": safetensors.numpy.save(columns),
    }


def unpack_data(parts: Mapping[str, bytes], stem: str) -> TemporalDataset:
    """The inverse of :func:`pack_data`."""
    header = json.loads(parts[f"{stem}.json"])
    columns = safetensors.numpy.load(parts[f"{stem}.safetensors"])
    return TemporalDataset(
        x=columns.pop("x", None),
        facts=Facts(**columns),
        directory=Directory(**header["directory"]) if "directory" in header else None,
        calendar=Calendar(**header["calendar"]),
        entities=Vocabulary(**header["entities"]),
        relations=Vocabulary(**header["relations"]),
        **{name: header[name] for name in _PLAIN_FIELDS if name in header},
    )


def pack_log(log: ChangeLog) -> dict[str, bytes]:
    """The parts that hold a list of changes. An empty one has none."""
    if log.rows is None:
        return {}
    return {"log.json": json.dumps(log.entries, ensure_ascii=False).encode()} | pack_data(log.rows, "changes")


def unpack_log(parts: Mapping[str, bytes]) -> ChangeLog:
    """The inverse of :func:`pack_log`."""
    if "log.json" not in parts:
        return ChangeLog()
    return ChangeLog(unpack_data(parts, "changes"), tuple(json.loads(parts["log.json"])))


def _storable(name: str, value: Tensor) -> dict[str, Tensor]:
    """A tensor as the real, dense ones that safetensors takes. Their names say what they are part of."""
    if value.layout != torch.strided:
        value = value.to_sparse_coo().coalesce()
        structure = {name + _INDICES: value.indices(), name + _SIZE: torch.tensor(value.shape)}
        return structure | _storable(name, value.values())
    return (
        {name + _COMPLEX: torch.view_as_real(value.resolve_conj())} if value.is_complex() else {name: value}
    )


def pack_tensors(tensors: Mapping[str, Tensor]) -> bytes:
    """Tensors from any device. Each is copied, as safetensors refuses those that share memory."""
    return safetensors.torch.save(
        {
            key: part.contiguous()
            for name, value in tensors.items()
            for key, part in _storable(name, value.to("cpu", copy=True)).items()
        }
    )


def unpack_tensors(content: bytes) -> dict[str, Tensor]:
    """The inverse of :func:`pack_tensors`, on the CPU."""
    tensors = safetensors.torch.load(content)
    for key in [key for key in tensors if key.endswith(_COMPLEX)]:
        tensors[key.removesuffix(_COMPLEX)] = torch.view_as_complex(tensors.pop(key))
    for name in [key.removesuffix(_INDICES) for key in tensors if key.endswith(_INDICES)]:
        indices, size = tensors.pop(name + _INDICES), tensors.pop(name + _SIZE).tolist()
        tensors[name] = torch.sparse_coo_tensor(
            indices, tensors[name], size, check_invariants=True
        ).coalesce()
    return tensors
