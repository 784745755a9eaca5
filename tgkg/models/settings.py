"""Settings as plain, checked values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args, get_origin, get_type_hints

from tgkg.errors import InputError, require_choice


class Range(NamedTuple):
    """The bounds of a number, both included."""

    low: float
    high: float = math.inf


Size = Annotated[int, Range(1)]
Count = Annotated[int, Range(0)]
Weight = Annotated[float, Range(0)]
Share = Annotated[float, Range(0, 1)]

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
_KINDS = {int: "a whole number", float: "a number", bool: "true or false"}


def _checked(name: str, value: Any, hint: Any) -> Any:
    """``value`` as the type that ``hint`` names. Text is parsed."""
    if get_origin(hint) is Literal:
        require_choice(f"value of {name}", str(value), get_args(hint))
        return value
    kind, bounds = get_args(hint) if get_origin(hint) is Annotated else (hint, Range(-math.inf))
    if kind not in _KINDS:
        return value
    try:
        value = _BOOLEANS[str(value).lower()] if kind is bool else kind(str(value))
    except (KeyError, ValueError):
        raise InputError(f"The setting {name} takes {_KINDS[kind]}, not {value!r}.") from None
    if not (math.isfinite(value) and bounds.low <= value <= bounds.high):
        span = f"at least {bounds.low}" if bounds.high == math.inf else f"from {bounds.low} to {bounds.high}"
        raise InputError(f"The setting {name} must be {span}, not {value}.")
    return value


@dataclass
class Settings:
    """The settings that every model has. A model's own class adds fields and changes defaults.

    Args:
        dim: The main width.
        epochs: The most passes over the training facts.
        batch_size: Queries in a step.
        optimizer: The optimiser.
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
    optimizer: Literal["adam", "adamw", "adagrad"] = "adam"
    lr: Weight = 0.003
    schedule: Literal["constant", "linear", "cycle"] = "constant"
    weight_decay: Weight = 0.0
    clip: Weight = 0.0
    validate_every: Size = 1
    patience: Count = 5
    tuned: bool = True
    compile: Literal["auto", "always", "never"] = "auto"

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self), include_extras=True)
        for field in fields(self):
            setattr(self, field.name, _checked(field.name, getattr(self, field.name), hints[field.name]))

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Settings from values or their text. An unknown name gets the close matches."""
        for name in values:
            require_choice("setting", name, [field.name for field in fields(cls)])
        return cls(**values)
