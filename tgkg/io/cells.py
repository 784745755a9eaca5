"""Small tables of text: reading lists of queries, and writing results."""

import re
from typing import Any

import pandas as pd

from tgkg.errors import InputError
from tgkg.io.delimited import DelimitedTable
from tgkg.io.files import FileOptions, Source, reading
from tgkg.io.header import find_body
from tgkg.io.layout import ROLES
from tgkg.io.table import Table

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def read_cells(source: Source) -> pd.DataFrame:
    """A table as stripped text cells, in the file's order, with ``""`` for an empty or missing one.

    Headers are stripped and in lower case. Empty rows are left out. Cells beyond the header are joined to
    the last one, which then names nothing: such a row fails alone, and is not misread.
    """
    frames = []
    for table in FileOptions().tables(source):
        with reading(table.name):
            frames.append(_frame_of(table))
    return pd.concat(frames, ignore_index=True).fillna("")


def _frame_of(table: Table) -> pd.DataFrame:
    if isinstance(table, DelimitedTable):
        table.require_closed_quotes()
    body = find_body(table, (*ROLES, "end"), header=True, least_names=1)
    if body.names is None:
        raise InputError(f"{table.name} is empty. It needs a header and a row for each query.")
    names = [name.strip().lower() for name in body.names]
    while names and not names[-1]:
        names.pop()
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{table.name} has two columns called {repeated[0]!r}. Remove one.")
    width = len(names)
    records = []
    for number, cells in table.rows() if body.sample else ():
        cells = [cell.strip() for cell in cells] + [""] * width
        if number >= body.sample[0].number and any(cells):
            last = ",".join(cells[width - 1 :]).rstrip(",") if any(cells[width:]) else cells[width - 1]
            records.append([*cells[: width - 1], last])
    return pd.DataFrame(records, columns=names, dtype=object).drop(columns="", errors="ignore")


def _inert(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def to_csv(frame: pd.DataFrame) -> str:
    """``frame`` as CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    safe = frame.set_axis(range(frame.shape[1]), axis=1)
    for position, cells in safe.items():
        if cells.dtype.kind not in "biufM":
            safe[position] = pd.Series([_inert(cell) for cell in cells], cells.index, dtype=object)
    text = safe.to_csv(index=False, header=[_inert(name) for name in frame.columns], lineterminator="\r\n")
    # The writer quotes a cell with a lone carriage return only if lines end in one.
    return re.sub(r'("[^"]*")|\r\n', lambda match: match[1] or "\n", text)
