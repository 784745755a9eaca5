"""Facts as columns of ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tgkg.data.calendar import UNKNOWN

SPLITS = ("train", "valid", "test")
TRAIN, VALID, TEST = range(3)


def row_keys(columns: Sequence[np.ndarray]) -> np.ndarray:
    """One int64 a row, which sorts and compares as the rows do, by the first column first."""
    key = np.zeros(len(columns[0]), dtype=np.int64)
    size = 1
    for column in columns if len(key) else ():
        low = int(column.min())
        width = int(column.max()) - low + 1
        if width > 2**31:
            distinct, column = np.unique(column, return_inverse=True)
            low = 0
            width = len(distinct)
        if size * width >= 2**63:
            distinct, key = np.unique(key, return_inverse=True)
            size = len(distinct)
        key *= width
        key += column
        key -= low
        size *= width
    return key


def is_in(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As :func:`numpy.isin`, which takes several times as long for millions of distinct keys."""
    if not len(others):
        return np.zeros(len(keys), bool)
    others = np.sort(others)
    return others.take(others.searchsorted(keys), mode="clip") == keys


def among(rows: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> np.ndarray:
    """A mask of the ``rows`` that ``others`` hold too. Both are lists of columns."""
    key = row_keys([np.concatenate(pair) for pair in zip(rows, others, strict=True)])
    own, other = np.split(key, [len(rows[0])])
    return is_in(own, other)


def first_of_each(columns: Sequence[np.ndarray], ties: Sequence[np.ndarray] = ()) -> np.ndarray:
    """The positions of the distinct rows, in sorted order. Among equal rows the least by ``ties`` wins."""
    key = row_keys(columns)
    order = key.argsort()
    key = key[order]
    is_first = np.ones(len(key), bool)
    is_first[1:] = key[1:] != key[:-1]
    if ties:  # only the rows that have an equal are sorted again
        tied = np.flatnonzero(~(is_first & np.roll(is_first, -1)))
        rows = order[tied]
        order[tied] = rows[row_keys([key[tied], *(column[rows] for column in ties)]).argsort()]
    return order[is_first]


@dataclass(frozen=True, eq=False)
class Facts:
    """One array a column, one entry a fact. Ids and times are int64.

    Args:
        subject: Entity ids.
        relation: Relation ids.
        object: Entity ids.
        time: When the fact happened or started. With ``end``, it may be ``UNKNOWN``.
        end: When it ended, or ``UNKNOWN``. ``None`` for point facts.
        split: 0, 1 or 2 for train, valid or test.
        period: Equal for facts whose start and end are written alike, if that differs from being equal.
        partial: Whether a year was only partly known, such as ``19##``.
        row: For facts derived from others, the position of each one's source.
        edge_attr: The features ``[facts, width]``.
        weight: The rows or the weight of the fact in its step, unless that is 1 for all facts.
        latest: With ``weight``, the moment of its last row. ``time`` is that of its first.
    """

    subject: np.ndarray
    relation: np.ndarray
    object: np.ndarray
    time: np.ndarray
    end: np.ndarray | None = None
    split: np.ndarray | None = None
    period: np.ndarray | None = None
    partial: np.ndarray | None = None
    row: np.ndarray | None = None
    edge_attr: np.ndarray | None = None
    weight: np.ndarray | None = None
    latest: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.subject)

    def __getitem__(self, rows: np.ndarray | slice) -> "Facts":
        return Facts(**{name: column[rows] for name, column in self.columns().items()})

    def columns(self) -> dict[str, np.ndarray]:
        """The columns that are present."""
        return {name: column for name, column in vars(self).items() if column is not None}

    @property
    def triple(self) -> list[np.ndarray]:
        """The subject, relation and object columns."""
        return [self.subject, self.relation, self.object]

    @property
    def bounds(self) -> list[np.ndarray]:
        """The time column, and the end column if there is one."""
        return [self.time] if self.end is None else [self.time, self.end]

    @property
    def starts(self) -> np.ndarray:
        """The known starts, or if there are none the known ends."""
        known = [bound[bound != UNKNOWN] for bound in self.bounds]
        return known[0] if len(known[0]) else known[-1]

    def renumbered(self, entities: np.ndarray, relations: np.ndarray) -> "Facts":
        """The triples, times, features and amounts alone, with each id looked up in these tables."""
        triple = entities[self.subject], relations[self.relation], entities[self.object]
        return Facts(
            *triple, self.time, self.end, edge_attr=self.edge_attr, weight=self.weight, latest=self.latest
        )

    def with_amounts(self) -> "Facts":
        """The facts with ``weight`` and ``latest``, which by default are those of a single row."""
        weight = np.ones(len(self)) if self.weight is None else self.weight
        return replace(self, weight=weight, latest=self.time if self.latest is None else self.latest)

    @staticmethod
    def concatenate(parts: Sequence["Facts"]) -> "Facts":
        """The facts of all ``parts``, with the columns that they share."""
        if any(part.weight is not None for part in parts):
            parts = [part.with_amounts() for part in parts]
        names = set.intersection(*(set(part.columns()) for part in parts))
        return Facts(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})
