"""A job: all that decides a training's result, on any machine. It is the model, settings, seed and data."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from numbers import Integral
from typing import Any

import torch

import tgkg
from tgkg.data.dataset import TASKS, TemporalDataset
from tgkg.errors import InputError
from tgkg.models.base import Model
from tgkg.models.registry import choose_settings, model_name
from tgkg.models.settings import Settings
from tgkg.store.folder import RunFolder, as_json
from tgkg.store.upgrade import earlier_defaults, switched_off_in, upgraded_job

_MINUTES_TO_COMPILE = 5
_OPTIONAL = ("features", "entities", "warm_start")
_DIFFERENCES = {
    "data_hash": "the data differs",
    "features": "the features differ",
    "entities": "--entities differs",
    "warm_start": "--init differs",
}


def only_task(kind: type[Model]) -> str | None:
    """The model's task, if it has but one."""
    return kind.tasks[0] if len(kind.tasks) == 1 else None


def data_for(
    kind: type[Model], data: Any, task: str | None, options: dict[str, Any]
) -> tuple[TemporalDataset, dict[str, Any]]:
    """``data`` for the named task; by default for its own, unless the model has only the other.

    Anything but a data set is loaded, with those ``options`` that are the reader's. The rest are returned.
    """
    if not isinstance(data, TemporalDataset):
        from tgkg.datasets.loading import READER_OPTIONS

        own = {field.name for field in fields(kind.settings_class)}
        reader = {name: options[name] for name in READER_OPTIONS if name in options.keys() - own}
        options = {name: value for name, value in options.items() if name not in reader}
        data = tgkg.load_dataset(data, task=task or only_task(kind), **reader)
    if isinstance(kind.tasks, str) or not kind.tasks or not set(kind.tasks) <= set(TASKS):
        raise InputError(f"{kind.__name__}.tasks must be a tuple from {TASKS}, not {kind.tasks!r}.")
    chosen = data.for_task(task or (data.task if data.task in kind.tasks else kind.tasks[0]))
    if chosen.task not in kind.tasks:
        raise InputError(f"The model {model_name(kind)} cannot {task}. It takes --task {kind.tasks[0]}.")
    if chosen.task != data.task and data.name is not None and data.facts.split is not None:
        raise InputError(
            f"{data.name} is split to {data.task}, not to {chosen.task}. Choose another model or data set, "
            f"or load it with task={chosen.task!r} if it has both splits."
        )
    if chosen.task == "forecast" and chosen.doubt:
        raise InputError(chosen.doubt)
    return chosen, options


def define_job(
    kind: type[Model],
    data: TemporalDataset,
    preset: str | None,
    changes: Mapping[str, Any],
    seed: int,
    device: torch.device,
    minutes: float | None = None,
) -> tuple[dict[str, Any], Settings]:
    """The job as plain values, and its settings. ``device_defaults`` holds those that the device chose."""
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"--seed must be a whole number, 0 or more, not {seed!r}.")
    offered = kind.device_defaults(data.num_entities, device)
    by_device = {name: value for name, value in offered.items() if name not in changes}
    defaults = kind.data_defaults(data)
    if minutes is not None:  # the clock decides how long to train
        defaults.pop("epochs", None)
        defaults |= {"compile": "never"} if minutes < _MINUTES_TO_COMPILE else {}
    settings = replace(choose_settings(kind, data.preset_name, preset, changes, defaults), **by_device)
    job = {"model": model_name(kind), "task": data.task, "seed": int(seed), "data_hash": data.fingerprint}
    if data.features:
        job["features"] = {name: zlib.crc32(table.tobytes()) for name, table in data.features.items()}
    if data.directory is not None:
        job["entities"] = zlib.crc32(json.dumps(asdict(data.directory)).encode())
    return job | {"settings": asdict(settings), "device_defaults": by_device}, settings


class OtherJob(InputError):
    """The folder holds another job than the one to resume."""


def resumed_job(
    saved: Mapping[str, Any], job: Mapping[str, Any], data: TemporalDataset, folder: RunFolder
) -> dict[str, Any]:
    """``job``, with the defaults of the device that began it. Any other change is named and refused."""
    switched_off = switched_off_in(saved, job)
    job = {**job, "settings": job["settings"] | switched_off | earlier_defaults(saved, job, data)}
    saved = upgraded_job({**saved, "settings": saved["settings"] | switched_off}, job, data)
    kept = {name: value for name, value in saved["device_defaults"].items() if name in job["device_defaults"]}
    resumed = {**job, "settings": job["settings"] | kept, "device_defaults": job["device_defaults"] | kept}
    was, now = (json.loads(as_json({**one, **one["settings"]})) for one in (saved, resumed))
    nested = ("settings", "device_defaults", "caveats")
    changed = [name for name in (*now, *_OPTIONAL) if name not in nested and was.get(name) != now.get(name)]
    changes = [
        _DIFFERENCES.get(name) or f"{name} was {was.get(name)} and is now {now[name]}"
        for name in (["model"] if "model" in changed else dict.fromkeys(changed))
    ]
    if changes:
        raise OtherJob(
            f"Cannot resume {folder.path}: {'; '.join(changes)}. "
            "Repeat the command that began it, or use another --out."
        )
    return resumed
