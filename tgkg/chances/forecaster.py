"""Joins a model, its facts and the fitted networks: the chances of facts in a window."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tgkg.chances import fitting
from tgkg.chances.measures import frequency_odds
from tgkg.chances.networks import Odds
from tgkg.chances.outlook import Outlook, Pattern
from tgkg.chances.past import Past
from tgkg.chances.ticks import Ticks
from tgkg.data.calendar import UNKNOWN
from tgkg.data.facts import Facts
from tgkg.errors import InputError, counted
from tgkg.prediction.answering import logits_of
from tgkg.prediction.predictor import Predictor


class Chances(NamedTuple):
    """The chance ``[facts]`` that each fact happens in a window, and that ``[facts, ticks]`` at each tick."""

    within: Tensor
    by_tick: Tensor


class View:
    """A predictor's facts and model, in ticks."""

    def __init__(self, predictor: Predictor, ticks: Ticks, facts: Facts | None = None) -> None:
        self.predictor = predictor
        self.ticks = ticks
        self.past = Past(
            predictor.facts if facts is None else facts,
            len(predictor.names),
            predictor.num_forward_relations,
            ticks,
        )

    def scores(self, pairs: Tensor, origin: int) -> Iterator[tuple[slice, Tensor]]:
        """The model's logits for the answers of each pair, from the facts before ``origin``."""
        predictor = self.predictor
        source, relation = np.divmod(pairs.numpy(), self.past.num_relations)
        asked = np.stack([source, relation, np.full_like(source, self.ticks.step(origin))], axis=1)
        return logits_of(
            predictor.model, predictor.history, asked, predictor.calibration, predictor.adjustments.possible
        )


def fit_for(predictor: Predictor, ticks: Ticks) -> fitting.Fitted:
    """Fits chances for a model that has trained on its data's training split alone."""
    data = predictor.data
    valid = range(ticks.at(data.part("train").time.max()) + 1, ticks.at(data.part("test").time.min()))
    if valid.start < fitting.FEWEST_TRAINING_TICKS or not valid:
        raise InputError(
            f"Chances need training facts over {fitting.FEWEST_TRAINING_TICKS} steps and validation facts "
            f"after them, so about 8 steps of data. This run trained on {counted(valid.start, 'step')}. "
            "Add more dates, or use a shorter --step."
        )
    view = View(predictor, ticks, predictor.facts[predictor.facts.time < ticks.step(valid.stop)])
    with torch.inference_mode(False), torch.enable_grad():
        return fitting.fit(view.past, view.scores, valid)


