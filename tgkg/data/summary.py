"""What was read, dropped and split."""

import logging
from typing import Any

import numpy as np

import tgkg
from tgkg.data.calendar import UNKNOWN
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS, TEST, TRAIN, is_in, row_keys
from tgkg.errors import InputError, counted, some_of

logger = logging.getLogger(__name__)


def columns_of(data: TemporalDataset) -> dict[str, str | int]:
    """For each role, as its option would name it: the column's name or position, or ``=text``."""
    if data.layout is None:
        return {}
    header = data.layout["header"]
    return {
        role: f"={place}" if isinstance(place, str) else (header and header[place]) or place
        for role, place in data.layout["places"].items()
    }


def _split_times(data: TemporalDataset) -> dict[str, list[str | int | None]]:
    """The first and the last time of each split."""
    times = {name: data.events.time[data.split == part] for part, name in enumerate(SPLITS)}
    return {
        name: [data.calendar.label(time.min()), data.calendar.label(time.max())]
        for name, time in times.items()
    }


def later_ends(data: TemporalDataset) -> int:
    """The number of intervals whose known end lies after the present of a forecast."""
    if data.facts.end is None or data.task != "forecast":
        return 0
    return int((data.calendar.steps(data.facts.end) > data.present_step).sum())


def what_was_read(data: TemporalDataset) -> str:
    """A sentence on the facts, their times and their columns."""
    moments = data.facts.starts
    first, last = (data.calendar.format(moment) for moment in (moments.min(), moments.max()))
    columns = ", ".join(f"{role.replace('_', ' ')} {column!r}" for role, column in columns_of(data).items())
    return f"{counted(len(data.facts), 'fact')} from {first} to {last}." + f" Columns: {columns}." * bool(
        columns
    )


def note_repeats(data: TemporalDataset) -> None:
    """Says what became of repeated rows, if there were any."""
    if not (repeats := data.dropped.get("repeated")):
        return
    if data.facts.weight is not None and data.task == "forecast":
        logger.info(
            f"Merged {counted(repeats, 'repeated row')} into their facts. predict counts them in its shares."
        )
    else:
        logger.warning(f"Left out {counted(repeats, 'repeated row')}: each such fact counts once.")


def name_twins(twins: list[list[str]], advice: str) -> None:
    """Points out the groups of names that look alike."""
    if twins:
        groups = some_of([" and ".join(map(repr, group)) for group in twins])
        logger.warning(
            f"These names differ only in how they are typed, and are kept apart: {groups}. {advice}"
        )


def account_of(data: TemporalDataset) -> str:
    """Two lines on what a model is about to learn from."""
    sizes = np.bincount(data.split).tolist()
    splits = (
        f"{name} {first} to {last} ({counted(size, 'fact')})"
        for (name, (first, last)), size in zip(_split_times(data).items(), sizes, strict=True)
    )
    return f"Data: {what_was_read(data)}\nIn steps of {data.calendar.name}: {', '.join(splits)}."


def describe(data: "TemporalDataset | Any", **options: Any) -> dict[str, Any]:
    """Counts and dates of ``data``, as ``tgkg describe --json`` prints them.

    Anything but a data set is first loaded by :func:`~tgkg.load_dataset`, with the ``options``.
    """
    if options or not isinstance(data, TemporalDataset):
        data = tgkg.load_dataset(data, **options)
    if data.doubt and data.task == "forecast":
        logger.warning(data.doubt)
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
        "columns": columns_of(data),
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
            summary["intervals"]["ends_after_present"] = later_ends(data)
            summary["intervals"]["facts_after_unrolling"] = len(data.timeline)
    try:
        split = data.split
    except InputError as error:
        return summary | {"splits": None, "not_split": str(error)}
    triples = row_keys(data.timeline.triple)
    return summary | {
        "splits": dict(zip(SPLITS, np.bincount(split).tolist(), strict=True)),
        "split_times": _split_times(data),
        "median_gap": data.unit,
        "test_triples_in_train": float(is_in(triples[split == TEST], triples[split == TRAIN]).mean()),
    }
