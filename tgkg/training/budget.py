"""What a run will cost, and how it shares out the time that it is given."""

import math
import time
from collections.abc import Callable
from numbers import Real

import numpy as np
import torch

from tgkg.data.dataset import TemporalDataset
from tgkg.devices import profile
from tgkg.errors import InputError
from tgkg.training import processes

# Shares of the whole time.
_SPARE = 0.03  # for saving, and for estimates that fall short
_RANKING = 0.12
_CHOOSING = 0.015  # for one validation
_CHANCES = 0.25
_OVERRUN = 0.05  # that is better than leaving chances for later
_LEAST_TRAINING = 0.2
_FEWEST_QUERIES = 400  # of a split that is sampled
_FIRST_TRIAL = 64  # queries
_SCORING = 0.7  # of the time that training takes for a query
# Other work, in units of the time that it took to sort the training facts.
_INDEXING = 60
_CHANCE_INDEXING = 40
_CHANCE_QUERIES = 20_000  # that fitting chances scores, at most
_CHANCE_CELLS = 2**31
_CHANCE_PASSES = 24  # over a score, in which ranking makes one
_CHANCE_NETWORKS = 3.0  # seconds
_LONG = 60  # seconds, from which a run says what it will take
_OUTGROWN = 1.5  # times the estimate that was given, from which it is corrected


def in_words(seconds: float) -> str:
    """A rough length of time."""
    minutes = max(round(seconds / 60), 1)
    return f"{minutes / 60:.1f} hours" if minutes >= 120 else f"{minutes} minute{'s' * (minutes > 1)}"


class Budget:
    """Estimates a run's work from its first steps.

    Args:
        minutes: The time for the whole run, or ``None`` for any.
        started: When it began, by :func:`time.perf_counter`. By default now.

    Attributes:
        sorting_seconds: The time that the training history took to make.
        query_seconds: The time in which training goes through a query.
    """

    def __init__(self, minutes: float | None = None, started: float | None = None) -> None:
        if minutes is not None and not (isinstance(minutes, Real) and 0 < minutes < math.inf):
            raise InputError(f"--minutes takes a number above 0, not {minutes!r}.")
        self.minutes = minutes
        self._started = started or time.perf_counter()
        self._whole = math.inf if minutes is None else 60 * minutes * (1 - _SPARE)
        self.sorting_seconds = self.query_seconds = self._cell_seconds = self._ranked_seconds = 0.0
        self._entities = self._held_out = 1
        self._has_chances = False
        self._announced = 0.0  # seconds

    def plan(self, data: TemporalDataset, device: torch.device, is_saved: bool) -> None:
        """Takes in the sizes of the job."""
        self._entities = data.num_entities
        self._cell_seconds = profile(device).seconds_per_cell
        self._held_out = 2 * int(np.count_nonzero(data.split))  # queries
        self._has_chances = is_saved and data.task == "forecast"

    @property
    def left(self) -> float:
        """The seconds until the time is up."""
        return self._whole - (time.perf_counter() - self._started)

    def _guessed(self, queries: float, passes: int = 1) -> float:
        """The time to score queries that share their times."""
        return queries * (_SCORING * self.query_seconds + passes * self._entities * self._cell_seconds)

    def _scoring(self, queries: float) -> float:
        return queries * self._ranked_seconds or self._guessed(queries)

    @property
    def _chances(self) -> float:
        if not self._has_chances:
            return 0.0
        queries = min(_CHANCE_QUERIES, _CHANCE_CELLS / self._entities)
        scoring = self._guessed(queries, _CHANCE_PASSES)
        return _CHANCE_NETWORKS + _CHANCE_INDEXING * self.sorting_seconds + scoring

    def _reserved_for_chances(self) -> float:
        return self._chances if self._chances <= _CHANCES * self._whole else 0.0

    def training_left(self) -> float:
        """The seconds that training may still take."""
        ranking = min(self._scoring(2 * self._held_out), (_RANKING + 3 * _CHOOSING) * self._whole)
        after = _INDEXING * self.sorting_seconds + ranking + self._reserved_for_chances()
        return self.left - min(after, (1 - _LEAST_TRAINING) * self._whole) if self.minutes else math.inf

    def _affordable(self, seconds: float, fewest: int) -> int:
        """The queries of a split that can be ranked in that time, or 0 if all can."""
        if seconds == math.inf:
            return 0
        queries = max(seconds / self._scoring(1), fewest)
        return 0 if queries >= self._held_out / 2 else int(float(f"{queries:.2g}"))

    def validation_sample(self, seconds_to_rank: Callable[[int], float]) -> int:
        """The queries of one validation, or 0 for all. If all may not fit, growing samples are timed."""
        allowed = _CHOOSING * self._whole
        if processes.from_first(lambda: self._affordable(allowed, 1)):
            seconds_to_rank(1)  # builds the indexes
            queries = _FIRST_TRIAL
            while (seconds := seconds_to_rank(queries)) < allowed / 4 and queries < self._held_out / 2:
                queries *= 4
            self._ranked_seconds = max(seconds, 1e-6) / min(queries, self._held_out / 2)
        return processes.from_first(lambda: self._affordable(allowed, _FEWEST_QUERIES // 4))

    def final_sample(self, refits: bool) -> int:
        """The queries to rank in valid and in test, or 0 for all."""
        free = self.left - self._reserved_for_chances() - _INDEXING * self.sorting_seconds / 2
        return self._affordable((min(free, _RANKING * self._whole) if refits else free) / 3, _FEWEST_QUERIES)

    def allows_chances(self) -> bool:
        """Whether fitting chances now would end about in time."""
        return not self._has_chances or self._chances <= self.left + _OVERRUN * self._whole

    def announce(self, training_seconds: float, epochs: int, say: Callable[[str], None]) -> None:
        """Says what a long run will take, and again if that grows, as steps do with the history they read."""
        ranking = self._scoring(self._held_out * (epochs + 3) / 2)
        total = training_seconds + ranking + _INDEXING * self.sorting_seconds + self._chances
        is_cut = total >= self._whole
        if self._announced >= self._whole or not (is_cut or total >= max(_LONG, _OUTGROWN * self._announced)):
            return
        if is_cut:
            say(
                f"The whole job would take about {in_words(total)}. It is cut to fit --minutes "
                f"{self.minutes:g}."
            )
        elif self._announced:
            say(f"Steps have become slower. It should now take about {in_words(total)} in all.")
        else:
            early = ", or less if validation stops it early" * (epochs > 5)
            say(f"This should take about {in_words(total)}{early}. --minutes N sets a limit.")
        self._announced = total