class Forecaster(View):
    """Gives chances from a predictor's known facts."""

    def __init__(self, predictor: Predictor, ticks: Ticks, fitted: fitting.Fitted) -> None:
        super().__init__(predictor, ticks)
        self.fitted = fitted
        data = predictor.data
        self.present = ticks.at(data.present_step)

    def outlook(self, window: range) -> Outlook:
        """The view from the present, or for a window that begins earlier, from its start."""
        origin = min(window.start, self.present + 1)
        if origin < 1:
            raise InputError(
                f"A forecast needs earlier facts, and these start at {self.ticks.labels(range(1))['time']}."
            )
        if window.stop - origin > self.fitted.longest:
            last = self.ticks.labels(range(origin, origin + self.fitted.longest))["until"]
            raise InputError(
                f"This run's data can check chances up to {counted(self.fitted.longest, 'step')} ahead, "
                f"which is until {last}. Ask for less with --within or --time. "
                "Each step further needs 10 more steps in the training data, which tgkg retrain renews."
            )
        return Outlook(self.past, self.fitted.networks, self.scores, origin, window)

    def candidates(
        self, outlook: Outlook, pattern: Pattern, count: int, pairs: int, only_new: bool = False
    ) -> Tensor:
        """As :meth:`Outlook.candidates`, with the facts that a table makes certain."""
        facts = outlook.candidates(pattern, count, pairs, only_new)
        stated, holds, _ = self.stated(outlook.origin, outlook.window)
        certain = stated[holds.any(1)]
        certain = certain[
            pattern.matches(self.past.triple(certain)) & (outlook.is_new(certain) | (not only_new))
        ]
        return torch.cat([facts, certain]).unique()

    def chances(self, outlook: Outlook, facts: Tensor) -> Chances:
        """The chances of any facts. What the table says about the window is certain."""
        leads = len(outlook.window)
        if not len(facts):
            return Chances(torch.zeros(0).double(), torch.zeros(0, leads).double())
        odds = outlook.odds(facts)
        if (scale := self.fitted.baseline_scale) is not None:  # it knows nothing of new facts
            plain = self.fitted.networks.recalibration(
                frequency_odds(self.past, facts, outlook.origin, leads, scale)
            )
            is_new = outlook.is_new(facts)
            odds = Odds(
                torch.where(is_new.unsqueeze(1), odds.logits, plain.logits),
                torch.where(is_new, odds.dependence, plain.dependence),
            )
        by_tick = odds.logits.double().sigmoid()
        within = odds.chance()
        stated, holds, is_over = self.stated(outlook.origin, outlook.window)
        if len(stated):
            row = torch.searchsorted(stated, facts).clamp_(max=len(stated) - 1)
            is_stated = (stated[row] == facts).unsqueeze(1)
            holds = holds[row] & is_stated
            ruled_out = is_over[row].unsqueeze(1) & is_stated & ~holds
            by_tick = torch.where(holds, 1, by_tick * ~ruled_out)
            within = torch.where(holds.any(1), 1, within * ~ruled_out.all(1))
        return Chances(within, by_tick)

    def count(self, pattern: Pattern, origin: int, window: range) -> dict[str, Any]:
        """What the table makes certain, and an estimate for the share of today's facts that is left open."""
        from tgkg.chances.counts import expected_count  # scipy's statistics are slow to import

        past = self.past
        stated, holds, is_over = self.stated(origin, window)
        certain = int(holds[pattern.matches(past.triple(stated))].sum())
        today = past.facts_in(range(origin - 1, origin))
        today = today[pattern.matches(past.triple(today))]
        open_share = 1 - int(torch.isin(today, stated[is_over]).sum()) / max(len(today), 1)
        most = math.inf if None in pattern else len(window)
        expected, low, high = (
            min(certain + open_share * part, most) for part in expected_count(past, pattern, origin, window)
        )
        return {"expected": float(expected), "low": math.floor(low), "high": math.ceil(high)}

    @cached_property
    def intervals(self) -> tuple[Tensor, Tensor, Tensor]:
        """The fact, first tick and last tick (-1 if it is open) of each interval that reaches the present."""
        data = self.predictor.data
        if data.facts.end is None:
            return (torch.zeros(0, dtype=torch.long),) * 3
        past = self.past
        facts = data.current_intervals(past.num_entities, past.num_forward_relations)
        first, last = ((bound - self.ticks.first) // self.ticks.size for bound in facts.bounds)
        last = np.where(facts.end == UNKNOWN, -1, last)
        return (
            past.fact(*map(torch.from_numpy, facts.triple)),
            torch.from_numpy(first),
            torch.from_numpy(last),
        )

    def stated(self, origin: int, window: range) -> tuple[Tensor, Tensor, Tensor]:
        """The facts with a bound at or after the present; the ticks at which each surely holds; and whether
        it has no open interval. A replay of the past has none, as those bounds were not known then."""
        fact, first, last = (part[: None if origin > self.present else 0] for part in self.intervals)
        stated, row = fact.unique(return_inverse=True)
        ticks = torch.tensor([list(window)])  # [1, leads]
        is_open = last < 0
        holds = (first.unsqueeze(1) <= ticks) & (ticks <= torch.where(is_open, first, last).unsqueeze(1))
        any_holds = torch.zeros(len(stated), ticks.size(1)).index_add_(0, row, holds.float()) > 0
        return stated, any_holds, torch.bincount(row[is_open], minlength=len(stated)) == 0
