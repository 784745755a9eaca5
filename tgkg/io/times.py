"""Tells a column of dates from one of plain integers, and finds the missing times."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tgkg.data.calendar import UNKNOWN
from tgkg.io.date_columns import Times, first_error, formatted_dates, matching, spelled_dates
from tgkg.io.dates import ORDERS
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
    """Whether integers are written like 20150218. One bad day among them is a mistake, not a count."""
    sample = values.take(np.linspace(0, len(values) - 1, min(len(values), _SAMPLED_VALUES)).astype(int))
    if matching(sample, r"^(19|20)\d\d(0[1-9]|1[0-2])$").all():
        return True
    day = r"^(1[5-9]|2[01]|99)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
    return bool(matching(sample, day + r"(([01]\d|2[0-3])([0-5]\d){1,2})?(\.0+)?$").mean() >= 0.5)


def _counted_times(
    values: pa.Array, integer: np.ndarray, date_format: str | None, dated: bool
) -> Times | None:
    """Reads a column that is mostly ``integer``. Years that are to be dates give ``None``."""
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


def _known_times(values: pa.Array, date_format: str | None, dated: bool) -> Times:
    if date_format not in (None, "integer", *ORDERS):
        return formatted_dates(values, str(date_format))
    if matching(values, r"\d#|[#\d]-#").any():
        return _masked_years(values)
    integer = matching(values, _INTEGER)
    counts = date_format == "integer" or (integer.mean() >= 0.5 and not _are_compact_dates(values))
    if counts and (times := _counted_times(values, integer, date_format, dated)) is not None:
        return times
    if integer.any() and not integer.all() and (years := matching(values, r"^-?\d{1,4}$")).any():
        logger.warning("Times such as %s give only a year, and count as 1 January.", values.filter(years)[0])
    return spelled_dates(values, date_format)


def is_missing(values: pa.Array, intervals: bool) -> np.ndarray:
    """Which of ``values`` say that there is no time."""
    words = texts(NO_TIME + OPEN_BOUND if intervals else NO_TIME)
    missing = np.zeros(len(values), bool)
    short = to_mask(pc.less_equal(pc.binary_length(values), _LONGEST_WORD))
    missing[short] = to_mask(pc.is_in(pc.ascii_lower(values.filter(short)), words))
    return missing


def parse_times(
    values: pa.Array, date_format: str | None = None, dated: bool = False, intervals: bool = False
) -> Times:
    """Reads stripped cells as one column. A missing time is ``UNKNOWN``.

    Args:
        values: The cells, best each only once.
        date_format: A named format or a ``strptime`` pattern.
        dated: Whether even integers must be dates: years, or Unix times.
        intervals: Whether words such as ``ongoing`` stand for an open bound.
    """
    known = ~is_missing(values, intervals)
    if not known.any():
        return Times(np.full(len(values), UNKNOWN), dated, date_format)
    if known.all():
        return _known_times(values, date_format, dated)
    times = _known_times(values.filter(known), date_format, dated)
    moments = np.full(len(values), UNKNOWN)
    zones = np.zeros(len(values), np.int64)
    partial = np.zeros_like(known)
    moments[known] = times.moments
    zones[known] = times.zones
    if times.partial is not None:
        partial[known] = times.partial
    return replace(times, moments=moments, zones=zones, partial=None if times.partial is None else partial)
