"""What a user's table says of entities: their kinds, attributes and other names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tgkg.data.vocabulary import Vocabulary, loosely

_BINS = 5  # into which the numbers of an attribute fall, if they are many


def _as_number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _binned(cells: list[str], known: int) -> list[str]:
    """If the first ``known`` cells are mostly numbers, and many, the fifth of those that each falls in."""
    numbers = np.array([_as_number(cell) for cell in cells])
    learned = numbers[:known][np.isfinite(numbers[:known])]
    if 2 * len(learned) <= sum(map(bool, cells[:known])) or len(np.unique(learned)) <= 2 * _BINS:
        return cells
    bins = np.quantile(learned, np.arange(1, _BINS) / _BINS).searchsorted(numbers)
    return [
        str(part) if np.isfinite(number) else cell
        for part, number, cell in zip(bins, numbers, cells, strict=True)
    ]


@dataclass(frozen=True)
class Directory:
    """One row an entity, in plain values.

    Args:
        names: The name or id of each row.
        columns: The cells of each attribute, with ``""`` for none. That of ``"kind"`` holds the kinds.
        aliases: The name that each other name stands for.
    """

    names: list[str]
    columns: dict[str, list[str]] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for names in (loosely(self.names), self.names) for row, name in enumerate(names)}

    def rows_of(self, entities: Vocabulary) -> list[int | None]:
        """Each entity's row, by its id or its name; exactly, or else as typed in another way."""
        spellings = zip(
            entities.keys, entities.names, loosely(entities.keys), loosely(entities.names), strict=True
        )
        return [next((self._rows[name] for name in names if name in self._rows), None) for names in spellings]

    def absent_from(self, entities: Vocabulary) -> list[str]:
        """The names of the rows that describe none of the ``entities``."""
        used = set(self.rows_of(entities))
        return [name for row, name in enumerate(self.names) if row not in used]

    def cells(self, column: str, rows: Sequence[int | None]) -> list[str]:
        """One attribute of some rows."""
        cells = self.columns.get(column)
        return ["" if row is None or cells is None else cells[row] for row in rows]

    def kinds_of(self, entities: Vocabulary) -> list[str]:
        """The kind of each entity, or ``""``."""
        return loosely(self.cells("kind", self.rows_of(entities)))

    def words(self, entities: Vocabulary, known: int) -> list[list[str]]:
        """Each entity's attributes as words, such as ``colour=red``. The first ``known`` set the bins."""
        rows = self.rows_of(entities)
        described: list[list[str]] = [[] for _ in rows]
        for column in self.columns:
            for words, cell in zip(described, loosely(_binned(self.cells(column, rows), known)), strict=True):
                parts = dict.fromkeys(part.strip() for part in cell.replace("|", ";").split(";"))
                words += [f"{column}={part}" for part in parts if part]
        return described

    def updated(self, later: "Directory") -> "Directory":
        """With the rows of ``later``. Its cells replace these, and columns that it lacks stay."""
        names = self.names + later.absent_from(Vocabulary(self.names))
        own, new = (directory.rows_of(Vocabulary(names)) for directory in (self, later))
        columns = {column: self.cells(column, own) for column in self.columns | later.columns}
        for column, cells in later.columns.items():
            columns[column] = [
                old if row is None else cells[row] for old, row in zip(columns[column], new, strict=True)
            ]
        return Directory(names, columns, self.aliases | later.aliases)
