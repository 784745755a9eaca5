"""Which models to suggest to someone whose own cannot do what they asked."""

from collections.abc import Callable

from tgkg.errors import listed
from tgkg.models.base import Model
from tgkg.models.catalogue import MODELS
from tgkg.models.registry import model_class


def models_that(can: Callable[[type[Model]], bool], task: str) -> str:
    """The registered models for ``task`` that ``can``, as in ``a, b or c``. It imports them all."""
    kinds = {name: model_class(name) for name in MODELS}
    return listed([name for name, kind in kinds.items() if task in kind.tasks and can(kind)])
