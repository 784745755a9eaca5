"""Tells quotes that enclose a cell from those that are part of one, as in ``12" pipe``."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any

from tgkg.io.dates import looks_like_time
from tgkg.io.table import Row


def records(lines: Iterable[str], separator: str, quoted: bool, strict: bool = False) -> Any:
    """A :func:`csv.reader` of ``lines``."""
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=quoted)


def tabs_are_quoted(text: str) -> bool:
    """Names in tab-separated files may hold bare quotes. Quotes count only if the file clearly uses them."""
    lines = io.StringIO(text, newline="").readlines()
    with_quotes = sum(line.startswith('"') or '\t"' in line for line in lines)
    if not with_quotes:
        return False
    rows = []
    try:
        for cells in records(lines, "\t", quoted=True, strict=True):
            rows.append("".join(cells))
    except csv.Error as error:
        if "end of data" not in str(error):  # the text may stop inside a cell
            return False
    if not any(re.search("[\t\r\n]", row) for row in rows):
        return len(rows) == len(lines) < 2 * with_quotes
    # Two bare quotes can seem to enclose a cell, but then their lines are whole rows.
    usual = Counter(line.count("\t") for line in lines).most_common(1)[0][0]
    return any(line.count("\t") != usual for line in lines if '"' in line)


def _kind_of_time(cell: str) -> str | None:
    cell = cell.strip(' "\r\n')
    return None if not looks_like_time(cell) else "count" if cell.isdigit() else "date"


class _RowShape:
    """What the table's rows have in common: their width, and where times stand."""

    def __init__(self, head: list[Row], separator: str) -> None:
        self.separator = separator
        self.width = Counter(len(cells) for _, cells in head).most_common(1)[0][0]
        kinds = Counter((place, _kind_of_time(cell)) for _, cells in head for place, cell in enumerate(cells))
        self.times = [
            (place, kind) for (place, kind), count in kinds.items() if kind and 2 * count >= len(head)
        ]

    def fits(self, line: str) -> bool:
        """Whether ``line`` would be a row by itself. Its quoted cells may hold more separators."""
        cells = line.split(self.separator)
        if not self.times:
            return len(cells) == self.width > 1
        surplus = len(cells) - self.width
        return surplus >= 0 and any(
            kind in map(_kind_of_time, (cells[place], cells[place + surplus]))
            for place, kind in self.times
            if place < self.width
        )


def _is_prose(line: str, separator: str) -> bool:
    return line.count(separator) == line.count(separator + " ")


def stray_quotes(lines: Iterable[str], separator: str, head: list[Row], multiline: bool) -> Iterator[range]:
    """The lines that each stray quote spoils.

    One that never closes spoils its own. A pair spoils all between if those look like whole rows, unless
    ``multiline`` says that such cells are meant.
    """
    shape = _RowShape(head, separator)
    unread = enumerate(lines, start=1)
    again: deque[tuple[int, str]] = deque()  # lines that a stray quote took
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while numbered := (again.popleft() if again else next(unread, None)):
            taken.append(numbered)
            yield numbered[1]

    reader = records(feed(), separator, quoted=True, strict=True)
    while True:
        taken.clear()
        try:
            if next(reader, None) is None:
                return
        except csv.Error:
            if len(taken) > 1:
                yield range(taken[0][0], taken[1][0])
                again.extendleft(reversed(taken[1:]))
                reader = records(feed(), separator, quoted=True, strict=True)
            continue
        if len(taken) > 1 and not multiline:
            rows = [line for _, line in taken if shape.fits(line)]
            if len(rows) > 1 and len({_is_prose(line, separator) for line in rows}) == 1:
                yield range(taken[0][0], taken[-1][0] + 1)
