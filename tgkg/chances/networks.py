"""Three small networks: a pair's rate, a fact's chance to recur, and the correction that joins them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tgkg.chances.past import LIFTS, WIDTH, Inputs

_HIDDEN = 48
_CORRECTION_HIDDEN = 16
_MOST_HEED = 2.5
_BATCH = 1024
_LEARNING_RATE = 0.025
_LOG_DEPENDENCE = (-7.0, 14.0)


def _distance(lead: Tensor) -> Tensor:
    return lead.float().log1p() / 2


def _dependence(output: Tensor) -> Tensor:
    """An output of 0 leaves the ticks nearly independent."""
    return (4 * output - 2).clamp(*_LOG_DEPENDENCE).exp()


class Curve(NamedTuple):
    """A logarithm or logit for each lead, and its ``level`` one tick ahead on an average day."""

    level: Tensor  # [keys]
    by_lead: Tensor  # [keys, leads]


class CurveNetwork(nn.Module):
    """Reads a key's history once, and gives a level, a trend with the lead, and the calendar's part."""

    def __init__(self, streams: int, num_relations: int) -> None:
        super().__init__()
        self.first = nn.Linear(streams * WIDTH, _HIDDEN)
        self.relations = nn.Parameter(torch.zeros(num_relations, _HIDDEN))
        self.last = nn.Linear(_HIDDEN, 3 + LIFTS)
        self.rest = nn.Sequential(nn.SiLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.SiLU())
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, inputs: Inputs) -> Curve:
        hidden = self.rest(self.first(inputs.history) + 0.2 * self.relations.index_select(0, inputs.relation))
        level, slope, bend, heed = self.last(hidden).split([1, 1, 1, LIFTS], dim=1)
        level = level + inputs.usual.unsqueeze(1)
        distance = _distance(inputs.lead)
        # A bounded multiple of a blend of three lifts, so that a phase that training never saw does no harm.
        weights = _MOST_HEED * (heed - 0.5).sigmoid().view(-1, 3, 2).cumprod(1)  # [keys, levels, cycles]
        calendar = (inputs.lifts * weights.view(-1, 1, LIFTS)).sum(2)
        return Curve(level[:, 0], level + distance * (slope + 0.3 * bend * distance) + calendar)


class Estimates(NamedTuple):
    """What is known of some facts before the correction."""

    summary: Tensor  # [facts, Correction.WIDTH]
    own: Tensor  # [facts, leads]: the logit by the fact's own history, or for a new fact as ``shared``
    shared: Tensor  # [facts, leads]: log(rate × share), as the mean of both ends
    lead: Tensor  # [1, leads]

    def take(self, rows: Tensor) -> "Estimates":
        """The chosen facts."""
        summary, own, shared = (part.index_select(0, rows) for part in self[:3])
        return Estimates(summary, own, shared, self.lead)


class Odds(NamedTuple):
    """The logit ``[facts, leads]`` of each fact at each tick, and how strongly its ticks go together."""

    logits: Tensor
    dependence: Tensor  # [facts]

    def hazard(self) -> Tensor:
        """-log P(no tick has the fact). It never falls as ticks are added.

        The ticks are independent given a fact's hidden pace, which has a gamma distribution with the variance
        ``dependence``. At 0 the single hazards add up; the larger it is, the more the greatest stands alone.
        """
        scaled = F.softplus(self.logits).double() * self.dependence.unsqueeze(1)
        peak = scaled.amax(1).detach()
        excess = ((scaled - peak.unsqueeze(1)).exp() * -(-scaled).expm1()).sum(1)
        return (peak + ((-peak).expm1() + excess).log1p()) / self.dependence

    def chance(self) -> Tensor:
        """The chance that some tick has the fact."""
        return -(-self.hazard()).expm1()


class Correction(nn.Module):
    """Joins a fact's estimates. With weights of 0 it trusts the fact's own history."""

    WIDTH = 2 * WIDTH + 10

    def __init__(self) -> None:
        super().__init__()
        self.line = nn.Linear(self.WIDTH, 4)
        self.inner = nn.Linear(self.WIDTH, _CORRECTION_HIDDEN)
        self.outer = nn.Linear(_CORRECTION_HIDDEN, 4, bias=False)
        for weight in (*self.line.parameters(), self.outer.weight):
            nn.init.zeros_(weight)

    def forward(self, estimates: Estimates) -> Odds:
        outputs = self.line(estimates.summary) + self.outer(self.inner(estimates.summary).tanh())
        shift, slope, trust, dependence = outputs.unsqueeze(2).unbind(1)  # each [facts, 1]
        disagreement = 3 * ((estimates.shared - estimates.own) / 3).tanh()
        logits = estimates.own + shift + slope * _distance(estimates.lead) + trust * disagreement
        return Odds(logits, _dependence(dependence[:, 0]))


class Recalibration(nn.Module):
    """Makes the baseline's odds true without changing their order."""

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(3))

    def forward(self, plain: Odds) -> Odds:
        shift, stretch, dependence = self.weights
        logits = plain.logits.float() * stretch.exp() + 2 * shift
        return Odds(logits, _dependence(dependence).expand(len(logits)))


class ChanceNetworks(nn.Module):
    """All that is learned for chances. ``num_relations`` counts the inverses."""

    def __init__(self, num_relations: int) -> None:
        super().__init__()
        self.rate = CurveNetwork(4, num_relations)
        self.recurrence = CurveNetwork(8, num_relations)
        self.correction = Correction()
        self.recalibration = Recalibration()


def optimise(
    network: nn.Module, loss: Callable[[Tensor], Tensor], size: int, steps: int, decay: float
) -> None:
    """Minimises ``loss(rows)`` over random batches of ``size`` examples."""
    optimizer = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=decay, fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(10 * (step + 1) / steps, 1 - step / steps)
        optimizer.zero_grad()
        loss(torch.randint(size, (_BATCH,))).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
