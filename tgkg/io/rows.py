"""The cells in use from any number of tables, without the rows that hold no fact."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from tgkg import limits
from tgkg.errors import InputError
from tgkg.io.date_columns import TimeError
from tgkg.io.files import reading
from tgkg.io.layout import NAME_ROLES, Layout
from tgkg.io.presets import Preset
from tgkg.io.table import Column, texts
from tgkg.io.times import is_missing

logger = logging.getLogger(__name__)

_SPACES = " \t\r\n"
_ALL_SPACES = _SPACES + "\xa0\u2002\u2003\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"


def _normalised(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip(_ALL_SPACES))


def _cleaned(column: Column, layout: Layout, exact: bool) -> Column:
    column = Column(column.codes, pc.ascii_trim(column.values, _SPACES))
    if not exact:
        column = column.rewritten(_normalised, pc.invert(pc.string_is_ascii(column.values)))
    if layout.preset.rewrites:
        column = column.rewritten(layout.preset.rewrite, pc.is_valid(column.values))
    return column


def _one_name_a_row(cells: dict[str, Column], role: str, preset: Preset) -> dict[str, Column]:
    """Repeats each row for each name in its cell of ``role``. A cell with none becomes an empty one."""
    absent = {"", *preset.missing}
    names = [
        [name for name in dict.fromkeys(map(_normalised, cell.split(preset.joiner))) if name not in absent]
        or [""]
        for cell in cells[role].values.to_pylist()
    ]
    sizes = np.array([len(group) for group in names], dtype=np.int64)  # [distinct cells]
    codes = cells[role].codes
    copies = sizes[codes]  # [rows]
    limits.require_within(int(copies.sum()), limits.MAX_ROWS, "rows", "Read fewer files.")
    rows = np.repeat(np.arange(len(codes)), copies)  # [new rows]: the old row of each
    position = np.arange(len(rows)) + np.repeat(sizes.cumsum()[codes] - copies.cumsum(), copies)
    single = Column(position.astype(np.int32), texts([name for group in names for name in group]))
    return {other: Column(column.codes[rows], column.values) for other, column in cells.items()} | {
        role: single
    }


def read_columns(layout: Layout, exact: bool = False, ragged: bool = False) -> dict[str, Column]:
    """The cleaned cells of each role. With ``exact``, only plain spaces round a cell are removed."""
    table = layout.table
    body = layout.body
    positions = sorted({place for place in layout.places.values() if isinstance(place, int)}) or [0]
    with reading(table.name):
        columns = table.columns(positions, body.sample[0].number, body.width, ragged)
    read = {
        position: _cleaned(column, layout, exact) for position, column in zip(positions, columns, strict=True)
    }
    filled = ~np.logical_and.reduce([column.rows_with([""]) for column in read.values()])
    if not filled.all():
        read = {position: column.select(filled) for position, column in read.items()}
    cells = {
        role: read[place] if isinstance(place, int) else Column.constant(place.strip(), int(filled.sum()))
        for role, place in layout.places.items()
    }
    for role in ("subject", "object") if layout.preset.joiner else ():
        if isinstance(layout.places[role], int) and f"{role}_label" not in cells:
            cells = _one_name_a_row(cells, role, layout.preset)
    return cells


@dataclass
class Rows:
    """Rows of text that each hold a fact.

    Attributes:
        layouts: The tables read.
        parts: For each table, the cells of each role.
        dropped: The rows left out, by reason.
    """

    layouts: list[Layout] = field(default_factory=list)
    parts: list[dict[str, Column]] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def sizes(self) -> list[int]:
        """The rows kept from each table."""
        return [len(part["time"]) for part in self.parts]

    def add(self, layout: Layout, columns: dict[str, Column], keep_timeless: bool = False) -> None:
        """Takes the rows of one table."""
        if self.parts and ("end" in columns) != ("end" in self.parts[0]):
            raise InputError(
                f"Only one of {self.layouts[0].table.name} and {layout.table.name} has an end column. "
                "Add it to the other, or give --time without --end."
            )
        keep = np.ones(len(columns["time"]), bool)
        for reason, rows in self._faults(layout, columns, keep_timeless):
            self.dropped += Counter({reason: int(np.count_nonzero(rows & keep))})
            keep &= ~rows
        self.layouts.append(layout)
        self.parts.append(
            columns if keep.all() else {role: column.select(keep) for role, column in columns.items()}
        )
        limits.require_within(len(self), limits.MAX_ROWS, "rows", "Read fewer files.")

    @staticmethod
    def _faults(
        layout: Layout, columns: dict[str, Column], keep_timeless: bool
    ) -> Iterable[tuple[str, np.ndarray]]:
        if layout.body.names and isinstance(place := layout.places["time"], int):
            yield "repeated header", columns["time"].rows_with([layout.body.names[place] or "\0"])
        for role in NAME_ROLES:
            yield f"empty {role}", columns[role].rows_with(["", *layout.preset.missing])
        if not keep_timeless:
            bounds = [columns[role] for role in ("time", "end") if role in columns]
            missing = [is_missing(bound.values, len(bounds) > 1)[bound.codes] for bound in bounds]
            yield "empty time", np.logical_and.reduce(missing)

    def column(self, *roles: str) -> Column:
        """The cells of ``roles``, one role after the other. A role that a table lacks is empty there."""
        return Column.concatenate(
            [
                part.get(role) or Column.constant("", len(part["time"]))
                for role in roles
                for part in self.parts
            ]
        )

    def has(self, role: str) -> bool:
        """Whether any table has a column for ``role``."""
        return any(role in part for part in self.parts)

    def place_of(self, value: str) -> str:
        """Where a time first stands, for a message."""
        for layout, part in zip(self.layouts, self.parts, strict=True):
            for role in ("time", "end"):
                if (
                    role in part
                    and isinstance(place := layout.places[role], int)
                    and part[role].rows_with([value]).any()
                ):
                    for number, cells in layout.table.rows():
                        if place < len(cells) and layout.preset.rewrite(_normalised(cells[place])) == value:
                            return layout.table.place(number)
        return self.layouts[0].table.name

    def located(self, error: TimeError) -> InputError:
        """``error``, with the file and line."""
        return InputError(f"{self.place_of(error.value)}: {error}")

    def require_facts(self, sources: str) -> None:
        """Refuses to go on with no rows, and reports those left out."""
        reasons = ", ".join(f"{count:,} ({reason})" for reason, count in self.dropped.items())
        if not len(self):
            advice = (
                f"Rows left out: {reasons}. Check the choice of columns."
                if reasons
                else "It has no rows of data."
            )
            raise InputError(f"There are no facts in {sources}. {advice}")
        if reasons:
            logger.warning("Rows left out: %s.", reasons)
