"""From the times that users write to moments on a data set's calendar."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from tgkg.data.calendar import DAY, UNKNOWN, Calendar
from tgkg.data.dataset import TemporalDataset
from tgkg.data.jumps import doubtful_ending, longest_pause, strays
from tgkg.errors import InputError
from tgkg.io.date_columns import (
    COMPACT_DAY,
    USUAL_COUNTS,
    AmbiguousTimeError,
    TimeError,
    Times,
    checked_format,
    matching,
    spelled_dates,
)
from tgkg.io.dates import ORDERS, moment_of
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
_CLOSER = 3  # times, for another order of day and month to be in question


@dataclass(frozen=True)
class Timing:
    """The time columns of :class:`~tgkg.data.Facts`, their calendar, and the options that were settled."""

    columns: dict[str, np.ndarray]
    calendar: Calendar
    settled: dict[str, str | None]
    doubt: str | None


def _on_calendar(times: Times, calendar: Calendar) -> np.ndarray:
    """A date is the one written, whatever its zone. Steps shorter than a day need one clock: UTC."""
    return (
        times.moments - times.zones if calendar.unit == "second" and calendar.length < DAY else times.moments
    )


def _parse(cells: Column, rows: Rows, options: Mapping[str, Any]) -> Times:
    date_format = checked_format(options.get("date_format")) or rows.layouts[0].preset.date_format
    step = options.get("step")
    dated = step is not None and not str(step).strip().isdigit()
    times = parse_times(cells.values, date_format, dated, rows.has("end"), options.get("last_year"))
    if times.date_format != "integer" or date_format or step:
        return times
    distinct = np.unique(times.moments[times.moments != UNKNOWN])
    if rows.layouts[0].preset.unix_midnights and distinct[0] > 10**8:
        days = parse_times(cells.values, "unix-day")
        return days if len(np.unique(days.moments[days.moments != UNKNOWN])) == len(distinct) else times
    for name, (low, high) in USUAL_COUNTS.items():
        if low < distinct[0] and distinct[-1] < high:
            by_hour = matching(cells.values, COMPACT_DAY + r"([01]\d|2[0-3])$").all()
            formats = f"%Y%m%d%H or {name}" if by_hour else name
            logger.warning(
                f"The times are read as plain integers. If they are dates, give --date-format {formats}."
            )
    return times


def _name_strays(moments: np.ndarray, cells: Column, rows: Rows, dated: bool) -> None:
    """Points out the few times that lie very far from all others. They are kept."""
    for value in sorted(set(cells.values.take(np.flatnonzero(strays(moments, dated))).to_pylist()))[
        :_NAMED_STRAYS
    ]:
        logger.warning(
            f"{rows.place_of(value)}: {value!r} lies far from the other times, and does not set the present. "
            "Correct it, or give --accept-jump if it is true."
        )


def _doubt(
    moments: np.ndarray, starts: np.ndarray, cells: Column, rows: Rows, calendar: Calendar
) -> str | None:
    """The message for a table whose last few times come after a jump."""
    is_start = np.bincount(starts, minlength=len(moments)) > 0
    if (ending := doubtful_ending(moments[is_start], calendar)) is None:
        return None
    before, after = ending
    value = cells.values[int((moments == after).argmax())].as_py()
    return (
        f"{rows.place_of(value)}: {value!r} comes long after {calendar.format(before)}, and would move "
        "the present. Correct it, or give --accept-jump if it is true."
    )


def _readable_times(rows: Rows, options: Mapping[str, Any]) -> tuple[Column, Times]:
    """The starts and ends as one column, and its values parsed. Broken rows are skipped, if that is asked."""
    while True:
        cells = rows.column("time", "end") if rows.has("end") else rows.column("time")
        try:
            return cells, _parse(cells, rows, options)
        except TimeError as error:
            rows.skip_or_refuse(error, bool(options.get("skip_bad_rows")))


def read_timing(rows: Rows, options: Mapping[str, Any]) -> Timing:
    """Parses the starts and ends of ``rows`` as one column, with the reader's ``options``."""
    preset = rows.layouts[0].preset
    intervals = rows.has("end")
    step = None if options.get("step") is None else str(options["step"])
    cells, times = _readable_times(rows, options)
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
    if times.partial is None and not options.get("accept_jump") and options.get("like") is None:
        _name_strays(moments, cells, rows, times.dated)
    columns = dict(zip(("time", "end"), np.split(moments[cells.codes], 1 + intervals), strict=False))
    if times.partial is not None and intervals:
        start, end = np.split(in_sorted_order(cells).codes, 2)
        columns["period"] = np.unique(start * len(cells.values) + end, return_inverse=True)[1]
        columns["partial"] = times.partial[cells.codes].reshape(2, -1).any(0)
    doubt = _doubt(moments, starts, cells, rows, calendar)
    return Timing(columns, calendar, {"date_format": times.date_format, "step": step}, doubt)


