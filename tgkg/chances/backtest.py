"""Replays a period: how would the forecasts have fared?"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tgkg.chances import measures
from tgkg.chances.counts import series_of
from tgkg.chances.forecaster import Forecaster
from tgkg.chances.outlook import Pattern

_CANDIDATES = (300, 12_000)
_SCORED_CELLS = 2**27  # candidates × entities at one origin
_COUNTED_RELATIONS = 7
_FEWEST_HITS = 10  # among the 100 likeliest facts, for a verdict to speak of so many


def _counts(forecaster: Forecaster, windows: list[range]) -> dict[str, Any]:
    """Expected against actual numbers: of all facts, and of the commonest relations' facts."""
    past = forecaster.past
    totals = torch.bincount(past.triple(past.key[past.tick < windows[0].start])[1])
    common = totals.topk(min(_COUNTED_RELATIONS, int(totals.count_nonzero()))).indices.tolist()
    rows = [
        {**forecaster.ticks.labels(window), **forecaster.count(pattern, window.start, window)}
        | {"actual": int(series_of(past, pattern, window).sum())}
        for pattern in (Pattern(), *(Pattern(relation=relation) for relation in common if len(common) > 1))
        for window in windows
    ]
    overall = rows[: len(windows)]
    errors = sum(abs(row["expected"] - row["actual"]) for row in overall)
    return {
        "error": errors / max(sum(row["actual"] for row in overall), 1),
        "range_holds": float(np.mean([row["low"] <= row["actual"] <= row["high"] for row in rows])),
        "windows": overall,
    }


@torch.no_grad()
def replay_period(forecaster: Forecaster, windows: list[range], baseline_scale: int) -> dict[str, Any]:
    """The measures of the forecasts and of the baseline, each window from the facts before it."""
    past = forecaster.past
    count = int(np.clip(_SCORED_CELLS // past.num_entities, *_CANDIDATES))

    def forecast(window: range) -> tuple[Tensor, Tensor]:
        outlook = forecaster.outlook(window)
        facts = forecaster.candidates(outlook, Pattern(), count, count // 6)
        return facts, forecaster.chances(outlook, facts).within

    return {
        "within": len(windows[0]),
        "origins": len(windows),
        **forecaster.ticks.labels(range(windows[0].start, windows[-1].stop)),
        "forecast": measures.measure(past, forecast, windows),
        "baseline": measures.measure(past, measures.frequency_forecast(past, baseline_scale), windows),
        "counts": _counts(forecaster, windows),
    }


def verdict(results: dict[str, Any]) -> str:
    """A period's results in plain words."""
    ours, baseline = results["forecast"], results["baseline"]
    top = 100 if 100 * ours["precision@100"] >= _FEWEST_HITS else 10
    hits, promised, rival = (
        f"{top * share:.0f}"
        for share in (ours[f"precision@{top}"], ours[f"chance@{top}"], baseline[f"precision@{top}"])
    )
    return (
        f"Of the {min(top, ours['listed'])} likeliest facts in each window, {hits} happened, "
        "where their chances promised "
        f"{promised}. Repeating the past got {rival}."
    )
