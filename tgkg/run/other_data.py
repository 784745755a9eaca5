"""How another data set relates to a run: by its names, and by what the model has learned of it."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

import tgkg
from tgkg.data.calendar import Calendar
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS, TRAIN, among
from tgkg.errors import InputError, counted, some_of
from tgkg.models.registry import is_registered

if TYPE_CHECKING:
    from tgkg.run.run import Run


def _starts(data: TemporalDataset, calendar: Calendar) -> np.ndarray:
    """The step in ``calendar`` at which each of the data's events starts, or ``UNKNOWN``."""
    is_unrolled = data.timeline is not data.stepped
    return calendar.steps(data.calendar.moments(data.timeline.time) if is_unrolled else data.facts.time)


def _own_events(run: "Run", splits: tuple[str, ...]) -> np.ndarray:
    return np.isin(run.data.split, [SPLITS.index(split) for split in splits])


def known_from(run: "Run", splits: tuple[str, ...], other: TemporalDataset) -> np.ndarray:
    """A mask of the events of ``other`` that these splits of the run hold too."""
    own = run.data
    if own.calendar.dated != other.calendar.dated:
        return np.zeros(len(other.events), bool)
    entities, relations = (
        getattr(own, kind).extended(getattr(other, kind))[1] for kind in ("entities", "relations")
    )
    calendar = max(own.calendar, other.calendar, key=lambda calendar: calendar.seconds)
    chosen = _own_events(run, splits)
    return among(
        [*other.events.renumbered(entities, relations).triple, _starts(other, calendar)],
        [*own.events[chosen].triple, _starts(own, calendar)[chosen]],
    )


def learned_later(run: "Run", other: TemporalDataset) -> bool:
    """Whether a forecaster trained on some of the same names, at times that ``other`` holds out."""
    own = run.data
    if other.task != "forecast" or own.calendar.dated != other.calendar.dated:
        return False
    last_learned = _starts(own, own.calendar)[_own_events(run, run.learned)].max()
    first_held_out = _starts(other, own.calendar)[other.split != TRAIN].min()
    return bool(last_learned >= first_held_out) and not set(own.entities.keys).isdisjoint(other.entities.keys)


def require_features(run: "Run", other: TemporalDataset) -> None:
    """Refuses facts without the features that a user's model may read."""
    lacking = run.data.features.keys() - other.features.keys()
    if "x" in lacking and len(run.known.entities.extended(other.entities)[0]) == run.known.num_entities:
        lacking.remove("x")
    if lacking and not is_registered(type(run.model)):
        raise InputError(
            f"The run's data has {' and '.join(sorted(lacking))}, and these facts have none. "
            "Give them as a graph, through tgkg.io.from_pyg."
        )


def read_other(run: "Run", source: Any) -> TemporalDataset:
    """Another data set for the run's task. A table is read as the run's own was."""
    if not isinstance(source, TemporalDataset):
        is_named = isinstance(source, str | os.PathLike) and not os.path.isfile(source)  # noqa: PTH113
        like = {} if is_named else {"step": run.data.calendar.name} | run.data.reader
        source = tgkg.load_dataset(source, task=run.data.task, **like)
    return source.for_task(run.data.task)


def in_ids_of(run: "Run", other: TemporalDataset) -> TemporalDataset:
    """``other`` with its own splits, and the run's ids. Names that the model cannot score are refused."""
    own = run.data
    require_features(run, other)
    aligned = own.aligned(other)
    if own.calendar.name != other.calendar.name:
        raise InputError(
            f"The run's step is {own.calendar.name}, and this data's {other.calendar.name}. Read it "
            "with that step."
        )
    for kind, noun in (("relations", "relation"), ("entities", "entity")):
        new = getattr(aligned, kind).names[len(getattr(own, kind)) :]
        if new and not (kind == "entities" and run.model.inductive):
            raise InputError(
                f"This data has {counted(len(new), noun)} that {run.name} cannot score: "
                f"{some_of(list(map(repr, new)))}. Train on it, with --init to start from this run."
            )
    split = other.split if other.timeline is other.stepped else other.facts.split
    facts = replace(aligned.facts, split=split, period=other.facts.period)
    return replace(aligned, facts=facts, name=other.name, as_of=other.present)
