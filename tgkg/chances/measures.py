"""How good chances were, and the baseline that they must beat."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tgkg.chances.networks import Odds
from tgkg.chances.past import SCALES, Past

Forecast = Callable[[range], tuple[Tensor, Tensor]]
"""Gives facts and their chances for a window, from the facts before it."""

BASELINE_SCALES = range(len(SCALES) - 1)
_MOST_ORIGINS = 14
_CALIBRATED = 1000  # facts an origin
_BINS = 10
_INDEPENDENT = 1e-6
_LEAST_RATE = 1e-30
_SUREST = 0.999


def windows_in(ticks: range, length: int, most: int = _MOST_ORIGINS) -> list[range]:
    """Evenly spread windows of ``length`` that lie inside ``ticks``."""
    if len(ticks) < length:
        return []
    starts = np.unique(np.linspace(ticks.start, ticks.stop - length, most).round().astype(np.int64))
    return [range(start, start + length) for start in starts.tolist()]


def frequency_odds(past: Past, facts: Tensor, origin: int, leads: int, scale: int) -> Odds:
    """The baseline: each fact goes on at its decayed frequency, with the decay ``SCALES[scale]``."""
    origins = torch.full_like(facts, origin)
    rate = past.rates(past.facts.before(facts, origins), origins)[:, scale].double()
    return Odds(
        rate.clamp(_LEAST_RATE, _SUREST).logit().unsqueeze(1).expand(-1, leads),
        torch.full_like(rate, _INDEPENDENT),
    )


def frequency_forecast(past: Past, scale: int) -> Forecast:
    """The baseline's chances of all facts that have occurred."""

    def forecast(window: range) -> tuple[Tensor, Tensor]:
        facts = past.facts.seen_before(window.start)
        hazard = frequency_odds(past, facts, window.start, 1, scale).hazard()
        return facts, -(-len(window) * hazard).expm1()

    return forecast


class Replayed(NamedTuple):
    """One origin's listed facts, likeliest first, and the numbers of facts that then happened."""

    chance: Tensor
    happened: Tensor
    is_new: Tensor
    total: int
    total_new: int


def replay(past: Past, window: range, facts: Tensor, chances: Tensor) -> Replayed:
    """Holds a forecast against what happened."""
    true = past.facts_in(window)
    old = past.facts.seen_before(window.start)
    chances, order = chances.double().sort(descending=True, stable=True)
    facts = facts[order]
    return Replayed(
        chances,
        torch.isin(facts, true),
        ~torch.isin(facts, old),
        len(true),
        int((~torch.isin(true, old)).sum()),
    )


def _average_precision(chance: Tensor, happened: Tensor, total: int) -> float | None:
    """Facts with equal chances share the precision at the last of them."""
    listed, hits = (np.sort(-part.numpy()) for part in (chance, chance[happened]))
    precisions = hits.searchsorted(hits, "right") / listed.searchsorted(hits, "right")
    return float(precisions.sum() / total) if total else None


def _pooled(replays: Sequence[Replayed], most: int | None = None) -> list[Tensor]:
    """The three columns of each origin's ``most`` likeliest facts, joined."""
    columns = zip(*((one.chance, one.happened, one.is_new) for one in replays), strict=True)
    return [torch.cat([part[:most] for part in column]) for column in columns]


def measures(replays: Sequence[Replayed]) -> dict[str, Any]:
    """The figures of all origins together. A fact that was never listed counts as missed."""
    chance, happened, is_new = _pooled(replays)
    results: dict[str, Any] = {
        "average_precision": _average_precision(chance, happened, sum(one.total for one in replays)),
        "average_precision_new": _average_precision(
            chance[is_new], happened[is_new], sum(one.total_new for one in replays)
        ),
    }
    results["listed"] = min(len(one.chance) for one in replays)
    for top in (10, 100):
        results[f"precision@{top}"] = float(np.mean([int(one.happened[:top].sum()) / top for one in replays]))
        results[f"chance@{top}"] = float(np.mean([float(one.chance[:top].sum()) / top for one in replays]))
    chance, happened, _ = (part.double() for part in _pooled(replays, _CALIBRATED))
    number = (chance * _BINS).long().clamp(max=_BINS - 1)
    bins = [
        {
            "chance": float(chance[inside].mean()),
            "frequency": float(happened[inside].mean()),
            "facts": int(inside.sum()),
        }
        for inside in (number == value for value in number.unique())
    ]
    gaps = sum(abs(part["chance"] - part["frequency"]) * part["facts"] for part in bins)
    return results | {"calibration_error": gaps / max(len(chance), 1), "bins": bins}


def measure(past: Past, forecast: Forecast, windows: Sequence[range]) -> dict[str, Any]:
    """The :func:`measures` of a forecast, replayed over some windows."""
    return measures([replay(past, window, *forecast(window)) for window in windows])


def best_frequency(past: Past, windows: Sequence[range], listed: int | None = None) -> tuple[int, float]:
    """The baseline's decay with the highest average precision on these windows, and that precision.

    With ``listed``, it may name only so many facts a window.
    """
    rates = []
    happened = []
    total = 0
    for window in windows:
        facts = past.facts.seen_before(window.start)
        origins = torch.full_like(facts, window.start)
        every = past.rates(past.facts.before(facts, origins), origins)  # [facts, scales]
        best = every.topk(min(listed or len(facts), len(facts)), dim=0, sorted=False)
        rates.append(best.values)
        happened.append((past.facts.count(facts, origins, origins + len(window)) > 0)[best.indices])
        total += len(past.facts_in(window))
    pooled, hits = torch.cat(rates).clamp(max=_SUREST), torch.cat(happened)
    precisions = [
        _average_precision(pooled[:, scale], hits[:, scale], total) or 0.0 for scale in BASELINE_SCALES
    ]
    return int(np.argmax(precisions)), max(precisions)
