"""Reads a whole column of dates, which settles what one cell leaves open."""

import math
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tgkg.data.calendar import DAY, UNKNOWN, Calendar
from tgkg.errors import InputError
from tgkg.io.dates import CLOCK_START, ORDERS, clock_of, readings
from tgkg.io.table import Column, to_mask

# For times that are counts: the seconds in one, and the moment of 0.
_COUNTS = {"unix": (1.0, 0), "unix-ms": (0.001, 0), "unix-day": (1.0, 0), "excel": (DAY, -25_569 * DAY)}
USUAL_COUNTS = {"excel": (30_000, 55_000), "unix": (10**8, 10**10), "unix-ms": (10**11, 10**13)}
COMPACT_DAY = r"^(1[5-9]|2[01]|99)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_LAST_DAY = 253_402_214_400  # 9999-12-31, which stands for no end
_ODDS_FOR_YEAR_LAST = 1e4
_DAYS_OF_A_MONTH = 27 * 365 * DAY  # the span of the days 1 to 28, if they are taken for years
_MOST_IN_OTHER_ORDER = 0.1  # of the dates; more are no slips, and then others may be swapped unseen
_ORDER_OF_LETTERS = {"dmy": "day-first", "mdy": "month-first", "ymd": "year-first"}
_NAMED_FORMATS = (*ORDERS, "integer", *_COUNTS)
_LETTER_CODES = {
    "yyyy": "%Y",
    "yy": "%y",
    "mmmm": "%B",
    "mmm": "%b",
    "mm": "%m",
    "m": "%m",
    "dd": "%d",
    "d": "%d",
}


class TimeError(InputError):
    """A cell that cannot be read as a time. The reader adds where it stands.

    ``broken`` holds all cells with this fault, if the others can be read right without them.
    """

    def __init__(self, value: str, problem: str, broken: pa.Array | None = None) -> None:
        super().__init__(f"{value[:80]!r} {problem}")
        self.value = value
        self.broken = broken


class AmbiguousTimeError(TimeError):
    """A date whose day, month and year can be read in more than one order."""


@dataclass(frozen=True)
class Times:
    """Parsed times.

    Args:
        moments: One for each value, in its own time zone.
        dated: Whether they are dates, not plain integers.
        date_format: The format that reads any part of these values in the same way.
        zones: The seconds by which each is ahead of UTC.
        partial: For years written with ``#``, whether a digit is unknown.
    """

    moments: np.ndarray
    dated: bool
    date_format: str | None = None
    zones: np.ndarray | int = 0
    partial: np.ndarray | None = None


def matching(values: pa.Array, pattern: str) -> np.ndarray:
    """A mask of the values in which ``pattern`` is found."""
    return to_mask(pc.match_substring_regex(values, pattern))


def first_error(values: pa.Array, bad: np.ndarray, problem: str, skippable: bool = True) -> TimeError:
    """The error for the first value that ``bad`` marks."""
    return TimeError(values[int(bad.argmax())].as_py(), problem, values.filter(bad) if skippable else None)


def checked_format(date_format: str | None) -> str | None:
    """``date_format`` as one of the named formats or a ``strptime`` pattern."""
    if date_format is None or ("%" in date_format and date_format != "%s"):
        return date_format
    lower = date_format.lower()
    short = _ORDER_OF_LETTERS | {"iso": "year-first", "%s": "unix"}
    for name in _NAMED_FORMATS:
        if re.sub("[-_ ]", "", short.get(lower, lower)) == name.replace("-", ""):
            return name
    if not re.fullmatch(r"[ymd\W]*yy[ymd\W]*", lower):
        raise InputError(
            f"Cannot read --date-format {date_format!r}. "
            f"Give a pattern such as %d/%m/%Y, or one of {', '.join(_NAMED_FORMATS)}."
        )
    return re.sub("|".join(_LETTER_CODES), lambda match: _LETTER_CODES[match[0]], lower)


