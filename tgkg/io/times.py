"""Reads a whole column of times, which settles what one cell leaves open."""

import logging
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tgkg.data.calendar import DAY, UNKNOWN
from tgkg.errors import InputError
from tgkg.io.dates import CLOCK_START, ORDERS, clock_of, readings
from tgkg.io.table import Column, texts, to_mask

logger = logging.getLogger(__name__)

NO_TIME = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", "0000-00-00", "####-##-##")
OPEN_BOUND = (
    "?",
    "..",
    "unknown",
    "open",
    "ongoing",
    "present",
    "current",
    "now",
    "today",
    "infinity",
    "inf",
)

# For times that are counts: the seconds in one, and the moment of 0.
_COUNTS = {"unix": (1.0, 0), "unix-ms": (0.001, 0), "unix-day": (1.0, 0), "excel": (DAY, -25_569 * DAY)}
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
_INTEGER = r"^[+-]?\d{1,18}(\.0*)?$"


class TimeError(InputError):
    """A cell that cannot be read as a time. The reader adds where it stands."""

    def __init__(self, value: str, problem: str) -> None:
        super().__init__(f"{value[:80]!r} {problem}")
        self.value = value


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


def _matching(values: pa.Array, pattern: str) -> np.ndarray:
    return to_mask(pc.match_substring_regex(values, pattern))


def _error(values: pa.Array, bad: np.ndarray, problem: str) -> TimeError:
    return TimeError(values[int(bad.argmax())].as_py(), problem)


def checked_format(date_format: str | None) -> str | None:
    """``date_format`` as one of the named formats or a ``strptime`` pattern."""
    if date_format is None or ("%" in date_format and date_format != "%s"):
        return date_format
    lower = date_format.lower()
    short = {"dmy": "day-first", "mdy": "month-first", "ymd": "year-first", "iso": "year-first", "%s": "unix"}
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
    _, offset_buffer, characters = values.buffers()
    bounds = np.frombuffer(offset_buffer, np.int64, len(values) + 1, 8 * values.offset)
    offsets = bounds.repeat(2)[:-1]
    offsets[1::2] = np.where(cuts < 0, bounds[1:], bounds[:-1] + cuts)
    halves = pa.LargeStringArray.from_buffers(2 * len(values), pa.py_buffer(offsets), characters)
    dates, clocks = (Column.of(halves.take(np.arange(half, len(halves), 2))) for half in (0, 1))
    whole_seconds = Column.of(pc.replace_substring_regex(clocks.values, r"[.,]\d+", ""))
    return dates, Column(whole_seconds.codes[clocks.codes], whole_seconds.values)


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
                "or give the pattern, as in --date-format %d/%m/%Y."
            )
            raise _error(values, unreadable[dates.codes], problem)
        best = min(under, key=lambda name: int((under[name] == UNKNOWN).sum()))
        problem = f"is not a {best} date, as the others are taken to be. Correct it, or check --date-format."
        raise _error(values, (under[best] == UNKNOWN)[dates.codes], problem)
    if len(fits) > 1 and "year-first" in fits:  # two-digit years rarely come first: doubt only a tighter fit
        spans = [np.ptp(moments) for moments in fits.values()]
        if spans[-1] >= min(spans[:-1]):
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


def _spelled_dates(values: pa.Array, order: str | None) -> Times:
    if not len(values):
        return Times(np.zeros(0, np.int64), True, order)
    dates, clocks = _split_off_clocks(values)
    moments, order = _settle_order(values, dates, order)
    parsed = [clock_of(text) for text in clocks.values.to_pylist()]
    if None in parsed:
        bad = np.array([clock is None for clock in parsed])[clocks.codes]
        raise _error(values, bad, "has a time of day that cannot be read. Correct it, or give --date-format.")
    seconds, zones = np.array(parsed, np.int64).T
    return Times(moments + seconds[clocks.codes], True, order, zones[clocks.codes] if zones.any() else 0)


def _formatted_dates(values: pa.Array, date_format: str) -> Times:
    """Reads by a count or pattern. Cells that do not fit it may still be in a usual spelling."""
    moments, order = np.full(len(values), UNKNOWN), None
    if date_format in _COUNTS:
        seconds, origin = _COUNTS[date_format]
        fit = _matching(values, r"^-?\d{1,14}(\.\d*)?$")
        counted = (values.filter(fit).cast(pa.float64()).to_numpy() * seconds).round(3) // 1 + origin
        moments[fit] = (counted / DAY).round() * DAY if date_format == "unix-day" else counted
    else:
        codes = "".join(re.findall("%-?([dmbByY])", date_format)).lower().replace("b", "m")
        order = {"dmy": "day-first", "mdy": "month-first", "ymd": "year-first"}.get(codes)
        fit = _matching(values, r"\d") & (order is None or "%z" not in date_format.lower())
        try:
            parsed = pd.to_datetime(
                values.filter(fit).to_pandas(),
                format=date_format.replace("%-", "%"),
                errors="coerce",
                utc=True,
            )
        except (ValueError, re.error) as error:
            raise InputError(f"Cannot use --date-format {date_format!r}: {error}.") from error
        moments[fit] = parsed.dt.tz_localize(None).to_numpy().astype("datetime64[s]").astype(np.int64)
        if codes == "ydm" and (moments == UNKNOWN).any():
            raise _error(values, moments == UNKNOWN, f"does not fit --date-format {date_format}.")
    rest, zones = moments == UNKNOWN, np.zeros(len(values), np.int64)
    spelled = _spelled_dates(values.filter(rest), order)
    moments[rest], zones[rest] = spelled.moments, spelled.zones
    return Times(moments, True, date_format, zones)


