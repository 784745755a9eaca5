"""Fits the rates on the training facts, and the correction on validation. No test fact is read."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.chances import measures
from tgkg.chances.networks import ChanceNetworks, CurveNetwork, Estimates, Odds, optimise
from tgkg.chances.outlook import Outlook, Pattern, Scores
from tgkg.chances.past import Inputs, Past, Stream

FEWEST_TRAINING_TICKS = 6
_LONGEST = 1000  # ticks ahead
_EXAMPLES = (20_000, 200_000)
_STEPS = (200, 800)
_RECENT_SCALE = 2  # of past.SCALES, by which examples follow recent facts
_CORRECTED_LEADS = 14
_CURVE_PRIOR = 0.2
_SMALL_TABLE = 30  # facts, below which that prior grows
_CORRECTION_PRIOR = 10.0
_CANDIDATES = (300, 2500)
_SCORED_CELLS = 2**25  # candidates × entities at one origin
_FEWEST_TO_COMPARE = 20  # validation facts
_NOISE = 0.02  # of an average precision: a smaller lead of the baseline is chance
_ORIGINS = (4, 12)
_KEPT_CHANCE = 0.02  # facts below it that did not happen are sampled


@dataclass(frozen=True)
class Fitted:
    """What a run keeps for its chances.

    Args:
        networks: The weights.
        longest: The most ticks ahead that validation could check.
        baseline_scale: The baseline's decay, if it beat the networks on validation and so takes their place.
    """

    networks: ChanceNetworks
    longest: int
    baseline_scale: int | None

    def tensors(self) -> dict[str, Tensor]:
        """All of it, for saving."""
        scale = -1 if self.baseline_scale is None else self.baseline_scale
        return self.networks.state_dict() | {"choices": torch.tensor([self.longest, scale])}

    @classmethod
    def of(cls, tensors: dict[str, Tensor]) -> "Fitted":
        """The inverse of :meth:`tensors`."""
        longest, scale = tensors.pop("choices").tolist()
        with torch.device("meta"):
            networks = ChanceNetworks(len(tensors["rate.relations"]))
        networks.load_state_dict(tensors, assign=True)
        return cls(networks.requires_grad_(False), longest, None if scale < 0 else scale)


def _draw_examples(
    past: Past,
    stream: Stream,
    fact_keys: Tensor,
    universe: int | None,
    origins: range,
    longest: int,
    size: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Keys, origins and leads, with their counts and weights. They stand for all keys at all ``origins``.

    Equal parts are drawn: just before a fact, soon after one, any known key, and any key below ``universe``.
    ``fact_keys`` are those that the stream was made from.
    """
    tick = past.tick.repeat(len(fact_keys) // len(past.tick))
    events = (tick < origins.stop).nonzero()[:, 0]
    keys = stream.seen_before(origins.stop)
    part = size // (4 if universe else 3)
    coming, recent = events[torch.randint(len(events), (2, part))]
    kept = past.decay.rates[_RECENT_SCALE].exp()  # of a trace, after one tick
    delay = torch.empty(part).geometric_(float(1 - kept)).long()  # from 1
    anywhere = [
        keys[torch.randint(len(keys), (part,))],
        *([torch.randint(universe, (part,))] if universe else []),
    ]
    key = torch.cat([fact_keys[coming], fact_keys[recent], *anywhere])
    lead = ((1.0 + longest) ** torch.rand(len(key)) ** 1.5).long() - 1
    random_origins = torch.randint(origins.start, origins.stop, (part * len(anywhere),))
    origin = torch.cat([tick[coming] - lead[:part], tick[recent] + delay, random_origins])

    inside = (origin >= origins.start) & (origin + lead < origins.stop)
    key, origin, lead = key[inside], origin[inside], lead[inside]
    count = stream.count(key, origin + lead, origin + lead + 1)
    traces = stream.before(key, origin)
    density = (count + (1 - kept) * traces[:, _RECENT_SCALE]) / len(events)
    density += (torch.isin(key, keys) / len(keys) + (1 / universe if universe else 0)) / len(origins)
    usable = slice(None) if universe else traces[:, -1] > 0  # a new fact has no history to go by
    return key[usable], origin[usable], lead[usable].unsqueeze(1), count[usable].float(), 1 / density[usable]


def _size(network: torch.nn.Module) -> Tensor:
    return torch.cat([weight.flatten() for weight in network.parameters()]).square().sum()


def _fit_curves(
    network: CurveNetwork,
    describe: Callable[..., Inputs],
    examples: tuple[Tensor, ...],
    loss: Callable[[Tensor, Tensor], Tensor],
    steps: int,
    facts: int,
) -> None:
    key, origin, lead, count, weight = examples
    if not len(key):
        return
    inputs = describe(key, origin, lead)
    prior = _CURVE_PRIOR * max(1, _SMALL_TABLE / facts) ** 2
    weight = weight / (weight * count).mean().clamp(min=float(weight.min()) / len(key))

    def batch_loss(rows: Tensor) -> Tensor:
        losses = weight[rows] * loss(network(inputs.take(rows)).by_lead[:, 0], count[rows])
        return losses.mean() + prior * _size(network) / facts  # few facts leave a key at its usual rate

    optimise(network, batch_loss, len(key), steps, decay=0.1)


def _poisson(log_rate: Tensor, count: Tensor) -> Tensor:
    return log_rate.clamp(max=20).exp() - count * log_rate


def _bernoulli(logit: Tensor, count: Tensor) -> Tensor:
    return F.softplus(logit) - count * logit


def _window_loss(odds: Odds, happened: Tensor) -> Tensor:
    """The log loss of each fact: at the first tick, at any single one, and within a few and all of them."""
    leads = happened.size(1)
    single = _bernoulli(odds.logits, happened.float())
    losses = [single[:, 0], single.mean(1)]
    for length in ((leads + 3) // 4, leads):
        hazard = Odds(odds.logits[:, :length].detach(), odds.dependence).hazard().float().clamp(min=1e-9)
        losses.append(torch.where(happened[:, :length].any(1), -(-(-hazard).expm1()).log(), hazard))
    return torch.stack(losses).mean(0)


def _fit_correction(networks: ChanceNetworks, listed: list[tuple[Estimates, Tensor]], steps: int) -> None:
    summary, own, shared, leads = map(torch.cat, zip(*(one for one, _ in listed), strict=True))
    estimates = Estimates(summary, own, shared, leads[:1])
    happened = torch.cat([labels for _, labels in listed])
    likely = torch.maximum(estimates.own, estimates.shared).sigmoid().sum(1) / _KEPT_CHANCE
    chance_of_draw = torch.where(happened.any(1), 1.0, likely.clamp(0.1, 1))
    rows = (torch.rand(len(happened)) < chance_of_draw).nonzero()[:, 0]
    if not len(rows):
        return
    correction = networks.correction
    scale = len(rows) / (float(happened.any(1).sum()) + 1)

    def batch_loss(batch: Tensor) -> Tensor:
        batch = rows[batch]
        losses = _window_loss(correction(estimates.take(batch)), happened[batch]) / chance_of_draw[batch]
        return scale * (losses.mean() + _CORRECTION_PRIOR * _size(correction) / len(rows))

    optimise(correction, batch_loss, len(rows), steps, decay=0.0)


@torch.no_grad()
def _winning_baseline(
    past: Past, networks: ChanceNetworks, windows: list[range], listed: list[tuple[Tensor, Estimates]]
) -> int | None:
    """The baseline's decay, if it beats the networks on the whole windows and their first ticks together."""
    if int((past.tick >= windows[0].start).sum()) < _FEWEST_TO_COMPARE:
        return None
    odds = [networks.correction(estimates) for _, estimates in listed]
    ratio = 1.0
    for length in (1, len(windows[0])):
        parts = [window[:length] for window in windows]
        replays = [
            measures.replay(past, window, facts, Odds(one.logits[:, :length], one.dependence).chance())
            for window, (facts, _), one in zip(parts, listed, odds, strict=True)
        ]
        scale, precision = measures.best_frequency(past, parts, max(len(facts) for facts, _ in listed))
        ratio *= (measures.measures(replays)["average_precision"] or 0.0) / precision if precision else 1
    return scale if ratio < (1 - _NOISE) ** 2 else None


def _recalibrate(
    past: Past,
    networks: ChanceNetworks,
    windows: list[range],
    listed: list[tuple[Tensor, Tensor]],
    scale: int,
    steps: int,
) -> None:
    """Fits the baseline's odds to what happened to the listed facts that were known."""
    parts = []
    for window, (facts, happened) in zip(windows, listed, strict=True):
        known = torch.isin(facts, past.facts.seen_before(window.start))
        parts.append(
            (*measures.frequency_odds(past, facts[known], window.start, len(window), scale), happened[known])
        )
    logits, dependence, happened = map(torch.cat, zip(*parts, strict=True))

    def batch_loss(rows: Tensor) -> Tensor:
        losses = _window_loss(networks.recalibration(Odds(logits[rows], dependence[rows])), happened[rows])
        return losses.mean() + _CORRECTION_PRIOR * _size(networks.recalibration) / len(happened)

    optimise(networks.recalibration, batch_loss, len(happened), steps, decay=0.0)


def fit(past: Past, scores: Scores, valid: range) -> Fitted:
    """The networks for the facts before the end of the ``valid`` ticks."""
    networks = ChanceNetworks(past.num_relations)
    longest = min(len(valid), _LONGEST)
    origins = range(max(valid.start // 8, 1), valid.start)
    facts = len(past.tick)
    size = int(np.clip(4 * facts, *_EXAMPLES))
    steps = int(np.clip(4 * facts**0.5, *_STEPS))
    pairs = _draw_examples(
        past,
        past.pairs,
        torch.cat(past.ends(past.key)),
        past.num_entities * past.num_relations,
        origins,
        longest,
        size,
    )
    _fit_curves(networks.rate, past.of_pairs, pairs, _poisson, steps, facts)
    known = _draw_examples(past, past.facts, past.key, None, origins, longest, size)
    _fit_curves(networks.recurrence, past.of_facts, known, _bernoulli, steps, facts)

    count = int(np.clip(_SCORED_CELLS // past.num_entities, *_CANDIDATES))
    leads = min(max(longest // 2, min(longest, 3)), _CORRECTED_LEADS)
    most = int(np.clip(_ORIGINS[1] * _SCORED_CELLS // (count * past.num_entities), *_ORIGINS))
    windows = measures.windows_in(valid, leads, most)
    outlooks = (Outlook(past, networks, scores, window.start, window) for window in windows)
    listed = []
    with torch.no_grad():
        for outlook in outlooks:
            candidates = outlook.candidates(Pattern(), count, count // 4)
            listed.append((candidates, outlook.estimates(candidates), outlook.happened(candidates)))
    _fit_correction(networks, [one[1:] for one in listed], 2 * steps // 3)

    scale = _winning_baseline(past, networks, windows, [one[:2] for one in listed])
    if scale is not None:
        _recalibrate(past, networks, windows, [(one[0], one[2]) for one in listed], scale, steps // 2)
    return Fitted(networks.requires_grad_(False), longest, scale)
