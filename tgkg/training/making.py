"""Makes a model, and makes it again from what a run stores.

A run stores tensors. A user's class may also keep plain attributes, which its ``build`` or ``select`` sets.
Those come back by calling the two again: ``build`` with the same seed and facts, and ``select`` with the same
validation figures. A model's ``remaking`` says which of that it needs.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from tgkg import devices
from tgkg.data.history import History
from tgkg.errors import InputError
from tgkg.models.base import Model
from tgkg.models.registry import blueprint, is_registered, rebuild
from tgkg.models.settings import Settings
from tgkg.models.weights import checksum, load_weights, weights_of
from tgkg.training.trainer import seeded_for

_OF_EVERY_MODULE = {*vars(torch.nn.Module()), "remaking"}
_LISTED_ITEMS = 1000


def _summary(value: Any) -> Any:
    """Something that is equal for equal attributes, as far as that is cheap to tell."""
    if isinstance(value, Tensor):
        return value.shape, checksum(value)
    if isinstance(value, np.ndarray):
        return value.shape, hash(value.tobytes())
    if isinstance(value, Mapping):
        return _summary(list(value.values()))
    if isinstance(value, list | tuple):
        return len(value), [_summary(item) for item in value[:_LISTED_ITEMS]]
    return value if isinstance(value, int | float | str | set | np.generic) else type(value)


def _unstored(model: Model) -> dict[Any, Any]:
    """A summary of all that loading weights would not change."""
    stored = model.state_dict()
    found: dict[Any, Any] = {
        name: None if is_lazy(value) else getattr(value, "shape", None) for name, value in stored.items()
    }
    found |= {name: _summary(buffer) for name, buffer in model.named_buffers() if name not in stored}
    for place, module in model.named_modules():
        own = vars(module).keys() - _OF_EVERY_MODULE
        found |= {(place, name): _summary(vars(module)[name]) for name in own}
    return found


def _constructor_suffices(model: Model) -> bool:
    try:
        constructed = rebuild(blueprint(model), type(model))
    except TypeError:  # it takes something that only build has
        return False
    return _unstored(constructed) == _unstored(model)


def _build(kind: type[Model], settings: Settings, history: History, seed: int) -> Model:
    of_class = dict(vars(kind))
    with seeded_for(seed, 0, history.device):
        model = kind.build(settings, history)
    if not (isinstance(model, kind) and hasattr(model, "sizes")):
        raise InputError(
            f"{kind.__name__}.build must return the model, and its __init__ must call super().__init__."
        )
    # What build sets on the class is this model's, whatever the next build sets.
    vars(model).update({name: value for name, value in vars(kind).items() if of_class.get(name) is not value})
    return model


def built(kind: type[Model], settings: Settings, history: History, seed: int) -> Model:
    """A new model for the training facts, on their device."""
    model = _build(kind, copy.copy(settings), history, seed)
    if not is_registered(kind):
        with devices.seeded(0, history.device):
            model.remaking = {"seed": seed, "by_build": not _constructor_suffices(model)}
    return model.to(history.device)


def select(model: Model, validate: Callable[[], float]) -> list[float]:
    """Has a trained model make its choices, and returns the figures that it was given."""
    validations: list[float] = []

    def recorded() -> float:
        validations.append(validate())
        return validations[-1]

    if type(model).select is Model.select:
        return validations
    before = model.remaking and _unstored(model)
    with devices.seeded(0, devices.of(model)):
        model.eval().select(recorded)
    if model.remaking is not None and before != _unstored(model):
        model.remaking = model.remaking | {"validations": validations}
    return validations


def replaying(validations: Sequence[float]) -> Callable[[], float]:
    """Stands in for validation, so that ``select`` makes the same choices as before."""
    remaining = list(validations)

    def validate() -> float:
        if not remaining:
            raise InputError(
                "The model's select asks for more validations than at first, so it cannot be repeated."
            )
        return remaining.pop(0)

    return validate


def restored(
    plan: Mapping[str, Any], weights: Mapping[str, Tensor], kind: type[Model], history: Callable[[], History]
) -> Model:
    """The model of a :func:`blueprint`, on any device. ``history`` gives the facts that it trained on."""
    remaking = plan.get("remaking")
    if remaking is None or not remaking["by_build"]:
        with devices.seeded(0, torch.device("cpu")):
            model = rebuild(plan, kind)
    else:
        model = _build(kind, kind.settings_class.parse(plan["settings"]), history(), remaking["seed"])
    if remaking is not None and "validations" in remaking:
        load_weights(model.to(history().device), weights, strict=False)  # select may add buffers
        select(model, replaying(remaking["validations"]))
    model.remaking = remaking
    load_weights(model, weights)
    return model.eval()


def remade(model: Model, history: History, weights: Mapping[str, Tensor] | None = None) -> Model:
    """The model as it would be after saving and loading, with its own or other ``weights``."""
    chosen = weights_of(model) if weights is None else weights
    return restored(blueprint(model), chosen, type(model), lambda: history).to(history.device)
