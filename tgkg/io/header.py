"""Finds a table's header and its first row of data."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from tgkg.io.dates import looks_like_time
from tgkg.io.table import Row, Table
from tgkg.io.times import NO_TIME

_DIGIT = re.compile(r"\d")


def plain(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True)
class Body:
    """The part of a table that holds data.

    Args:
        names: The header, if there is one.
        sample: The first rows of data.
        width: The number of columns.
    """

    names: list[str] | None
    sample: list[Row]
    width: int

    @property
    def start(self) -> int:
        """The number of the first row of data."""
        return self.sample[0].number

    def cells(self, position: int) -> list[str]:
        """The filled cells of one column of the sample."""
        return [cells[position] for _, cells in self.sample if position < len(cells) and cells[position]]

    def holds_times(self, position: int) -> bool:
        """Whether most of the sample's cells in a column look like times."""
        cells = self.cells(position)
        return 2 * sum(map(looks_like_time, cells)) > len(cells)


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _has_time(row: Row) -> bool:
    return any(map(looks_like_time, row.cells))


def _headless(rows: list[Row]) -> Body:
    """The widest of the usual rows sets the width, so that optional last cells are allowed."""
    widths = Counter(len(row.cells) for row in rows)
    usual = [width for width, count in widths.items() if 5 * count >= len(rows)]
    return Body(None, rows, max(usual or widths, default=0))


def _is_like(row: Row, rest: Body) -> bool:
    """Whether ``row`` is data as ``rest`` is, not its header."""
    above_times = [cell for position, cell in enumerate(row.cells) if rest.holds_times(position)]
    if _has_time(row) or above_times:
        return _has_time(row) or all(cell.lower() in NO_TIME for cell in above_times)
    # The dates are in a spelling that only --date-format explains, but they have digits.
    columns = [(cell, rest.cells(position)) for position, cell in enumerate(row.cells)]
    above_digits = [cell for cell, below in columns if below and all(map(_DIGIT.search, below))]
    return bool(above_digits) and all(map(_DIGIT.search, above_digits))


def find_body(table: Table, expected: Collection[str], header: bool | None, least_names: int = 2) -> Body:
    """Tells titles, header and data apart.

    Args:
        table: The table.
        expected: Names that a header is likely to have, as :func:`plain` gives them.
        header: Whether there is a header, or ``None`` to judge by the cells.
        least_names: How many of the ``expected`` names mark a row as the header.
    """
    rows = table.head
    if table.header is not None:
        return Body(table.header, rows, len(table.header))
    if not rows:
        return Body(None, [], 0)

    def known_names(row: Row) -> int:
        count = len({plain(cell) for cell in row.cells}.intersection(expected))
        return count if count > 3 or not _has_time(row) else 0

    first = max(rows, key=known_names)
    if header is False or known_names(first) < least_names:
        first = _first_below_titles(rows)
        rest = _headless(rows[rows.index(first) + 1 :])
        if header is False or (header is None and _is_like(first, rest)):
            return _headless(rows[rows.index(first) :])
    return _under_header(rows, rows.index(first))


def _first_below_titles(rows: list[Row]) -> Row:
    """A title fills fewer cells than a header does. A row of data that is mostly empty still has its time."""
    usual = Counter(map(_filled, rows)).most_common(1)[0][0]
    for row in rows:
        if not row.cells[0].startswith("# ") and _filled(row) >= min(usual, 2 if _has_time(row) else 3):
            return row
    return rows[-1]


def _under_header(rows: list[Row], index: int) -> Body:
    """The body whose header is ``rows[index]``. In a sorted file, data may stand above it too."""
    names = rows[index].cells
    below = Body(names, rows[index + 1 :], len(names))
    time_columns = [position for position in range(below.width) if below.holds_times(position)]
    for number, row in enumerate(rows[:index]):
        times = [cell for position, cell in enumerate(row.cells) if cell and position in time_columns]
        dated = _has_time(row) and all(map(looks_like_time, times))
        if dated and len(row.cells) == below.width and _filled(row) > 2:
            return Body(names, rows[number:], below.width)
    return below