def other_order(rows: Rows, data: TemporalDataset, earlier: TemporalDataset) -> str | None:
    """The message for dates that follow the ``earlier`` ones far better with day and month swapped."""
    order = earlier.reader.get("date_format")
    if order not in ORDERS[:2] or data.facts.end is not None:
        return None
    other = ORDERS[order == ORDERS[0]]
    values = pc.unique(rows.column("time").values)
    try:
        own, swapped = (
            earlier.calendar.steps(spelled_dates(values, name).moments) for name in (order, other)
        )
    except InputError:
        return None
    present = earlier.present_step
    pause = longest_pause(np.unique(earlier.stepped.time), earlier.calendar)
    follows = present < swapped.max() <= present + pause
    if not follows or _CLOSER * np.abs(swapped - present).sum() >= np.abs(own - present).sum():
        return None
    value = values[int((own != swapped).argmax())].as_py()
    return (
        f"{rows.place_of(value)}: {value!r} would be read {order}, as the run's dates were, but {other} it "
        f"follows them more closely. Give --date-format {other} or --date-format {order}."
    )


def order_of(cells: Sequence[str], data: TemporalDataset) -> str | None:
    """The order of day and month that these times settle together, if ``data`` has none."""
    if data.calendar.dated and "date_format" not in data.reader:
        remaining = texts(cells)
        with suppress(InputError):
            try:
                return spelled_dates(remaining, None).date_format
            except TimeError as error:  # those cells fail alone
                broken = pc.is_in(remaining, error.broken or texts([]))
                return spelled_dates(remaining.filter(pc.invert(broken)), None).date_format
    return None


def parse_time(value: Any, data: TemporalDataset, order: str | None = None) -> int:
    """The moment of one time, as ``data`` counts it.

    Args:
        value: An integer if the data's times are integers. Otherwise a date object, or text: a usual
            spelling, a year, a year and month, or the data's own date format.
        data: The data set.
        order: ``day-first`` or ``month-first``, if the data has settled none.
    """
    text = "" if pd.isna(value) else text_of(value).strip()
    calendar = data.calendar
    date_format = checked_format(data.reader.get("date_format", order)) if calendar.dated else "integer"
    if calendar.dated and re.match(r"(\d{4}|[+-]\d+)($|-\d\d-\d\d)", text):
        date_format = None  # ISO, whatever the data's own format
    try:
        times = parse_times(
            texts([text]), date_format, calendar.dated, last_year=data.reader.get("last_year")
        )
        if times.moments[0] != UNKNOWN and times.dated == calendar.dated:
            return int(_on_calendar(times, calendar)[0])
    except AmbiguousTimeError:
        raise InputError(f"The time {text!r} can be read in two ways. Write it as YYYY-MM-DD.") from None
    except TimeError:
        pass
    example = calendar.format(max(bound.max() for bound in data.facts.bounds))
    kind = "dates" if calendar.dated else "plain integers"
    raise InputError(f"Cannot read the time {text!r}. This data's times are {kind}, such as {example}.")


def as_of_moment(value: Any, data: TemporalDataset) -> int:
    """The moment that ``--as-of`` names."""
    if data.facts.end is None:
        raise InputError("--as-of says where intervals stop, and these facts have no end. Give --end too.")
    try:
        return parse_time(value, data)
    except InputError as error:
        raise InputError(f"--as-of: {error}") from None
