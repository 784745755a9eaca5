"""The cells in use from any number of tables, without the rows that hold no fact."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from tgkg import limits
from tgkg.errors import InputError, counted, some_of
from tgkg.io.date_columns import TimeError
from tgkg.io.files import reading
from tgkg.io.layout import NAME_ROLES, Layout
from tgkg.io.presets import Preset
from tgkg.io.table import BrokenRow, Column, texts
from tgkg.io.times import is_missing

logger = logging.getLogger(__name__)

_BOUNDS = ("time", "end")
_NAMED_ROWS = 20
_SPACES = " \t\r\n"
_ALL_SPACES = _SPACES + "\xa0\u2002\u2003\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"


def normalised(cell: str) -> str:
    """A cell without any kind of space round it, and with its accents composed."""
    return unicodedata.normalize("NFC", cell.strip(_ALL_SPACES))


def _cleaned(column: Column, layout: Layout, exact: bool) -> Column:
    column = Column(column.codes, pc.ascii_trim(column.values, _SPACES))
    if not exact:
        column = column.rewritten(normalised, pc.invert(pc.string_is_ascii(column.values)))
    if layout.preset.rewrites:
        column = column.rewritten(layout.preset.rewrite, pc.is_valid(column.values))
    return column


def _one_name_a_row(cells: dict[str, Column], role: str, preset: Preset) -> dict[str, Column]:
    """Repeats each row for each name in its cell of ``role``. A cell with none becomes an empty one."""
    absent = {"", *preset.missing}
    names = [
        [name for name in dict.fromkeys(map(normalised, cell.split(preset.joiner))) if name not in absent]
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


def read_columns(
    layout: Layout, exact: bool = False, ragged: bool = False, skip_bad_rows: bool = False
) -> dict[str, Column]:
    """The cleaned cells of each role. With ``exact``, only plain spaces round a cell are removed."""
    table = layout.table
    body = layout.body
    positions = sorted({place for place in layout.places.values() if isinstance(place, int)}) or [0]
    with reading(table.name):
        try:
            columns = table.columns(positions, body.start, body.width, ragged)
        except BrokenRow:
            if not (skip_bad_rows and table.skip_broken_rows(positions, body.start, body.width)):
                raise
            columns = table.columns(positions, body.start, body.width, ragged)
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
        bad_times: The times whose rows were skipped.
    """

    layouts: list[Layout] = field(default_factory=list)
    parts: list[dict[str, Column]] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    bad_times: set[str] = field(default_factory=set)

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
        self.dropped += Counter(broken=len(layout.table.skipped))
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
            bounds = [columns[role] for role in _BOUNDS if role in columns]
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
            if any(part[role].rows_with([value]).any() for role in _BOUNDS if role in part):
                for number in _rows_with_times(layout, {value}):
                    return layout.table.place(number)
        return self.layouts[0].table.name

    def skip_or_refuse(self, error: TimeError, skip: bool) -> None:
        """Leaves out the rows with the times that ``error`` is about, or raises it with its file and line."""
        message = f"{self.place_of(error.value)}: {error}"
        bad = [] if error.broken is None else error.broken.to_pylist()
        masks = [
            np.logical_or.reduce([part[role].rows_with(bad) for role in _BOUNDS if role in part])
            for part in self.parts
        ]
        count = sum(int(mask.sum()) for mask in masks)
        if not 0 < count <= len(self) / 2:  # then the options are wrong, and not the rows
            raise InputError(message) from None
        if not skip:
            raise BrokenRow(message) from None
        self.parts = [
            {role: column.select(~mask) for role, column in part.items()}
            for part, mask in zip(self.parts, masks, strict=True)
        ]
        self.dropped["broken"] += count
        self.bad_times.update(bad)

    def name_skipped(self) -> None:
        """Says which rows of each table were skipped as broken."""
        for layout in self.layouts:
            table = layout.table
            timeless = _rows_with_times(layout, self.bad_times) if self.bad_times else ()
            if numbers := sorted({*table.skipped, *timeless}):
                places = some_of(list(map(str, numbers)), _NAMED_ROWS)
                word = table.row_word + "s" * (len(numbers) > 1)
                logger.warning(
                    f"Skipped {counted(len(numbers), 'broken row')} of {table.name}: {word} {places}."
                )

    def require_facts(self, sources: str) -> None:
        """Refuses to go on with no rows."""
        if not len(self):
            advice = "It has no rows of data."
            if self.dropped:
                advice = f"{left_out(self.dropped)} Check the choice of columns."
            raise InputError(f"There are no facts in {sources}. {advice}")


def left_out(dropped: Mapping[str, int]) -> str:
    """A sentence that counts the dropped rows."""
    return f"Rows left out: {', '.join(f'{count:,} ({reason})' for reason, count in dropped.items())}."


def _rows_with_times(layout: Layout, values: set[str]) -> Iterator[int]:
    """The numbers of the rows whose start or end is among ``values``. It reads the table again, slowly."""
    places = [place for role in _BOUNDS if isinstance(place := layout.places.get(role), int)]
    for number, cells in layout.table.rows():
        bounds = (layout.preset.rewrite(normalised(cells[place])) for place in places if place < len(cells))
        if number >= layout.body.start and not values.isdisjoint(bounds):
            yield number
