"""Settings as plain, checked values."""

import inspect
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, Self, Union, get_args, get_origin, get_type_hints

from tgkg.errors import InputError, require_choice


class Range(NamedTuple):
    """The bounds of a number, both included."""

    low: float
    high: float = math.inf


Size = Annotated[int, Range(1)]
Count = Annotated[int, Range(0)]
Weight = Annotated[float, Range(0)]
Share = Annotated[float, Range(0, 1)]
Optimizer = Literal["adam", "adamw", "adagrad", "muon"]

_BOOLEANS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
_NONES = ("none", "null", "")
_CONSTANTS = {"true": "True", "false": "False", "none": "None"}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false"}


def _one_of(name: str, value: Any, hints: tuple[Any, ...]) -> Any:
    """``value`` as the first of a union's types that takes it."""
    if NoneType in hints and (value is None or (isinstance(value, str) and value.lower() in _NONES)):
        return None
    if type(value) in hints and not isinstance(value, str):
        return value
    *first, last = sorted((hint for hint in hints if hint is not NoneType), key=lambda hint: hint is str)
    for hint in first:
        with suppress(InputError):
            return _checked(name, value, hint)
    return _checked(name, value, last)


def _several(name: str, value: Any, kind: type, hints: tuple[Any, ...]) -> Any:
    """``value`` as a tuple or list. Text has commas between its items, and perhaps brackets round them."""
    if isinstance(value, str):
        value = [item.strip() for item in value.strip("()[] ").split(",") if item.strip()]
    items = list(value) if isinstance(value, Iterable) else [value]
    if kind is list or len(hints) == 0 or hints[-1] is Ellipsis:
        hints = (hints[0] if hints else Any,) * len(items)
    if len(hints) != len(items):
        raise InputError(f"The setting {name} takes {len(hints)} values, not {len(items)}.")
    return kind(_checked(name, item, hint) for item, hint in zip(items, hints, strict=True))


def _checked(name: str, value: Any, hint: Any) -> Any:
    """``value`` as the type that ``hint`` names. Text is parsed."""
    origin = get_origin(hint) or hint
    if origin is Literal:
        choices = {str(choice): choice for choice in get_args(hint)}
        spelled = str(value) if str(value) in choices else _CONSTANTS.get(str(value), str(value))
        require_choice(f"value of {name}", spelled, choices)
        return choices[spelled]
    if origin is Union:
        return _one_of(name, value, get_args(hint))
    if origin in (tuple, list) and value is not None:
        return _several(name, value, origin, get_args(hint))
    kind, bounds = get_args(hint)[:2] if origin is Annotated else (hint, None)
    if kind not in _KINDS:
        return value
    bounds = bounds if isinstance(bounds, Range) else Range(-math.inf)
    try:
        value = _BOOLEANS[str(value).lower()] if kind is bool else kind(str(value))
    except KeyError, ValueError:
        raise InputError(f"The setting {name} takes {_KINDS[kind]}, not {value!r}.") from None
    if not (math.isfinite(value) and bounds.low <= value <= bounds.high):
        span = f"at least {bounds.low}" if bounds.high == math.inf else f"from {bounds.low} to {bounds.high}"
        raise InputError(f"The setting {name} must be {span}, not {value}.")
    return value


def _require_form(kind: type["Settings"]) -> None:
    """Refuses the two ways in which a subclass's defaults would be lost in silence."""
    names = {field.name for field in fields(kind)}
    for base in kind.__mro__[: kind.__mro__.index(Settings)]:
        annotated = inspect.get_annotations(base)
        if annotated and "__dataclass_fields__" not in vars(base):
            raise InputError(f"The settings class {base.__name__} needs the decorator @dataclass.")
        for name in sorted((names & vars(base).keys()) - annotated.keys()):
            raise InputError(
                f"{base.__name__}.{name} changes no default. Annotate it, as in {name}: "
                f"{type(vars(base)[name]).__name__} = ..., in a class with the decorator @dataclass."
            )


@dataclass
class Settings:
    """The settings that every model has. A model's own class adds fields and changes defaults.

    Args:
        dim: The main width.
        epochs: The most passes over the training facts.
        batch_size: Queries in a step.
        optimizer: The optimiser. ``muon`` is Muon for linear layers and AdamW for other weights.
        lr: The highest learning rate.
        schedule: ``constant``; ``linear``, which holds for half the epochs and then falls to 0; or ``cycle``,
            which rises for 15% of the steps and then falls along a cosine.
        weight_decay: The optimiser's weight decay.
        clip: The largest norm of the gradient, or 0 for any.
        validate_every: Epochs between validations.
        patience: Validations without a gain before training stops, or 0 to never stop early.
        tuned: Whether to use bfloat16 products, compiling, capturing and other savings where they pay.
        compile: When a tuned run compiles. ``auto`` does so if the run is long enough to repay the warm-up.
    """

    dim: Size = 64
    epochs: Count = 10
    batch_size: Size = 512
    optimizer: Optimizer = "adam"
    lr: Weight = 0.003
    schedule: Literal["constant", "linear", "cycle"] = "constant"
    weight_decay: Weight = 0.0
    clip: Weight = 0.0
    validate_every: Size = 1
    patience: Count = 5
    tuned: bool = True
    compile: Literal["auto", "always", "never"] = "auto"

    def __post_init__(self) -> None:
        _require_form(type(self))
        hints = get_type_hints(type(self), include_extras=True)
        for field in fields(self):
            setattr(self, field.name, _checked(field.name, getattr(self, field.name), hints[field.name]))

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Settings from values or their text. An unknown name gets the close matches."""
        _require_form(cls)
        for name in values:
            require_choice("setting", name, [field.name for field in fields(cls)])
        return cls(**values)
