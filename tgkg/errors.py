"""The error that users can put right themselves."""

import difflib
import re
from collections.abc import Iterable, Sequence

_MOST_LISTED = 40
_GIST_LENGTH = 300
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """``text`` with its control characters spelt out, so that users' text cannot drive a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


class InputError(ValueError):
    """A mistake in the data, a name or an option. The message says what to do."""

    def __init__(self, message: str = "") -> None:
        super().__init__(printable(message))


def counted(count: int, noun: str) -> str:
    """The count with its noun, as in ``1 fact`` and ``1,200 facts``."""
    plural = noun[:-1] + "ies" if noun.endswith("ity") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def some_of(texts: Sequence[str], most: int = 5) -> str:
    """The first few of ``texts``, and how many more there are."""
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def gist(error: BaseException) -> str:
    """Another library's error in one line: the first, or a compiler's complaint if there is one."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    return next((line for line in lines if " error: " in line), lines[0])[:_GIST_LENGTH].rstrip(".")


def listed(names: Sequence[str]) -> str:
    """The names as ``a, b or c``."""
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def unknown(kind: str, given: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among ``known``: it lists them, or the closest of many."""
    names = list(known)
    folded = {name.casefold(): name for name in names}
    close = [folded[match] for match in difflib.get_close_matches(given.casefold(), folded, n=5)]
    close[1:1] = [name for name in names if name.casefold() == given.casefold() and name not in close]
    close += [name for key, name in folded.items() if given.casefold() in key and name not in close][:3]
    message = f"Unknown {kind} {given!r}."
    if close:
        message += f" Did you mean {' or '.join(map(repr, close))}?"
    if len(names) <= _MOST_LISTED:
        message += f" Choose from: {', '.join(names)}."
    elif not close:
        message += f" None of the {len(names):,} known names is close to it."
    return InputError(message)


def require_choice(kind: str, given: str, known: Iterable[str]) -> None:
    """Raises :func:`unknown` unless ``given`` is one of ``known``."""
    names = list(known)
    if given not in names:
        raise unknown(kind, given, names)
