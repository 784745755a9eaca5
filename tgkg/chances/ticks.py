"""The even steps that chances count in, and their place in the week and the year."""

import math
from dataclasses import dataclass

import numpy as np

from tgkg.data.calendar import DAY, Calendar, phase_of
from tgkg.data.dataset import TemporalDataset
from tgkg.errors import InputError

_MOST_EMPTY_TICKS = 100  # between two snapshots, as a rule
_PERIODS_OF_INTEGERS = (7, 12)  # plain integers may count days or months


@dataclass(frozen=True)
class Ticks:
    """Numbers the time from the first training step. A tick is one step, unless times are sparse.

    Args:
        calendar: The data's calendar.
        first: The step at which tick 0 starts.
        size: The steps in a tick: 24 for integers that count in 24s, or the median gap for scattered stamps.
        gap: The median gap between training snapshots, in ticks.
    """

    calendar: Calendar
    first: int
    size: int
    gap: float

    @classmethod
    def of(cls, data: TemporalDataset) -> "Ticks":
        """The ticks of a run's training data."""
        steps = np.unique(data.part("train").time)
        steps = steps[steps >= min(data.first_step, steps[-1])]
        size = 1 if data.calendar.dated else max(int(np.gcd.reduce(np.diff(steps))), 1)
        if data.unit > _MOST_EMPTY_TICKS * size:
            size = round(data.unit)
        return cls(data.calendar, int(steps[0]), size, max(data.unit / size, 1.0))

    def at(self, step: int) -> int:
        """The tick that holds a step."""
        return (int(step) - self.first) // self.size

    def step(self, tick: int) -> int:
        """The first step of a tick."""
        return self.first + tick * self.size

    def labels(self, window: range) -> dict[str, str | int | None]:
        """The first and the last step of a window, for display."""
        first, stop = (self.step(tick) for tick in (window.start, window.stop))
        return {"time": self.calendar.label(first), "until": self.calendar.label(stop - 1)}

    def phases(self, ticks: np.ndarray) -> np.ndarray:
        """The phases ``[2, *ticks.shape]`` in a short and a long cycle, such as weekday and month."""
        calendar = self.calendar
        if not calendar.dated:
            return np.stack([ticks % period for period in _PERIODS_OF_INTEGERS])
        moments = calendar.moments(self.first + ticks * self.size)
        weekday, month = (phase_of(cycle, moments) for cycle in ("weekday", "month"))
        seconds = calendar.seconds * self.size
        if seconds < DAY:
            return np.stack([phase_of("hour", moments), weekday])
        return np.stack([weekday * (seconds == DAY), month])

    def length(self, within: str | int | None, start: int) -> int:
        """The ticks in ``within``: a number of them, or a length such as ``7d`` from the tick ``start``."""
        text = "1" if within is None else str(within).strip()
        if text.isdecimal() and int(text):
            return int(text)
        try:
            span = Calendar.fit(np.zeros(0), dated=True, step=text)
        except InputError:
            raise InputError(
                f"--within takes a number of steps or a length such as 7d, not {text!r}."
            ) from None
        calendar = self.calendar
        if not calendar.dated:
            raise InputError(
                f"The times are plain integers, so --within takes a number of steps, not {text!r}."
            )
        first = calendar.moments(np.array([self.step(start)])).astype("datetime64[s]")
        if span.unit == "month":
            month = first.astype("datetime64[M]")
            stop = (month + np.timedelta64(span.length, "M")) + (first - month)
        else:
            stop = first + np.timedelta64(span.length, "s")
        if span.unit == calendar.unit:
            steps = span.length / calendar.length
        else:
            steps = (stop - first).astype(np.int64)[0] / calendar.seconds
        if abs(steps - round(steps)) > 0.05 or not round(steps):
            raise InputError(
                f"--within {text} is no whole number of this run's steps, which are {calendar.name}s."
            )
        if round(steps) < self.size:
            raise InputError(
                f"This run's times lie about {self.size:,} {calendar.name}s apart, which is its shortest "
                "window. Give --within a number of such steps."
            )
        return math.ceil(round(steps) / self.size)
