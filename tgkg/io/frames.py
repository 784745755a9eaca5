"""Tables whose cells have types: DataFrames, Parquet, Excel and JSON."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tgkg import limits
from tgkg.io.table import HEAD_ROWS, Column, Row, Table, as_texts, texts

_ROWS_AT_ONCE = 100_000


def text_of(value: Any) -> str:
    """A cell as a text file would hold it. A whole number has no decimal point."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, pd.Period):
        return str(value.start_time)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _column_of(cells: pd.Series) -> Column:
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError, NotImplementedError:  # lists and mappings cannot be hashed
        codes, distinct = pd.factorize(cells.astype(object).map(text_of, na_action="ignore"))
    if distinct.dtype.kind in "iuMU" or isinstance(distinct.dtype, pd.StringDtype):
        values = as_texts(pa.array(distinct))
    else:
        values = texts([text_of(value) for value in distinct])
    if (codes >= 0).all():
        return Column(codes, values)
    return Column(codes + 1, pa.concat_arrays([texts([""]), values]))


class FrameTable(Table):
    """A table in memory. Columns that are merely numbered have no header, so one may be among the rows."""

    def __init__(self, name: str, frame: pd.DataFrame, first_number: int = 1) -> None:
        limits.require_within(len(frame), limits.MAX_ROWS, f"rows in {name}", "Read a part of it.")
        named_levels = [level for level in frame.index.names if level is not None and level not in frame]
        for level in named_levels:
            frame = frame.assign(**{str(level): frame.index.get_level_values(level)})
        self.name = name
        self.frame = frame
        self.first_number = first_number
        if list(frame.columns) != list(range(frame.shape[1])):
            self.header = [str(label) for label in frame.columns]

    def rows(self) -> Iterator[Row]:
        start = 0
        size = HEAD_ROWS
        while start < len(self.frame):
            columns = [_column_of(cells) for _, cells in self.frame.iloc[start : start + size].items()]
            cells = zip(*(column.values.take(column.codes).to_pylist() for column in columns), strict=True)
            yield from map(Row, itertools.count(start + self.first_number), map(list, cells))
            start = start + size
            size = _ROWS_AT_ONCE

    def columns(self, positions: Sequence[int], start: int, width: int, ragged: bool) -> list[Column]:
        return [_column_of(self.frame.iloc[start - self.first_number :, position]) for position in positions]
