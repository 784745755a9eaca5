"""Models by name, and their presets."""

import inspect
import pkgutil
import tomllib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tgkg.errors import InputError, require_choice
from tgkg.models.base import Model
from tgkg.models.catalogue import MODELS
from tgkg.models.settings import Settings

_STORED = MODELS | {"average": "tgkg.models.average:Average"}


def model_class(model: str | type[Model]) -> type[Model]:
    """The class of a registered model, imported on demand. A class is returned as it is."""
    if not isinstance(model, str):
        return model
    require_choice("model", model.lower(), MODELS)
    return pkgutil.resolve_name(MODELS[model.lower()])


def _stored_name(model: type[Model]) -> str | None:
    path = f"{model.__module__}:{model.__qualname__}"
    return next((name for name, known in _STORED.items() if known == path), None)


def is_registered(model: type[Model]) -> bool:
    """Whether the class is one of tgkg's, which a run can load by name."""
    return _stored_name(model) is not None


def model_name(model: type[Model]) -> str:
    """The registered name of a class, or else its own."""
    return _stored_name(model) or model.__name__


def blueprint(model: Model) -> dict[str, Any]:
    """The plain values from which :func:`rebuild` makes the same network."""
    return {"name": model_name(type(model)), "settings": asdict(model.settings), "sizes": model.sizes}


def rebuild(plan: Mapping[str, Any], own_class: type[Model] | None = None) -> Model:
    """An untrained model from a :func:`blueprint`. Only registered classes are ever imported."""
    if own_class is None and plan["name"] not in _STORED:
        raise InputError(
            f"The model {plan['name']!r} is not one of tgkg's. In Python, use tgkg.load(run, model=ItsClass)."
        )
    kind = own_class or pkgutil.resolve_name(_STORED[plan["name"]])
    return kind(kind.settings_class.parse(plan["settings"]), **plan["sizes"])


def presets(model: type[Model]) -> dict[str, dict[str, Any]]:
    """The tables of the TOML file beside a registered model's source, after ``default``, which is empty."""
    file = Path(inspect.getfile(model)).with_suffix(".toml") if is_registered(model) else None
    return {"default": {}} | (tomllib.loads(file.read_text("utf-8")) if file and file.exists() else {})


def choose_settings(
    model: type[Model], data_name: str | None, preset: str | None, changes: Mapping[str, Any]
) -> Settings:
    """The model's defaults, then the data's preset, then the named ``preset``, then ``changes``.

    The data's preset has its name, or is ``small`` for data without one. A named preset replaces it,
    unless its table says ``variant = true``.
    """
    known = presets(model)
    values = known.get(data_name or "small", known.get("small", {}))
    if preset is not None:
        require_choice("preset", preset, known)
        values = (values if known[preset].get("variant") else {}) | known[preset]
    values = {name: value for name, value in values.items() if name != "variant"}
    return model.settings_class.parse(values | dict(changes))
