"""Dates and their integer steps.

A *moment* is an int64: seconds since 1970 in the proleptic Gregorian calendar, or a plain integer.
"""

import re
from dataclasses import dataclass

import numpy as np

from tgkg.errors import InputError

UNKNOWN = int(np.iinfo(np.int64).min)
"""The moment of an unknown start or an open end."""

DAY = 86_400
_MONDAY = 4 * DAY
_MEAN_MONTH = 2_629_746  # seconds
_SECONDS = {"week": 7 * DAY, "day": DAY, "h": 3600, "min": 60, "s": 1}
_MONTHS = {"year": 12, "month": 1}
_SPELLINGS = {"w": "week", "d": "day", "hour": "h", "minute": "min", "second": "s", "sec": "s", "y": "year"}


CYCLES = {"hour": (24, 3600), "weekday": (7, DAY), "month": (12, _MEAN_MONTH)}
"""The number of each cycle's phases, and about how many seconds one lasts."""


def phase_of(cycle: str, moments: np.ndarray) -> np.ndarray:
    """The hour, weekday or month of each moment, from 0."""
    phases, seconds = CYCLES[cycle]
    return (_months(moments) if cycle == "month" else moments // seconds) % phases


def _months(moments: np.ndarray) -> np.ndarray:
    return moments.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


def _first_day(months: np.ndarray) -> np.ndarray:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


@dataclass(frozen=True)
class Calendar:
    """Maps moments to steps and back.

    Args:
        unit: ``"integer"`` for plain integers; for dates, what ``length`` counts, ``"second"``
            or ``"month"``.
        length: Units in a step.
        offset: Seconds at which step 0 starts, or the month of a step on which its label falls.
        day: The day of the month on which a monthly label falls, from 0.
    """

    unit: str = "integer"
    length: int = 1
    offset: int = 0
    day: int = 0

    @classmethod
    def fit(cls, moments: np.ndarray, dated: bool, step: str | None = None) -> "Calendar":
        """The calendar that ``step`` names, or else the coarsest on whose points all ``moments`` fall."""
        if step is not None:
            return cls._named(step, dated)
        if not dated:
            return cls()
        days = np.unique(moments[moments != UNKNOWN] // DAY)
        if len(days) < 2:
            return cls("second", DAY)
        months = _months(days * DAY)
        day = days - _first_day(months)
        month_ends = (days + 1 == _first_day(months + 1)).all()
        if month_ends or (day == day[0]).all():
            length = 12 if (months % 12 == months[0] % 12).all() else 1
            return cls("month", length, int(months[0] % length), 30 if month_ends else int(day[0]))
        if (days % 7 == days[0] % 7).all():
            return cls("second", 7 * DAY, int(days[0] % 7) * DAY)
        return cls("second", DAY)

    @classmethod
    def _named(cls, step: str, dated: bool) -> "Calendar":
        match = re.fullmatch(r"([1-9]\d{0,9})?\s*([a-z]*)", step.strip().lower())
        count, word = (int(match[1] or 1), match[2]) if match else (0, "?")
        word = word if word == "s" else word.removesuffix("s")
        word = _SPELLINGS.get(word, word)
        if not dated:
            if word:
                raise InputError(f"The times are plain integers, so --step takes a number, not {step!r}.")
            return cls("integer", count)
        if word in _MONTHS:
            return cls("month", count * _MONTHS[word])
        if word in _SECONDS:
            return cls("second", count * _SECONDS[word], _MONDAY if word == "week" else 0)
        raise InputError(
            f"Cannot read --step {step!r}. Use day, week, month, year or a length such as 15min."
        )

    @property
    def dated(self) -> bool:
        """Whether moments are dates."""
        return self.unit != "integer"

    @property
    def seconds(self) -> int:
        """About how long a step of dates lasts."""
        return self.length * (_MEAN_MONTH if self.unit == "month" else 1)

    @property
    def name(self) -> str:
        """The step as ``--step`` spells it."""
        if not self.dated:
            return str(self.length)
        sizes = _MONTHS if self.unit == "month" else _SECONDS
        word = next(word for word, size in sizes.items() if self.length % size == 0)
        count = self.length // sizes[word]
        return word if count == 1 and len(word) > 1 else f"{count}{word}"

    def steps(self, moments: np.ndarray) -> np.ndarray:
        """The step of each moment. Unknown stays unknown."""
        units = _months(moments) if self.unit == "month" else moments - self.offset
        return np.where(moments == UNKNOWN, UNKNOWN, units // self.length)

    def moments(self, steps: np.ndarray) -> np.ndarray:
        """The moment that stands for each step."""
        units = steps * self.length + self.offset
        if self.unit != "month":
            return units
        return np.minimum(_first_day(units) + self.day, _first_day(units + 1) - 1) * DAY

    def step_of(self, moment: int) -> int:
        """The step of one moment."""
        return int(self.steps(np.array([moment]))[0])

    def format(self, moment: int) -> str | int | None:
        """A moment for display: an ISO date, with its time of day if it has one, or the integer."""
        if moment == UNKNOWN:
            return None
        if not self.dated:
            return int(moment)
        text = str(np.datetime64(int(moment), "s")).removesuffix("T00:00:00")
        return re.sub(r"^-(\d{3})-", r"-0\1-", text)

    def label(self, step: int) -> str | int | None:
        """A step for display."""
        return self.format(self.moments(np.array([step]))[0])
