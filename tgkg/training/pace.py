"""Keeps training within its time."""

import time
from collections.abc import Callable, Iterator

from tgkg.data.history import Batch
from tgkg.training import processes
from tgkg.training.budget import Budget

_WARM_UP_STEPS = 3  # that build indexes, compile and capture, and so are not timed
_ANNOUNCE_AFTER = 3.0  # seconds of timed steps
_MEMORY = 200  # steps, over which their time is averaged
_USED_UP = 0.97  # of the time, after which no epoch begins
_VALIDATING = 0.15  # the most time for validations between epochs, beside that of the steps


class Pace:
    """Follows the schedule by steps or by the clock, whichever is further on.

    An epoch that would not fit is thinned evenly, so that it still covers all times.

    Args:
        budget: Gives the time, and is told what steps cost.
        say: Shows the estimate for the whole run.
        share: The part of the time for training that is this training's.

    Attributes:
        used: The share of its time that has passed.
    """

    def __init__(self, budget: Budget, say: Callable[[str], None] | None = None, share: float = 1.0) -> None:
        self.budget = budget
        self.used = 0.0
        self._say = say
        self._share = share
        self._started: float | None = None
        self._steps = 0
        self._stepping = self._validating = 0.0  # seconds so far
        self._step_seconds = self._queries = 0.0  # of a recent step

    def _seconds_left(self) -> float:
        spent = 0.0 if self._started is None else time.perf_counter() - self._started
        allowed = self._share * (spent + self.budget.training_left())
        self.used = max(self.used, min(spent / allowed, 1.0) if allowed > 0 else 1.0)
        return allowed - spent

    def _agreed(self, value: Callable[[], float]) -> float:
        """Clocks differ between processes, so the first one decides."""
        result, self.used = processes.from_first(lambda: (value(), self.used))
        return result

    def through(self, batches: Iterator[Batch], count: int, epochs: int) -> Iterator[tuple[int, Batch]]:
        """Those of an epoch's ``count`` batches that fit, with their positions.

        ``epochs`` counts it and those to come.
        """
        credit = 0.0
        for position, batch in enumerate(batches):
            if self.budget.minutes is None or self._steps <= _WARM_UP_STEPS or not position:
                credit += 1
            else:
                needed = (count - position) * self._step_seconds
                credit += self._agreed(lambda: min(max(self._seconds_left(), 0) / needed, 1.0))  # noqa: B023
            if credit < 1:
                continue
            credit -= 1
            started = time.perf_counter()
            yield position, batch
            self._time(started, len(batch.time))
            if self._say is not None and self._stepping >= _ANNOUNCE_AFTER:
                seconds = self._stepping + self._step_seconds * (count * epochs - position - 1)
                self.budget.announce(seconds / self._share, epochs, self._say)

    def _time(self, started: float, queries: int) -> None:
        self._steps += 1
        if self._steps <= _WARM_UP_STEPS:
            return
        self._started = self._started or started
        seconds = time.perf_counter() - started
        weight = 1 / min(self._steps - _WARM_UP_STEPS, _MEMORY)
        self._stepping += seconds
        self._step_seconds += weight * (seconds - self._step_seconds)
        self._queries += weight * (queries - self._queries)
        self.budget.query_seconds = self._step_seconds / self._queries

    def is_over(self) -> bool:
        """Whether there is no time for another epoch."""
        return bool(self.budget.minutes) and (self._agreed(self._seconds_left) <= 0 or self.used >= _USED_UP)

    def validated(self, validate: Callable[[], float], is_last: bool) -> float | None:
        """The validation MRR, unless validations between epochs have had their share of the time."""
        may_skip = self.budget.minutes and not is_last
        if may_skip and self._agreed(lambda: self._validating > _VALIDATING * self._stepping):
            return None
        started = time.perf_counter()
        result = validate()
        self._validating += time.perf_counter() - started
        return result
