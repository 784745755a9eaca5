"""Stops a model that reaches past its history, to the data set in its author's script."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tgkg.errors import InputError

_ADVICE = "Read facts only from the argument history."


class HeldOut(InputError):
    """A model asked for facts that it is to be tested on."""


@dataclass
class _Seal:
    fingerprint: str
    asked_for_data: bool = False


_current: ContextVar[_Seal | None] = ContextVar("seal", default=None)


@contextmanager
def sealed(fingerprint: str) -> Iterator[None]:
    """Meanwhile, the data sets with this ``fingerprint`` give out no valid or test fact."""
    seal = _Seal(fingerprint)
    token = _current.set(seal)
    try:
        yield
    except (AttributeError, TypeError) as error:
        if seal.asked_for_data and "NoneType" in str(error):
            raise HeldOut(
                "It reads history.data, which is None, as a data set holds the held-out facts. "
                "Use the history's own tensors, and history.names."
            ) from error
        raise
    finally:
        _current.reset(token)


def is_sealing() -> bool:
    """Whether any data set is sealed."""
    return _current.get() is not None


def require_unsealed(fingerprint: str, source: str) -> None:
    """Refuses to give out a sealed data set's held-out facts through ``source``."""
    if (seal := _current.get()) is not None and seal.fingerprint == fingerprint:
        raise HeldOut(f"It reads held-out facts from {source}. {_ADVICE}")


def note_asking_for_data() -> None:
    """Remembers the likely cause of an error that follows."""
    if (seal := _current.get()) is not None:
        seal.asked_for_data = True
