"""Names and their ids."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tgkg.errors import unknown


def _loose(name: str) -> str:
    return " ".join(name.replace("_", " ").strip("<>").casefold().split())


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
        for index, name in enumerate(self.names):
            matches.setdefault(_loose(name), []).append(index)
        return matches

    def find(self, name: str, kind: str = "name") -> int:
        """The id of a name or key. Case and ``_`` for a space are forgiven where one name fits."""
        if name in self._exact:
            return self._exact[name]
        matches = self._loose.get(_loose(name), [])
        if len(matches) != 1:
            raise unknown(kind, name, self.names)
        return matches[0]

    def extended(self, other: "Vocabulary") -> tuple["Vocabulary", np.ndarray]:
        """This vocabulary with ``other``'s new keys appended, and the id there of each of ``other``'s.

        If ``other`` has no keys of its own, its names may be this one's names or keys.
        """
        ids = {key: index for index, key in enumerate(self.keys)}
        if other.keys == other.names:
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