def _masked_years(values: pa.Array) -> Times:
    """Reads HyTE's ``19##-##-##`` as the integer 1900."""
    years = pc.replace_substring_regex(values, r'^"?\+?(-?[\d#]{1,9})(-.*|"|)$', r"\1")
    if not (readable := _matching(years, r"^-?[\d#]{1,9}$")).all():
        raise _error(values, ~readable, "does not start with a year, as the dates with # do. Correct it.")
    moments = pc.replace_substring(years, "#", "0").cast(pa.int64()).to_numpy()
    known = _matching(years, r"\d")
    return Times(np.where(known, moments, UNKNOWN), False, partial=known & _matching(years, "#"))


def _are_compact_dates(values: pa.Array) -> bool:
    """Whether integers are written like 20150218. One bad day among them is a mistake, not a count."""
    sample = values.take(np.linspace(0, len(values) - 1, min(len(values), 1000)).astype(int))
    if _matching(sample, r"^(19|20)\d\d(0[1-9]|1[0-2])$").all():
        return True
    day = r"^(1[5-9]|2[01]|99)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
    return bool(_matching(sample, day + r"(([01]\d|2[0-3])([0-5]\d){1,2})?(\.0+)?$").mean() >= 0.5)


def _known_times(values: pa.Array, date_format: str | None, dated: bool) -> Times:
    if date_format not in (None, "integer", *ORDERS):
        return _formatted_dates(values, str(date_format))
    if _matching(values, r"\d#|[#\d]-#").any():
        return _masked_years(values)
    integer = _matching(values, _INTEGER)
    if date_format == "integer" or not (integer.mean() < 0.5 or _are_compact_dates(values)):
        if integer.all() and not dated:
            digits = pc.replace_substring_regex(values, r"^\+|\.0*$", "")
            return Times(digits.cast(pa.int64()).to_numpy(), False, "integer")
        if date_format is None and _matching(values, r"^\d{9,10}(\.\d*)?$").all() and dated:
            return _formatted_dates(values, "unix")
        if date_format is None and _matching(values, r"^\d{12,13}$").all() and dated:
            return _formatted_dates(values, "unix-ms")
        if date_format == "integer" or not _matching(values.filter(integer), r"^-\d{1,4}$|^\d{3,4}$").all():
            if date_format == "integer" and not integer.all():
                raise _error(values, ~integer, "is not a plain integer, as the times are taken to be.")
            if integer.all():
                raise _error(
                    values, integer, "is a plain integer, not a date. Check --step and --date-format."
                )
            raise _error(values, ~integer, "is not a whole number, as the other times are. Correct it.")
    if integer.any() and not integer.all() and (years := _matching(values, r"^-?\d{1,4}$")).any():
        logger.warning("Times such as %s give only a year, and count as 1 January.", values.filter(years)[0])
    return _spelled_dates(values, date_format)


def is_missing(values: pa.Array, intervals: bool) -> np.ndarray:
    """Which of ``values`` say that there is no time."""
    words, missing = texts(NO_TIME + OPEN_BOUND if intervals else NO_TIME), np.zeros(len(values), bool)
    short = to_mask(pc.less_equal(pc.binary_length(values), 10))
    missing[short] = to_mask(pc.is_in(pc.ascii_lower(values.filter(short)), words))
    return missing


def parse_times(
    values: pa.Array, date_format: str | None = None, dated: bool = False, intervals: bool = False
) -> Times:
    """Reads stripped cells as one column. A missing time is ``UNKNOWN``.

    Args:
        values: The cells, best each only once.
        date_format: A result of :func:`checked_format`.
        dated: Whether even integers must be dates: years, or Unix times.
        intervals: Whether words such as ``ongoing`` stand for an open bound.
    """
    known = ~is_missing(values, intervals)
    if not known.any():
        return Times(np.full(len(values), UNKNOWN), dated, date_format)
    if known.all():
        return _known_times(values, date_format, dated)
    times = _known_times(values.filter(known), date_format, dated)
    moments, zones, partial = (
        np.full(len(values), UNKNOWN),
        np.zeros(len(values), np.int64),
        np.zeros_like(known),
    )
    moments[known], zones[known] = times.moments, times.zones
    if times.partial is not None:
        partial[known] = times.partial
    return replace(times, moments=moments, zones=zones, partial=None if times.partial is None else partial)
