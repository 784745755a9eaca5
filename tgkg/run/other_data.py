"""How another data set relates to a run: by its names, and by what the model has learned of it."""

import os
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

import tgkg
from tgkg.data.changes import without
from tgkg.data.dataset import TemporalDataset, fact_columns
from tgkg.data.directory import Directory
from tgkg.data.facts import SPLITS, TRAIN, Facts, among
from tgkg.errors import InputError, counted, some_of
from tgkg.models.registry import is_registered
from tgkg.store.knowledge import INHERITED
from tgkg.store.parts import pack_data, unpack_data

if TYPE_CHECKING:
    from tgkg.run.run import Run


def _as_points(data: TemporalDataset) -> TemporalDataset:
    """Each of the data's events as a point fact at the moment of its start, which may be ``UNKNOWN``."""
    is_unrolled = data.timeline is not data.stepped
    start = data.calendar.moments(data.timeline.time) if is_unrolled else data.facts.time
    subject, relation, object_ = data.events.triple
    return TemporalDataset(
        Facts(subject, relation, object_, start), data.entities, data.relations, data.calendar
    )


def seen_by(run: "Run", *also: str) -> TemporalDataset:
    """The facts that a run's weights trained on, in earlier runs too; and ``also`` some of its splits."""
    points = _as_points(run.data)
    is_seen = np.isin(run.data.split, [SPLITS.index(split) for split in (*run.learned, *also)])
    seen = replace(points, facts=points.facts[is_seen])
    if INHERITED[0] not in run.extras:
        return seen
    inherited = seen.aligned(unpack_data(run.extras, "inherited"))
    return replace(inherited, facts=Facts.concatenate([seen.facts, inherited.facts]))


def is_among(data: TemporalDataset, seen: TemporalDataset) -> np.ndarray:
    """A mask of the events of ``data`` that are ``seen``. Dates and plain integers cannot be matched."""
    points = _as_points(data)
    if data.calendar.dated == seen.calendar.dated:
        calendar = max(data.calendar, seen.calendar, key=lambda calendar: calendar.seconds)
        return among(fact_columns(seen.aligned(points).facts, calendar), fact_columns(seen.facts, calendar))
    if among(seen.aligned(replace(points, calendar=seen.calendar)).facts.triple, seen.facts.triple).any():
        raise InputError(
            "The run has trained on some of these triples, and only one of the two has dates, so it "
            "is unknown which facts are new to it. Read the times alike: see --date-format."
        )
    return np.zeros(len(points.facts), bool)


def inheritance(seen: TemporalDataset, data: TemporalDataset) -> dict[str, bytes]:
    """The parts in which a run on ``data`` remembers the ``seen`` facts that its own train lacks."""
    if data.calendar.dated != seen.calendar.dated:
        return {}
    points = _as_points(data)
    rest = without(seen, replace(points, facts=points.facts[data.split == TRAIN]))
    return pack_data(rest.compacted(), "inherited") if len(rest.facts) else {}


def covers_held_out_times(seen: TemporalDataset, data: TemporalDataset) -> bool:
    """Whether a forecaster has seen some of the same names, at times that ``data`` holds out."""
    if data.task != "forecast" or data.calendar.dated != seen.calendar.dated:
        return False
    first_held_out = _as_points(data).facts.time[data.split != TRAIN].min()
    is_later = data.calendar.step_of(seen.facts.time.max()) >= data.calendar.step_of(first_held_out)
    return is_later and not set(seen.entities.keys).isdisjoint(data.entities.keys)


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
        if not is_named and run.data.directory is not None:
            like["entities"] = run.data.directory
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
    directories = [data.directory for data in (own, other) if data.directory is not None]
    directory = reduce(Directory.updated, directories) if directories else None
    split = other.split if other.timeline is other.stepped else other.facts.split
    facts = replace(aligned.facts, split=split, period=other.facts.period)
    return replace(aligned, facts=facts, name=other.name, as_of=other.present, directory=directory)
