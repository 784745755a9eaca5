"""The century of two-digit years."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from tgkg.errors import InputError
from tgkg.io.date_columns import Times, first_error
from tgkg.io.dates import moment_of

_PARSED_YEARS = range(1969, 2069)  # where strptime and dates.py put them
_FIRST_DOUBTFUL_YEARS = (2040, 2030)  # the second beside dates before 2000


def _start_of(year: int) -> int:
    return moment_of(year) or 0


def in_their_century(times: Times, values: pa.Array, last_year: str | int | None) -> Times:
    """Puts two-digit years into the hundred up to ``last_year``. Without it, far ones are refused."""
    if last_year is not None and not (str(last_year).isdecimal() and len(str(last_year)) == 4):
        raise InputError(f"--last-year takes a year of four digits, not {last_year!r}.")
    has_old_dates = bool((times.moments < _start_of(2000)).any())
    first = _PARSED_YEARS.start if last_year else _FIRST_DOUBTFUL_YEARS[has_old_dates]
    inside = (_start_of(first) <= times.moments) & (times.moments < _start_of(_PARSED_YEARS.stop))
    positions = np.flatnonzero(inside)
    dates = times.moments[positions].astype("datetime64[s]")
    years = dates.astype("datetime64[Y]").astype(np.int64) + 1970
    written = zip(years.tolist(), values.take(positions).to_pylist(), strict=True)
    too_few_digits = 6 if "%y" in str(times.date_format) else 0  # 204204 may be a day of 1942
    short = np.array([str(year) not in text or len(text) <= too_few_digits for year, text in written], bool)
    if not short.any():
        return times
    if last_year is None:
        year = years[short][0]
        problem = f"could be of {year - 100} or {year}. Give --last-year, the latest year that is possible."
        raise first_error(values.take(positions), short, problem, skippable=False)
    shift = (int(last_year) - years) // 100 * 1200 * short  # months
    months = dates.astype("datetime64[M]")
    moved = (months + shift.astype("timedelta64[M]")) + (dates - months)
    moments = times.moments.copy()
    moments[positions] = moved.astype(np.int64)
    return replace(times, moments=moments)