def _split_off_clocks(values: pa.Array) -> tuple[Column, Column]:
    """The dates and the times of day. Each has few distinct values, even where their pairs have millions."""
    cuts = pc.find_substring_regex(values, CLOCK_START).to_numpy()
    # Arrow keeps texts as one run of characters with offsets. An added offset cuts each in two.
    _, offset_buffer, characters = values.buffers()
    bounds = np.frombuffer(offset_buffer, np.int64, len(values) + 1, 8 * values.offset)
    offsets = bounds.repeat(2)[:-1]
    offsets[1::2] = np.where(cuts < 0, bounds[1:], bounds[:-1] + cuts)
    halves = pa.LargeStringArray.from_buffers(2 * len(values), pa.py_buffer(offsets), characters)
    dates, clocks = (Column.of(halves.take(np.arange(half, len(halves), 2))) for half in (0, 1))
    whole_seconds = Column.of(pc.replace_substring_regex(clocks.values, r"[.,]\d+", ""))
    return dates, Column(whole_seconds.codes[clocks.codes], whole_seconds.values)


def _year_comes_last(last: np.ndarray, first: np.ndarray, named_months: bool) -> bool:
    """Whether dates such as 24/03/15, read with the year ``last`` and ``first``, are clearly the former.

    Dates lie close together, so each further date multiplies the odds by the ratio of the two spans.
    """
    spans = [float(np.ptp(moments)) + DAY for moments in (first, last)]
    if named_months:
        return spans[0] >= spans[1]
    calendar = Calendar.fit(first, dated=True)
    if calendar.unit == "month":  # a monthly or yearly series looks like days of one year
        is_monthly = calendar.length == 1 and spans[0] < _DAYS_OF_A_MONTH
        if is_monthly or calendar.day in (0, 30):
            return False
    return (len(np.unique(last)) - 1) * math.log(spans[0] / spans[1]) >= math.log(_ODDS_FOR_YEAR_LAST)


def _settle_order(values: pa.Array, dates: Column, order: str | None) -> tuple[np.ndarray, str | None]:
    """The moment of each of ``dates``, and the order of day, month and year if any date needed one."""
    options = [readings(text) for text in dates.values.to_pylist()]
    under = {
        name: np.array([option.get("", option.get(name, UNKNOWN)) for option in options], np.int64)
        for name in ([order] if order else ORDERS)
    }
    fits = {name: moments for name, moments in under.items() if (moments != UNKNOWN).all()}
    if order is None and list(fits) == ["year-first"]:  # 31/02/20 is more likely a mistake than a day of 2031
        del fits["year-first"], under["year-first"]
    if not fits:
        unreadable = np.array([not option for option in options])
        if unreadable.any():
            problem = (
                "is not a date that can be read. Correct it, choose another column with --time, "
                "or give a --date-format such as %d/%m/%Y or unix."
            )
            raise first_error(values, unreadable[dates.codes], problem)
        best = min(under, key=lambda name: int((under[name] == UNKNOWN).sum()))
        misfits = under[best] == UNKNOWN
        all_fit_another = any(all("" in option or name in option for option in options) for name in ORDERS)
        are_slips = float(misfits.mean()) <= _MOST_IN_OTHER_ORDER and not all_fit_another
        problem = f"is not a {best} date, as the others are taken to be. Correct it, or check --date-format."
        raise first_error(values, misfits[dates.codes], problem, are_slips)
    if len(fits) > 1 and "year-first" in fits:
        *year_last, year_first = fits.values()
        named_months = bool(matching(dates.values, r"\d\W*[A-Za-z]{3,9}\W*\d").all())
        if any(_year_comes_last(moments, year_first, named_months) for moments in year_last):
            del fits["year-first"]
    (name, moments), *others = fits.items()
    for other, rival in others:
        if (rival != moments).any():
            problem = (
                f"can be read {name} or {other}, and no other date settles it. "
                f"Give --date-format {name} or --date-format {other}."
            )
            raise AmbiguousTimeError(values[int((rival != moments)[dates.codes].argmax())].as_py(), problem)
    return moments[dates.codes], None if others else name


