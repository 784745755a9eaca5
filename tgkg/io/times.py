"""Tells a column of dates from one of plain integers, and finds the missing times."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tgkg.data.calendar import UNKNOWN
from tgkg.errors import listed
from tgkg.io.centuries import in_their_century
from tgkg.io.date_columns import (
    COMPACT_DAY,
    USUAL_COUNTS,
    Times,
    first_error,
    formatted_dates,
    matching,
    spelled_dates,
)
from tgkg.io.dates import COMPACT_YEAR_LAST, ORDERS, readings
from tgkg.io.table import texts, to_mask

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

_INTEGER = r"^[+-]?\d{1,18}(\.0*)?$"
_BARE_YEAR = r"^-\d{1,4}$|^\d{3,4}$"
_UNIX_DIGITS = {"unix": r"^\d{9,10}(\.\d*)?$", "unix-ms": r"^\d{12,13}$"}
_MONTH, _DAY = "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_SIX_DIGITS = {
    "%y%m%d": rf"^\d\d{_MONTH}{_DAY}$",
    "%d%m%y": rf"^{_DAY}{_MONTH}\d\d$",
    "%m%Y": rf"^{_MONTH}(19|20)\d\d$",
    "%m%d%y": rf"^{_MONTH}{_DAY}\d\d$",
}
_YEAR_MONTH = rf"^(19|20)\d\d{_MONTH}$"
_SAMPLED_VALUES = 1000
_LONGEST_WORD = max(map(len, NO_TIME + OPEN_BOUND))


def _masked_years(values: pa.Array) -> Times:
    """Reads HyTE's ``19##-##-##`` as the integer 1900."""
    years = pc.replace_substring_regex(values, r'^"?\+?(-?[\d#]{1,9})(-.*|"|)$', r"\1")
    if not (readable := matching(years, r"^-?[\d#]{1,9}$")).all():
        raise first_error(
            values, ~readable, "does not start with a year, as the dates with # do. Correct it."
        )
    moments = pc.replace_substring(years, "#", "0").cast(pa.int64()).to_numpy()
    known = matching(years, r"\d")
    return Times(np.where(known, moments, UNKNOWN), False, partial=known & matching(years, "#"))


def _are_compact_dates(values: pa.Array) -> bool:
    """Whether integers are written like 20150218 or 18022015. One bad day is a mistake, and no count."""
    sample = values.take(np.linspace(0, len(values) - 1, min(len(values), _SAMPLED_VALUES)).astype(int))
    year_first = matching(sample, COMPACT_DAY + r"(([01]\d|2[0-3])([0-5]\d){1,2})?(\.0+)?$")
    year_last = sample.filter(matching(sample, COMPACT_YEAR_LAST)).to_pylist()
    return 2 * max(int(year_first.sum()), sum(bool(readings(text)) for text in year_last)) >= len(sample)


def _refuse_six_digit_dates(values: pa.Array, otherwise: str) -> None:
    """240315 may be a date in any of three orders, or what the format ``otherwise`` reads."""
    if not matching(values[:1], r"^\d{5,6}$").all() or not matching(values, r"^\d{6}$").any():
        return
    padded = pc.utf8_lpad(values, 6, "0")
    if fitting := [name for name, pattern in _SIX_DIGITS.items() if matching(padded, pattern).all()]:
        problem = f"can be read in several ways. Give --date-format {listed([*fitting, otherwise])}."
        raise first_error(values, np.ones(len(values), bool), problem, skippable=False)


def _counted_times(
    values: pa.Array, integer: np.ndarray, date_format: str | None, dated: bool
) -> Times | None:
    """Reads a column that is mostly ``integer``. Years that are to be dates give ``None``."""
    if date_format != "integer":
        _refuse_six_digit_dates(values, "integer")
    if integer.all() and not dated:
        digits = pc.replace_substring_regex(values, r"^\+|\.0*$", "")
        return Times(digits.cast(pa.int64()).to_numpy(), False, "integer")
    for name, digits_of_one in _UNIX_DIGITS.items() if dated and date_format is None else ():
        if matching(values, digits_of_one).all():
            return formatted_dates(values, name)
    if date_format != "integer" and matching(values.filter(integer), _BARE_YEAR).all():
        return None
    if integer.all():
        raise first_error(values, integer, "is a plain integer, not a date. Check --step and --date-format.")
    if date_format == "integer":
        raise first_error(values, ~integer, "is not a plain integer, as the times are taken to be.")
    raise first_error(values, ~integer, "is not a whole number, as the other times are. Correct it.")


def _known_times(
    values: pa.Array, date_format: str | None, dated: bool, last_year: str | int | None
) -> Times:
    if date_format not in (None, "integer", *ORDERS):
        times = formatted_dates(values, str(date_format))
        is_count = str(date_format).removesuffix("-day") in USUAL_COUNTS
        return times if is_count else in_their_century(times, values, last_year)
    if matching(values, r"\d#|[#\d]-#").any():
        return _masked_years(values)
    if date_format != "integer" and all(matching(part, _YEAR_MONTH).all() for part in (values[:1], values)):
        if len(pc.unique(values)) <= 12 or len(pc.unique(pc.utf8_slice_codeunits(values, 4))) < 12:
            _refuse_six_digit_dates(values, "%Y%m")  # it lacks some months, or has but one year
        return formatted_dates(values, "%Y%m")
    integer = matching(values, _INTEGER)
    counts = date_format == "integer" or (integer.mean() >= 0.5 and not _are_compact_dates(values))
    if counts and (counted := _counted_times(values, integer, date_format, dated)) is not None:
        return counted
    if integer.any() and not integer.all() and (years := matching(values, r"^-?\d{1,4}$")).any():
        logger.warning("Times such as %s give only a year, and count as 1 January.", values.filter(years)[0])
    return in_their_century(spelled_dates(values, date_format), values, last_year)


def is_missing(values: pa.Array, intervals: bool) -> np.ndarray:
    """Which of ``values`` say that there is no time."""
    words = texts(NO_TIME + OPEN_BOUND if intervals else NO_TIME)
    missing = np.zeros(len(values), bool)
    short = to_mask(pc.less_equal(pc.binary_length(values), _LONGEST_WORD))
    missing[short] = to_mask(pc.is_in(pc.ascii_lower(values.filter(short)), words))
    return missing


def parse_times(
    values: pa.Array,
    date_format: str | None = None,
    dated: bool = False,
    intervals: bool = False,
    last_year: str | int | None = None,
) -> Times:
    """Reads stripped cells as one column. A missing time is ``UNKNOWN``.

    Args:
        values: The cells, best each only once.
        date_format: A named format or a ``strptime`` pattern.
        dated: Whether even integers must be dates: years, or Unix times.
        intervals: Whether words such as ``ongoing`` stand for an open bound.
        last_year: The latest year that two digits can stand for.
    """
    known = ~is_missing(values, intervals)
    if not known.any():
        return Times(np.full(len(values), UNKNOWN), dated, date_format)
    if known.all():
        return _known_times(values, date_format, dated, last_year)
    times = _known_times(values.filter(known), date_format, dated, last_year)
    moments = np.full(len(values), UNKNOWN)
    zones = np.zeros(len(values), np.int64)
    partial = np.zeros_like(known)
    moments[known] = times.moments
    zones[known] = times.zones
    if times.partial is not None:
        partial[known] = times.partial
    return replace(times, moments=moments, zones=zones, partial=None if times.partial is None else partial)
