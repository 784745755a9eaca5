"""What has happened at the same hour, weekday or month as the step that is asked."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor

from tgkg.data.calendar import CYCLES, Calendar, phase_of
from tgkg.data.features.tables import TraceTables
from tgkg.data.history import History
from tgkg.data.index import add_rows, distinct

LIFTS = 2  # of each cycle: by the two slowest decays
_FEWEST_TURNS = 1.5  # of a cycle in the training facts
_PRIOR_FACTS = 0.25


def cycles_in(history: History) -> list[str]:
    """The cycles that a forecast's steps are short enough to show, and its facts long enough."""
    calendar = history.calendar
    if history.task != "forecast" or not calendar.dated:
        return []
    moments = calendar.moments(history.steps.cpu().numpy())
    return [
        cycle
        for cycle, (phases, seconds) in CYCLES.items()
        if calendar.seconds * history.unit < phases * seconds / 2
        if calendar.seconds <= 6 * seconds and np.ptp(moments) >= _FEWEST_TURNS * phases * seconds
        if len(np.unique(phase_of(cycle, moments))) > 1
    ]


class Seasons:
    """Counts each (s, r, o) and each (r, o) by phase, for some ``cycles`` of a ``calendar``."""

    def __init__(self, tables: TraceTables, calendar: Calendar, cycles: Sequence[str]) -> None:
        self.tables = tables
        self.calendar = calendar
        self.cycles = cycles
        for cycle, table in product(cycles, ("triple", "answer")):
            tables.add(f"{table} by {cycle}", partial(self._keys_in_phase, table, cycle))

    def _keys_in_phase(self, table: str, cycle: str) -> Tensor:
        tables = self.tables
        slot, _ = tables.traces[table].find(tables.keys_of[table]())
        return slot * CYCLES[cycle][0] + self.phases(tables.history.time)[self.cycles.index(cycle)]

    def phases(self, time: Tensor) -> Tensor:
        """``[cycles, times]``."""
        steps, place = distinct(time)
        moments = self.calendar.moments(steps.cpu().numpy())
        table = torch.from_numpy(np.stack([phase_of(cycle, moments) for cycle in self.cycles]))
        return table.to(time.device)[:, place]

    def origin(self, time: Tensor, lead: int | Tensor) -> Tensor:
        """Where traces are read: a usual gap after the last facts that lie over ``lead`` steps before."""
        history = self.tables.history
        latest = time - lead
        before = torch.searchsorted(history.steps, latest.contiguous())
        after_last = history.steps[(before - 1).clamp_(min=0)] + max(round(history.unit), 1)
        return torch.minimum(latest, after_last)

    def lifts(
        self, table: str, keys: Tensor, group: Tensor, time: Tensor, phases: Tensor, hidden: Tensor | None
    ) -> Tensor:
        """``[keys, cycles, LIFTS]``: the logarithm of each key's facts in a phase, over those that are due.

        A key is due its usual share of its group's facts in that phase. ``time``, ``phases [cycles, groups]``
        and ``hidden`` are given for each group.
        """
        groups = len(time)
        time = time.index_select(0, group)
        hidden = None if hidden is None else hidden[group]
        usual = self.tables.lookup(table, keys, time, hidden)[:, -LIFTS:]  # [keys, LIFTS]
        share = usual / add_rows(usual, group, groups).index_select(0, group).clamp_(min=1e-20)
        slot, is_key = self.tables.traces[table].find(keys)
        lifts = []
        for cycle, phase in zip(self.cycles, phases, strict=True):
            phase_keys = slot * CYCLES[cycle][0] + phase.index_select(0, group)
            found = self.tables.lookup(f"{table} by {cycle}", phase_keys, time, hidden)[:, -LIFTS:]
            found = found * is_key.unsqueeze(1)
            due = share * add_rows(found, group, groups).index_select(0, group)
            lifts.append(((found + _PRIOR_FACTS) / (due + _PRIOR_FACTS)).log_())
        return torch.stack(lifts, dim=1)
