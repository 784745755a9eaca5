"""Names and their ids."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from tgkg.errors import unknown

_INVISIBLE = re.compile("[\xad\u200b-\u200f\u202a-\u202e\u2060\ufeff]")
_PADDED_NUMBER = re.compile(r"\0(?=0\d|\d+\.)0*(\d+)(?:\.0*)?(?=\0)")


def loosely(names: Sequence[str]) -> list[str]:
    """Each name without its case, width, spacing, invisible marks, last full stop or needless zeros."""
    text = "\0".join(["", *names, ""])  # one pass over all is far faster
    if text.count("\0") > len(names) + 1:
        return loosely([name.replace("\0", " ") for name in names])
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    text = " ".join(text.casefold().replace("_", " ").split())
    for edge in ("\0 ", " \0", "\0<", ">\0", ".\0"):
        text = text.replace(edge, "\0")
    return _PADDED_NUMBER.sub("\0\\1", text).split("\0")[1:-1]


def kind_key(role: str, name: str) -> str:
    """The key of a subject or object, where the two columns number different things."""
    return f"{role}:{name}"


def words_of(name: str) -> list[str]:
    """The distinct lower-case words of a name."""
    return sorted(set(re.findall(r"[^\W_]+", name.casefold())))


class Vocabulary:
    """Distinct names, numbered from 0.

    Args:
        names: What users see.
        keys: What identifies each name in the source, if a table has both ids and labels.
    """

    def __init__(self, names: Sequence[str], keys: Sequence[str] | None = None) -> None:
        self.names = list(names)
        self.keys = self.names if keys is None else list(keys)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> str:
        return self.names[index]

    def __repr__(self) -> str:
        return f"Vocabulary({len(self)} names)"

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: index for names in (self.keys, self.names) for index, name in enumerate(names)}

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        matches: dict[str, list[int]] = {}
        for index, name in enumerate(loosely(self.names)):
            matches.setdefault(name, []).append(index)
        return matches

    def __contains__(self, name: str) -> bool:
        return name in self._exact

    @cached_property
    def twins(self) -> list[list[str]]:
        """The groups of keys that differ only as :func:`loosely` forgives."""
        loose = loosely(self.keys)
        if len(set(loose)) == len(loose):
            return []
        groups: dict[str, list[str]] = {name: [] for name, count in Counter(loose).items() if count > 1}
        for key, name in zip(self.keys, loose, strict=True):
            if name in groups:
                groups[name].append(key)
        return list(groups.values())

    def take(self, ids: np.ndarray) -> "Vocabulary":
        """The names of ``ids``, numbered in that order."""
        chosen = ids.tolist()
        return Vocabulary([self.names[index] for index in chosen], [self.keys[index] for index in chosen])

    def find(self, name: str, kind: str = "name") -> int:
        """The id of a name or key. What :func:`loosely` drops is forgiven where one name fits."""
        if name in self._exact:
            return self._exact[name]
        matches = self._loose.get(loosely([name])[0], [])
        if len(matches) != 1:
            raise unknown(kind, name, self.names)
        return matches[0]

    def knows(self, name: str) -> bool:
        """Whether :meth:`find` has a match for ``name``."""
        return name in self._exact or loosely([name])[0] in self._loose

    def find_all(self, names: Iterable[str], kind: str = "name") -> np.ndarray:
        """The distinct ids of some names, in order."""
        return np.unique(np.array([self.find(name, kind) for name in names], np.int64))

    def extended(self, other: "Vocabulary") -> tuple["Vocabulary", np.ndarray]:
        """This vocabulary with ``other``'s new keys appended, and the id there of each of ``other``'s.

        If ``other`` has no keys of its own, its names may be this one's names or keys.
        """
        if other.keys[: len(self)] == self.keys and other.names[: len(self)] == self.names:
            return other, np.arange(len(other))
        ids = {key: index for index, key in enumerate(self.keys)}
        if other.keys == other.names and self.keys != self.names:
            ids = {name: index for index, name in enumerate(self.names)} | ids
        names = list(self.names)
        keys = list(self.keys)
        taken = set(self.names)
        for key, name in zip(other.keys, other.names, strict=True):
            if key not in ids:
                ids[key] = len(names)
                keys.append(key)
                names.append(f"{name} ({key})" if name in taken else name)
        return Vocabulary(names, keys), np.array([ids[key] for key in other.keys], dtype=np.int64)
