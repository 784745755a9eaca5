"""From the times that users write to moments on a data set's calendar."""

import logging
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tgkg.data.calendar import DAY, UNKNOWN, Calendar, strays
from tgkg.data.dataset import TemporalDataset
from tgkg.errors import InputError
from tgkg.io.date_columns import AmbiguousTimeError, TimeError, Times, checked_format
from tgkg.io.dates import moment_of
from tgkg.io.frames import text_of
from tgkg.io.names import in_sorted_order
from tgkg.io.rows import Rows
from tgkg.io.table import Column, texts
from tgkg.io.times import parse_times

logger = logging.getLogger(__name__)

_FAR_FUTURE = moment_of(2999)  # databases write 9999-12-31, 4712-12-31 or 2999-12-31 for "no end"
_OPEN_YEAR = 9999  # stands for no end, where the starts are years too
_LATEST_YEAR = 3000
_NAMED_STRAYS = 3
_USUAL_COUNTS = {"excel": (30_000, 55_000), "unix": (10**8, 10**10), "unix-ms": (10**11, 10**13)}


@dataclass(frozen=True)
class Timing:
    """The time columns of :class:`~tgkg.data.Facts`, their calendar, and the date format that was settled."""

    columns: dict[str, np.ndarray]
    calendar: Calendar
    date_format: str | None


def _on_calendar(times: Times, calendar: Calendar) -> np.ndarray:
    """A date is the one written, whatever its zone. Steps shorter than a day need one clock: UTC."""
    return (
        times.moments - times.zones if calendar.unit == "second" and calendar.length < DAY else times.moments
    )


def _parse(cells: Column, rows: Rows, date_format: str | None, step: str | None) -> Times:
    dated = step is not None and not step.strip().isdigit()
    times = parse_times(cells.values, date_format, dated, rows.has("end"))
    if times.date_format != "integer" or date_format or step:
        return times
    distinct = np.unique(times.moments[times.moments != UNKNOWN])
    if rows.layouts[0].preset.unix_midnights and distinct[0] > 10**8:
        days = parse_times(cells.values, "unix-day")
        return days if len(np.unique(days.moments[days.moments != UNKNOWN])) == len(distinct) else times
    for name, (low, high) in _USUAL_COUNTS.items():
        if low < distinct[0] and distinct[-1] < high:
            logger.warning(
                "The times are read as plain integers. If they are dates, give --date-format %s.", name
            )
    return times


def _name_strays(moments: np.ndarray, cells: Column, rows: Rows, dated: bool) -> None:
    """Points out the few times that lie very far from all others. They are kept."""
    for value in sorted(set(cells.values.take(np.flatnonzero(strays(moments, dated))).to_pylist()))[
        :_NAMED_STRAYS
    ]:
        logger.warning("%s: %r lies far from the other times. Check it.", rows.place_of(value), value)


def read_timing(rows: Rows, date_format: str | None, step: str | int | None) -> Timing:
    """Parses the starts and ends of ``rows`` as one column."""
    preset = rows.layouts[0].preset
    intervals = rows.has("end")
    step = None if step is None else str(step)
    cells = rows.column("time", "end") if intervals else rows.column("time")
    try:
        times = _parse(cells, rows, checked_format(date_format) or preset.date_format, step)
    except TimeError as error:
        raise rows.located(error) from None
    moments = times.moments.copy()
    starts = cells.codes[: len(rows)]
    if intervals:
        is_end = np.ones(len(moments), bool)
        is_end[starts] = False
        if times.dated:
            moments[is_end & (moments >= _FAR_FUTURE)] = UNKNOWN
        elif moments[starts].max() < _LATEST_YEAR:
            moments[is_end & (moments == _OPEN_YEAR)] = UNKNOWN
        if times.dated and step is None:
            step = preset.interval_step
    if (moments == UNKNOWN).all():
        raise InputError(f"No fact in {rows.layouts[0].table.name} has a time. Check --time.")
    calendar = Calendar.fit(moments, times.dated, step)
    moments = np.where(moments == UNKNOWN, UNKNOWN, _on_calendar(times, calendar))
    if times.partial is None:
        _name_strays(moments, cells, rows, times.dated)
    columns = dict(zip(("time", "end"), np.split(moments[cells.codes], 1 + intervals), strict=False))
    if times.partial is not None and intervals:
        start, end = np.split(in_sorted_order(cells).codes, 2)
        columns["period"] = np.unique(start * len(cells.values) + end, return_inverse=True)[1]
        columns["partial"] = times.partial[cells.codes].reshape(2, -1).any(0)
    return Timing(columns, calendar, times.date_format)


def parse_time(value: Any, data: TemporalDataset) -> int:
    """The moment of one time, as ``data`` counts it.

    Args:
        value: An integer if the data's times are integers. Otherwise a date object, or text: a usual
            spelling, a year, a year and month, or the data's own date format.
        data: The data set.
    """
    text = "" if pd.isna(value) else text_of(value).strip()
    calendar = data.calendar
    date_format = checked_format(data.reader.get("date_format")) if calendar.dated else "integer"
    if calendar.dated and re.match(r"(\d{4}|[+-]\d+)($|-\d\d-\d\d)", text):
        date_format = None  # ISO, whatever the data's own format
    try:
        times = parse_times(texts([text]), date_format, calendar.dated)
        if times.moments[0] != UNKNOWN and times.dated == calendar.dated:
            return int(_on_calendar(times, calendar)[0])
    except AmbiguousTimeError:
        raise InputError(f"The time {text!r} can be read in two ways. Write it as YYYY-MM-DD.") from None
    except TimeError:
        pass
    example = calendar.format(max(bound.max() for bound in data.facts.bounds))
    kind = "dates" if calendar.dated else "plain integers"
    raise InputError(f"Cannot read the time {text!r}. This data's times are {kind}, such as {example}.")