def spelled_dates(values: pa.Array, order: str | None) -> Times:
    """Reads the usual spellings, in the given order of day, month and year or the only one that fits."""
    if not len(values):
        return Times(np.zeros(0, np.int64), True, order)
    dates, clocks = _split_off_clocks(values)
    moments, order = _settle_order(values, dates, order)
    parsed = [clock_of(text) for text in clocks.values.to_pylist()]
    if None in parsed:
        bad = np.array([clock is None for clock in parsed])[clocks.codes]
        raise first_error(
            values, bad, "has a time of day that cannot be read. Correct it, or give --date-format."
        )
    seconds, zones = np.array(parsed, np.int64).T
    return Times(moments + seconds[clocks.codes], True, order, zones[clocks.codes] if zones.any() else 0)


def _require_unit(values: pa.Array, counts: np.ndarray, date_format: str) -> None:
    """Refuses counts of another unit, which would land in 1970 or in some far millennium."""
    own = date_format.removesuffix("-day")
    usual = {name: (low <= counts) & (counts < high) for name, (low, high) in USUAL_COUNTS.items()}
    usual["year-first"] = matching(values, COMPACT_DAY + r"(\d{4}|\d{6})?$") & ~usual[own]
    seconds, origin = _COUNTS[date_format]
    days = (counts * seconds + origin) // DAY * DAY
    for name, suspect in usual.items():
        if name != own and (foreign := suspect & (days != _LAST_DAY)).any():
            plausible = suspect | usual[own] | (days == _LAST_DAY)
            if plausible.all() or (days[foreign] > _LAST_DAY).any():
                problem = f"is no likely {date_format} time. If it is {name}, give --date-format {name}."
                raise first_error(values, foreign, problem, bool(foreign.mean() <= _MOST_IN_OTHER_ORDER))
    if (too_late := days > _LAST_DAY).any():
        raise first_error(values, too_late, f"is past the year 9999 in {date_format}. Check --date-format.")


def formatted_dates(values: pa.Array, date_format: str) -> Times:
    """Reads by a count or pattern. Cells that do not fit it may still be in a usual spelling."""
    moments = np.full(len(values), UNKNOWN)
    order = None
    if date_format in _COUNTS:
        seconds, origin = _COUNTS[date_format]
        fit = matching(values, r"^-?\d{1,19}(\.\d*)?$")
        counts = values.filter(fit).cast(pa.float64()).to_numpy()
        _require_unit(values.filter(fit), counts, date_format)
        counted = (counts * seconds).round(3) // 1 + origin
        moments[fit] = (counted / DAY).round() * DAY if date_format == "unix-day" else counted
    else:
        codes = "".join(re.findall("%-?([dmbByY])", date_format)).lower().replace("b", "m")
        order = _ORDER_OF_LETTERS.get(codes)
        fit = matching(values, r"\d") & (order is None or "%z" not in date_format.lower())
        cells = values.filter(fit)
        if re.fullmatch("(%-?[dmyY]){3}", date_format):  # a spreadsheet drops a leading zero
            cells = pc.utf8_lpad(cells, 8 if "%Y" in date_format else 6, "0")
        try:
            parsed = pd.to_datetime(
                cells.to_pandas(),
                format=date_format.replace("%-", "%"),
                errors="coerce",
                utc=True,
            )
        except (ValueError, re.error) as error:
            raise InputError(f"Cannot use --date-format {date_format!r}: {error}.") from error
        moments[fit] = parsed.dt.tz_localize(None).to_numpy().astype("datetime64[s]").astype(np.int64)
        if codes == "ydm" and (moments == UNKNOWN).any():
            raise first_error(values, moments == UNKNOWN, f"does not fit --date-format {date_format}.")
    rest = moments == UNKNOWN
    zones = np.zeros(len(values), np.int64)
    spelled = spelled_dates(values.filter(rest), order)
    moments[rest] = spelled.moments
    zones[rest] = spelled.zones
    return Times(moments, True, date_format, zones)
