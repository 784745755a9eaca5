"""The spellings of one date, and of one time of day."""

import re
from datetime import date
from functools import lru_cache

from tgkg.data.calendar import DAY

ORDERS = ("day-first", "month-first", "year-first")
CLOCK_START = r"(?:[Tt_:]|,?\s+(?:at +)?)\d{1,2}:\d\d|T\d{4}[\dZ+]"
"""Where a time of day starts after a date."""
COMPACT_YEAR_LAST = r"^([0-3]?\d)([0-3]\d)(19\d\d|20\d\d)(?:\.0+)?$"
"""Such as 25122024. A spreadsheet drops a leading zero."""

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_CYCLE_DAYS = 146_097  # the calendar repeats every 400 years
_FIRST_SHORT_YEAR = 69  # two digits stand for 1969 to 2068, until centuries.py places them
_EPOCH = date(1970, 1, 1).toordinal()
_FILLER = re.compile(
    r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b\.?|(?<=\d)(st|nd|rd|th)\b|\bof\b|^'"
)
_ERA = re.compile(r"(?<![a-z])(?:(b\.?c\.?(?:e\.?)?)|a\.?d\.?|c\.?e\.?)(?![a-z])")
_DASHES = str.maketrans(dict.fromkeys("‐‑‒–—−", "-"))
_CLOCK = re.compile(
    r"[t_:,\s]*(?:at +)?(\d{1,2}):?(\d\d)(?::?(\d\d))?(?:[.,]\d+)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(z|[a-z]{3,4})?\s*(?:([+-])(\d{1,2}):?(\d\d)?)?\s*(?:\(.*\)|\[.*\])?"
)


def moment_of(year: int, month: int = 1, day: int = 1) -> int | None:
    """The moment at which a day starts, or ``None`` if there is no such day. Year 0 is 1 BC."""
    cycles, year = divmod(year, 400)
    try:
        return (date(year + 400, month, day).toordinal() + (cycles - 1) * _CYCLE_DAYS - _EPOCH) * DAY
    except ValueError, OverflowError:
        return None


def _orders_of(fields: list[str], full_year: bool) -> dict[str, list[str]]:
    """The year, month and day under each order that ``fields`` allow. ``""`` stands for any order."""
    named = [position for position, field in enumerate(fields) if field in _MONTHS]
    long = [field.isdigit() and len(field) > 2 for field in fields]
    if len(fields) < 3:  # a year, with or without its month
        fields = fields[::-1] if named == [0] or (long[-1] and not long[0]) else fields
        return {"": fields} if full_year or len(fields[0]) > len(fields) + 1 else {}
    first, second, third = fields
    if long[0] or (full_year and not named and not long[2]):
        return {"": fields}
    if named == [0]:
        return {"": [third, first, second]}
    if named == [1]:
        orders = dict.fromkeys(ORDERS[:2], [third, second, first])  # noqa: RUF024
    else:
        orders = {"day-first": [third, second, first], "month-first": [third, first, second]}
    if named and (long[2] or full_year):
        return {"": orders["day-first"]}
    return orders if long[2] or len(first) < 2 else orders | {"year-first": fields}


def _other_spelling(text: str) -> int | None:
    """Digits alone, quarters and ISO weeks."""
    if match := re.fullmatch(
        r"(\d{4})(\d\d)(?:(\d\d)(?:([01]\d|2[0-3])([0-5]\d)([0-5]\d)?)?)?(?:\.0+)?", text
    ):
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups())
        start = moment_of(year, month, day if match[3] else 1)
        return None if start is None else start + hour * 3600 + minute * 60 + second
    if match := re.fullmatch(r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])", text) or re.fullmatch(
        r"q(?P<quarter>[1-4])[- /](?P<year>\d{4})", text
    ):
        return moment_of(int(match["year"]), 3 * int(match["quarter"]) - 2)
    try:
        return (date.fromisoformat(text.upper()).toordinal() - _EPOCH) * DAY if "w" in text else None
    except ValueError:
        return None


@lru_cache(maxsize=1024)
def readings(text: str) -> dict[str, int]:
    """A date's moment under each of :data:`ORDERS` that fits, or under ``""`` if order plays no part."""
    text = _FILLER.sub("", text.lower().translate(_DASHES)).strip(" ,")
    if (moment := _other_spelling(text)) is not None:
        return {"": moment}
    if match := re.fullmatch(COMPACT_YEAR_LAST, text):
        text = "/".join(match.groups())
    era = _ERA.search(text)
    text = _ERA.sub("", text).strip()
    sign = text[:1] if text[:1] in ("+", "-") else ""
    fields = re.findall(r"\d+|[a-z]+", text, re.ASCII)
    if not 1 <= len(fields) <= 3 or re.search(r"[^0-9a-z\s,./_年月日-]", text[len(sign) :]):
        return {}
    if re.fullmatch(r"[+-]?\d+[.,]\d{1,3}", text):
        return {}  # a decimal number
    full_year = bool(era or sign)  # then 44 is the year 44
    moments = {}
    for order, (year_text, *rest) in _orders_of(fields, full_year).items():
        year = _year_of(year_text, full_year)
        if year is None or not all(
            field in _MONTHS or (field.isdigit() and len(field) < 3) for field in rest
        ):
            continue
        if sign == "-":
            year = -year
        elif era and era[1]:  # BC
            year = 1 - year
        month_and_day = [_MONTHS.get(field) or int(field) for field in rest]
        while month_and_day and not month_and_day[-1] and not order:  # Wikidata writes 1991-00-00 for a year
            month_and_day.pop()
        if (moment := moment_of(year, *month_and_day)) is not None:
            moments[order] = moment
    return moments


def _year_of(text: str, full_year: bool) -> int | None:
    """The year that a field stands for, if it can be one."""
    if not text.isdigit() or len(text) > (10 if full_year else 4):
        return None
    if full_year or len(text) > 2:
        return int(text)
    if len(text) < 2:
        return None
    return int(text) + (1900 if int(text) >= _FIRST_SHORT_YEAR else 2000)


def clock_of(text: str) -> tuple[int, int] | None:
    """The seconds since midnight and the zone's seconds east of UTC, or ``None`` for no time of day."""
    if not text:
        return 0, 0
    match = _CLOCK.fullmatch(text.lower().translate(_DASHES))
    if not match:
        return None
    hour, minute, second, zone_hours, zone_minutes = (int(match[group] or 0) for group in (1, 2, 3, 7, 8))
    if match[4]:
        hour = hour % 12 + 12 * (match[4] == "p") if hour <= 12 else 99
    seconds = hour * 3600 + minute * 60 + min(second, 59)
    if seconds > DAY or minute > 59 or second > 60 or zone_hours > 14:
        return None
    return seconds, (zone_hours * 3600 + zone_minutes * 60) * (-1 if match[6] == "-" else 1)


def looks_like_time(cell: str) -> bool:
    """Whether a cell could be a time, which a column's name could not."""
    if re.fullmatch(r'[+-]?\d+(\.\d*)?|"?[+-]?[\d#]+-[\d#]+-[\d#]+.*', cell):
        return True
    return len(cell) < 80 and bool(readings(re.split(CLOCK_START, cell)[0]))
