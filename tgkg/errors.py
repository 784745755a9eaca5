"""The error that users can put right themselves."""

import difflib
from collections.abc import Iterable, Sequence

_MOST_LISTED = 40
_GIST_LENGTH = 300


class InputError(ValueError):
    """A mistake in the data, a name or an option. The message says what to do."""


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
