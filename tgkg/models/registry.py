"""Models by name, and their presets."""

import inspect
import pkgutil
import sys
import tomllib
from annotationlib import Format
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from tgkg.errors import InputError, require_choice
from tgkg.models import own
from tgkg.models.base import Model
from tgkg.models.catalogue import MODELS
from tgkg.models.settings import Settings

_STORED = MODELS | {"average": "tgkg.models.average:Average"}


def model_class(model: str | type[Model]) -> type[Model]:
    """The class of a model, imported on demand. A class is returned as it is.

    Args:
        model: A registered name, the name of an entry point in the group ``tgkg.models``, ``file.py:Class``
            or ``package.module:Class``.
    """
    if not isinstance(model, str):
        return own.require_model(model)
    if model.lower() in MODELS:
        return pkgutil.resolve_name(MODELS[model.lower()])
    if ":" in model or model.endswith(".py"):
        return own.named_class(model)
    installed = own.installed()
    require_choice("model", model.lower(), [*MODELS, *installed])
    return own.require_model(installed[model.lower()].load())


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
    plan = {"name": model_name(type(model)), "settings": asdict(model.settings), "sizes": model.sizes}
    return plan if model.remaking is None else plan | {"remaking": model.remaking}


def class_of(plan: Mapping[str, Any]) -> type[Model]:
    """The class of a :func:`blueprint`. Only registered and installed classes are ever imported."""
    name = plan["name"]
    if name in _STORED and "remaking" not in plan:
        return pkgutil.resolve_name(_STORED[name])
    if (kind := own.installed_class(name)) is None:
        raise InputError(
            f"The model {name!r} is not one of tgkg's. Name its class, as in --model FILE.py:{name}; "
            "or in Python, use tgkg.load(run, model=ItsClass)."
        )
    return kind


def rebuild(plan: Mapping[str, Any], own_class: type[Model] | None = None) -> Model:
    """An untrained model from a :func:`blueprint`, by its constructor."""
    kind = own_class or class_of(plan)
    settings = kind.settings_class.parse(plan["settings"])
    sizes = dict(plan["sizes"])
    named = inspect.signature(kind, annotation_format=Format.FORWARDREF).parameters
    counts = [name for name in ("num_entities", "num_relations") if name not in named]
    return kind(settings, *[sizes.pop(name) for name in counts], **sizes)  # a class may call those anything


def _tables_beside(model: type[Model]) -> dict[str, dict[str, Any]]:
    source = getattr(sys.modules.get(model.__module__), "__file__", None)  # a notebook has none
    if source is None or not (file := Path(source).with_suffix(".toml")).is_file():
        return {}
    try:
        content = tomllib.loads(file.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"Cannot read the presets in {file}: {error}.") from None
    if loose := [name for name, table in content.items() if not isinstance(table, dict)]:
        raise InputError(f"In {file}, put {loose[0]} under a preset's name, such as [small].")
    return content


def presets(model: type[Model]) -> dict[str, dict[str, Any]]:
    """``default``, which is empty, and the tables of the TOML file beside the model's source.

    A user's class has its parents' presets too, and its own tables change their values.
    """
    known: dict[str, dict[str, Any]] = {"default": {}}
    parent = (
        next(base for base in model.__mro__[1:] if issubclass(base, Model)) if model is not Model else None
    )
    if parent is not None and not is_registered(model):
        usable = {"variant", *(field.name for field in fields(model.settings_class))}
        for name, table in presets(parent).items():
            known[name] = {key: value for key, value in table.items() if key in usable}
    for name, table in _tables_beside(model).items():
        known[name] = known.get(name, {}) | table
    return known


def choose_settings(
    model: type[Model],
    data_name: str | None,
    preset: str | None,
    changes: Mapping[str, Any],
    defaults: Mapping[str, Any] | None = None,
) -> Settings:
    """In turn: the model's defaults, ``defaults``, the data's preset, the named ``preset``, ``changes``.

    The data's preset has its name, or is ``small`` for data without one. A named preset replaces it,
    unless its table says ``variant = true``.
    """
    known = presets(model)
    values = known.get(data_name or "small", known.get("small", {}))
    if preset is not None:
        require_choice("preset", preset, known)
        values = (values if known[preset].get("variant") else {}) | known[preset]
    values = {name: value for name, value in values.items() if name != "variant"}
    return model.settings_class.parse({**(defaults or {}), **values, **changes})
