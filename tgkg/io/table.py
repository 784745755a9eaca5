"""What every kind of table offers the reader: its rows one by one, and whole columns quickly."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tgkg.errors import InputError

HEAD_ROWS = 100
_MANY_CELLS = 1_000_000


def texts(values: Sequence[str]) -> pa.Array:
    """``values`` as an Arrow array."""
    return pa.array(values, pa.large_string())


def as_texts(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Arrow's own text for ``cells``, in one piece."""
    cells = cells.cast(pa.large_string())
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def to_mask(flags: pa.Array) -> np.ndarray:
    """Arrow booleans as a NumPy mask."""
    return flags.to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Column:
    """Text cells as ``values[codes]``, so that a value is cleaned and parsed once, not once a row.

    A value may be listed more than once.
    """

    codes: np.ndarray
    values: pa.Array

    @classmethod
    def of(cls, cells: pa.Array | pa.ChunkedArray) -> "Column":
        """The column of ``cells``, with its values in order of first appearance."""
        sample = cells.take(np.arange(0, len(cells), 20)) if len(cells) > _MANY_CELLS else None
        if not len(cells) or (sample is not None and len(pc.unique(sample)) > 0.9 * len(sample)):
            # Few cells repeat, as with times to the second, so finding those that do would not pay.
            return cls(np.arange(len(cells), dtype=np.int32), as_texts(cells))
        encoded = pc.dictionary_encode(cells)
        chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
        return cls(codes, as_texts(chunks[-1].dictionary))

    @classmethod
    def constant(cls, text: str, length: int) -> "Column":
        """``length`` cells that hold ``text``."""
        return cls(np.zeros(length, np.int32), texts([text]))

    @classmethod
    def concatenate(cls, parts: Sequence["Column"]) -> "Column":
        """The cells of all ``parts``."""
        if len(parts) == 1:
            return parts[0]
        starts = itertools.accumulate((len(part.values) for part in parts), initial=0)
        codes = np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=False)])
        return cls(codes, pa.concat_arrays([part.values for part in parts]))

    def __len__(self) -> int:
        return len(self.codes)

    def rows_with(self, wanted: Sequence[str]) -> np.ndarray:
        """A mask of the cells that are among ``wanted``."""
        found = to_mask(pc.is_in(self.values, texts(wanted)))
        return found[self.codes] if found.any() else np.zeros(len(self), bool)

    def rewritten(self, rewrite: Callable[[str], str], where: pa.Array) -> "Column":
        """The column with ``rewrite`` applied to the values that ``where`` marks."""
        if not pc.any(where).as_py():
            return self
        new = texts([rewrite(value) for value in self.values.filter(where).to_pylist()])
        return Column(self.codes, pc.replace_with_mask(self.values, where, new))

    def select(self, rows: np.ndarray) -> "Column":
        """The cells of a mask, and only the values that they use."""
        codes = self.codes[rows]
        used = np.zeros(len(self.values), bool)
        used[codes] = True
        return Column((used.cumsum(dtype=np.int32) - 1)[codes], self.values.filter(used))


class BrokenRow(InputError):
    """A row that cannot be read, while the others can."""

    def __init__(self, message: str) -> None:
        super().__init__(f"{message} To leave such rows out, give --skip-bad-rows.")


class Row(NamedTuple):
    """A row's cells, and the number by which a user finds it."""

    number: int
    cells: list[str]


class Table(ABC):
    """One file, sheet or DataFrame.

    Attributes:
        name: What messages call it.
        header: The column names, if the format keeps them apart from the rows.
        skipped: The numbers of the broken rows that were left out.
    """

    name: str
    header: list[str] | None = None
    skipped: Sequence[int] = ()
    row_word = "row"

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Every row, slowly."""

    @abstractmethod
    def columns(self, positions: Sequence[int], start: int, width: int, ragged: bool) -> list[Column]:
        """The cells at ``positions``, from row number ``start`` on, in one order that need not be the file's.

        A row may have ``width`` cells at most. Unless ``ragged``, it must reach all ``positions``.
        """

    def skip_broken_rows(self, positions: Sequence[int], start: int, width: int) -> bool:
        """Leaves out the rows that :meth:`columns` refuses, and says whether there were any."""
        return False

    @cached_property
    def head(self) -> list[Row]:
        """The first rows that hold anything, with their cells stripped."""
        stripped = (Row(number, [cell.strip() for cell in cells]) for number, cells in self.rows())
        return list(itertools.islice((row for row in stripped if any(row.cells)), HEAD_ROWS))

    def place(self, number: int) -> str:
        """Where a row is, for a message."""
        return f"{self.name}, {self.row_word} {number}"
