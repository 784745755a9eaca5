"""What was read, dropped and split."""

from typing import Any

import numpy as np

from tgkg.data.calendar import UNKNOWN
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS, TEST, TRAIN, row_keys
from tgkg.errors import InputError


def describe(data: TemporalDataset) -> dict[str, Any]:
    """Counts and dates of ``data``, as ``tgkg describe --json`` prints them."""
    facts = data.facts
    calendar = data.calendar
    moments = np.concatenate(facts.bounds)
    moments = moments[moments != UNKNOWN]
    steps = np.unique(np.concatenate(data.timeline.bounds))
    summary: dict[str, Any] = {
        "task": data.task,
        "facts": len(facts),
        "entities": data.num_entities,
        "relations": data.num_relations,
        "snapshots": int((steps != UNKNOWN).sum()),
        "first": calendar.format(moments.min()),
        "last": calendar.format(moments.max()),
        "step": calendar.name,
        "dropped": data.dropped,
    }
    if facts.end is not None:
        summary["intervals"] = {
            "unknown_starts": int((facts.time == UNKNOWN).sum()),
            "open_ends": int((facts.end == UNKNOWN).sum()),
            "reversed": int(((facts.end != UNKNOWN) & (facts.end < facts.time)).sum()),
        }
        if data.task == "forecast" and len(steps):
            summary["last"] = calendar.label(steps[-1])
            summary["intervals"]["ends_after_present"] = int((calendar.steps(facts.end) > steps[-1]).sum())
            summary["intervals"]["facts_after_unrolling"] = len(data.timeline)
    try:
        split = data.split
    except InputError as error:
        return summary | {"splits": None, "not_split": str(error)}
    triples = row_keys(data.timeline.triple)
    return summary | {
        "splits": dict(zip(SPLITS, np.bincount(split).tolist(), strict=True)),
        "median_gap": data.unit,
        "test_triples_in_train": float(np.isin(triples[split == TEST], triples[split == TRAIN]).mean()),
    }
