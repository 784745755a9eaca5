"""What has happened at the same hour, weekday or month as the step that is asked."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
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


def _tally(phase: Tensor, phases: int) -> Tensor:
    """``[phases, entries + 1]``: the entries of each phase that stand before each position."""
    every = torch.arange(phases, device=phase.device).unsqueeze(1)
    return (F.pad(phase, (1, 0), value=-1) == every).cumsum(1, dtype=torch.int32)


def _log_ratio(found: Tensor, share: Tensor, group: Tensor, groups: int) -> Tensor:
    """The logarithm of each key's facts in a phase, over its usual ``share`` of its group's in that phase."""
    due = add_rows(found, group, groups).index_select(0, group).mul_(share)
    return (found + _PRIOR_FACTS).div_(due.add_(_PRIOR_FACTS)).log_()


def _shares(usual: Tensor, group: Tensor, groups: int) -> Tensor:
    return usual / add_rows(usual, group, groups).clamp_(min=1e-20).index_select(0, group)


class Seasons:
    """Counts each (s, r, o) and each (r, o) by phase, for some ``cycles`` of a ``calendar``.

    A *lift* is the logarithm of how much more usual a key has been at a phase than its group has.
    """

    def __init__(self, tables: TraceTables, calendar: Calendar, cycles: Sequence[str]) -> None:
        self.tables = tables
        self.calendar = calendar
        self.cycles = cycles
        for cycle in cycles:
            tables.add(f"triple by {cycle}", partial(self._triples_in_phase, cycle))
        answers = tables.traces["answer"].by_time
        step = answers.keys % answers.stride  # [entries]: a position in answers.steps
        self._tallies = [
            _tally(phase.index_select(0, step), CYCLES[cycle][0])
            for cycle, phase in zip(cycles, self.phases(answers.steps), strict=True)
        ]

    def _triples_in_phase(self, cycle: str) -> Tensor:
        slot, _ = self.tables.traces["triple"].find(self.tables.keys_of["triple"]())
        return slot * CYCLES[cycle][0] + self.phases(self.tables.history.time, [cycle])[0]

    def phases(self, time: Tensor, cycles: Sequence[str] = ()) -> Tensor:
        """``[cycles, times]``, by default for all cycles."""
        steps, place = distinct(time)
        moments = self.calendar.moments(steps.cpu().numpy())
        table = torch.from_numpy(np.stack([phase_of(cycle, moments) for cycle in cycles or self.cycles]))
        return table.to(time.device)[:, place]

    def origin(self, time: Tensor, lead: int | Tensor) -> Tensor:
        """Where traces are read: a usual gap after the last facts that lie over ``lead`` steps before."""
        history = self.tables.history
        latest = time - lead
        before = torch.searchsorted(history.steps, latest.contiguous())
        after_last = history.steps[(before - 1).clamp_(min=0)] + max(round(history.unit), 1)
        return torch.minimum(latest, after_last)

    def of_triples(
        self, keys: Tensor, group: Tensor, time: Tensor, phases: Tensor, hidden: Tensor | None
    ) -> Tensor:
        """The lifts ``[keys, cycles * LIFTS]`` of some (s, r, o).

        ``time``, ``phases [cycles, groups]`` and ``hidden`` are given for each group.
        """
        groups = len(time)
        time = time.index_select(0, group)
        hidden = None if hidden is None else hidden[group]
        share = _shares(self.tables.lookup("triple", keys, time, hidden)[:, -LIFTS:], group, groups)
        slot, is_key = self.tables.traces["triple"].find(keys)
        lifts = []
        for cycle, phase in zip(self.cycles, phases, strict=True):
            phase_keys = slot * CYCLES[cycle][0] + phase.index_select(0, group)
            found = self.tables.lookup(f"triple by {cycle}", phase_keys, time, hidden)[:, -LIFTS:]
            lifts.append(_log_ratio(found * is_key.unsqueeze(1), share, group, groups))
        return torch.cat(lifts, dim=1)

    def of_answers(self, slot: Tensor, count: Tensor, group: Tensor, phases: Tensor) -> list[Tensor]:
        """For each cycle, the lifts of the (r, o) in each ``slot``, from the first ``count`` of its facts.

        Every candidate has these, so they are read from tallies, with no search.
        """
        groups = phases.size(1)
        share = _shares(count, group, groups)
        start = self.tables.traces["answer"].first.index_select(0, slot)
        length = count.long()
        lifts = []
        for tally, phase in zip(self._tallies, phases, strict=True):
            cell = (phase * tally.size(1)).index_select(0, group).add_(start)
            before = tally.view(-1).index_select(0, cell)
            cell.add_(length).clamp_(max=tally.numel() - 1)  # float32 rounds a count past 2**24
            found = tally.view(-1).index_select(0, cell).sub_(before)
            lifts.append(_log_ratio(found.float(), share, group, groups))
        return lifts
