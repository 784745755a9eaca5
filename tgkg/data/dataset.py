"""Facts with their names, calendar and splits."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tgkg import limits
from tgkg.data import amounts, intervals, seal, splits
from tgkg.data.calendar import UNKNOWN, Calendar
from tgkg.data.directory import Directory
from tgkg.data.facts import SPLITS, TRAIN, Facts, among, first_of_each, row_keys
from tgkg.data.jumps import strays
from tgkg.data.vocabulary import Vocabulary, loosely
from tgkg.errors import InputError, require_choice

if TYPE_CHECKING:
    from tgkg.data.graph import TemporalGraph

TASKS = ("forecast", "complete")
CHANGED = " (changed)"  # follows the name of a benchmark whose files are not the published ones


def fact_columns(facts: Facts, calendar: Calendar) -> list[np.ndarray]:
    """The columns in which two rows of one fact agree: the steps and the triple."""
    return [*map(calendar.steps, facts.bounds), *facts.triple]


def distinct_rows(facts: Facts, calendar: Calendar) -> np.ndarray:
    """The positions of the facts that differ in their triple or steps, in time order."""
    earliest_split = [] if facts.split is None else [facts.split]
    listed_first = [] if facts.edge_attr is None else [np.arange(len(facts))]
    return first_of_each(fact_columns(facts, calendar), ties=[*earliest_split, *facts.bounds, *listed_first])


def each_once(facts: Facts, calendar: Calendar, source: np.ndarray, kept: np.ndarray | None = None) -> Facts:
    """The :func:`distinct_rows`, or the ``kept`` ones, each with the amount of its rows in all sources."""
    kept = distinct_rows(facts, calendar) if kept is None else kept
    counts_rows = facts.end is None and len(kept) < len(facts)  # an interval that is listed twice is one
    if facts.weight is None and not counts_rows:
        return facts[kept]
    return amounts.summed(facts, row_keys(fact_columns(facts, calendar)), source, kept)


def _like(own: np.ndarray | None, given: np.ndarray | None, rows: int) -> np.ndarray | None:
    """``given`` features in the form of a data set's ``own``."""
    if own is None:
        return None
    if given is None:
        return np.zeros((rows, *own.shape[1:]), own.dtype)
    if given.shape[1:] != own.shape[1:]:
        raise InputError(f"The new features have the shape {given.shape[1:]}, and the run's {own.shape[1:]}.")
    return given.astype(own.dtype, copy=False)


@dataclass(frozen=True, eq=False, repr=False)
class TemporalDataset:
    """A temporal knowledge graph. :func:`~tgkg.read_table` and :func:`~tgkg.load_dataset` make one.

    Args:
        facts: The facts as the source holds them, with moments for times. Without a ``split`` column,
            the task decides the split.
        entities: The names of subjects and objects.
        relations: The names of relations.
        calendar: Maps the facts' moments to steps.
        task: ``"forecast"`` or ``"complete"``.
        name: A benchmark's name, which selects its presets.
        dropped: The rows that the reader left out, by reason.
        as_of: The moment at which intervals stop, for forecasting. By default, the latest start.
        reader: The reader's options, which later files for the same run reuse.
        layout: The first table's ``header`` and ``width``, and the ``places`` of its roles.
        trusted_until: A moment up to which no time is taken for a mistake, and after which all are.
        doubt: Why the reader could not tell the present. A forecast is then refused.
        sources: The files and folders that were read. No output may replace them.
        x: The features ``[entities, width]``, if there are any. Those of facts are ``facts.edge_attr``.
        directory: The entities' kinds, attributes and other names, if a table gave them.
    """

    facts: Facts
    entities: Vocabulary
    relations: Vocabulary
    calendar: Calendar = field(default_factory=Calendar)
    task: str = "forecast"
    name: str | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    as_of: int | None = None
    reader: dict[str, Any] = field(default_factory=dict)
    layout: dict[str, Any] | None = None
    trusted_until: int | None = None
    doubt: str | None = None
    sources: tuple[Path, ...] = ()
    x: np.ndarray | None = None
    directory: Directory | None = None

    def __post_init__(self) -> None:
        require_choice("task", self.task, TASKS)
        limits.require_within(
            len(self.entities), limits.MAX_ENTITIES, "entities", "Check --subject, --object."
        )
        limits.require_within(len(self.relations), limits.MAX_RELATIONS, "relations", "Check --relation.")

    def __repr__(self) -> str:
        sizes = f"facts={len(self.facts)}, entities={self.num_entities}, relations={self.num_relations}"
        return f"TemporalDataset({sizes}, task={self.task!r})"

    @property
    def num_entities(self) -> int:
        """The number of entities."""
        return len(self.entities)

    @property
    def num_relations(self) -> int:
        """The number of relations, without inverses."""
        return len(self.relations)

    @property
    def preset_name(self) -> str | None:
        """The name that selects presets. A changed copy of a benchmark keeps them."""
        return self.name and self.name.removesuffix(CHANGED)

    @property
    def symmetric(self) -> np.ndarray:
        """The ids of the relations with no direction. Each of their facts is held both ways."""
        names = set(loosely(self.reader.get("symmetric", ())))
        return np.flatnonzero([name in names for name in loosely(self.relations.names)] if names else [])

    def noting_mirrors(self) -> "TemporalDataset":
        """With each relation as :attr:`symmetric` whose facts are all held both ways."""
        facts = self.facts
        turned = replace(facts, subject=facts.object, object=facts.subject)
        is_one_way = ~among(fact_columns(turned, self.calendar), fact_columns(facts, self.calendar))
        mirrored = np.setdiff1d(facts.relation[facts.subject != facts.object], facts.relation[is_one_way])
        names = [self.relations[relation] for relation in mirrored]
        return replace(self, reader=self.reader | {"symmetric": names}) if names else self

    @cached_property
    def kinds(self) -> np.ndarray | None:
        """The number of each entity's kind, or -1 if it has none. ``None`` if no entity has one."""
        listed = self.directory.kinds_of(self.entities) if self.directory else [""] * self.num_entities
        if self.reader.get("separate_ids"):
            listed = [
                kind or key.partition(":")[0] for kind, key in zip(listed, self.entities.keys, strict=True)
            ]
        return np.unique(["", *listed], return_inverse=True)[1][1:] - 1 if any(listed) else None

    def with_listed_entities(self) -> "TemporalDataset":
        """With the directory's entities that have no facts yet, after the others."""
        if self.directory is None or not (unseen := self.directory.absent_from(self.entities)):
            return self
        return replace(self, entities=self.entities.extended(Vocabulary(unseen))[0])

    def for_task(self, task: str) -> "TemporalDataset":
        """The same facts, to be split and read for ``task``."""
        return self if task == self.task else replace(self, task=task)

    @cached_property
    def stepped(self) -> Facts:
        """The facts with steps for times. Unknown bounds stay unknown."""
        end = None if self.facts.end is None else self.calendar.steps(self.facts.end)
        return replace(
            self.facts, time=self.calendar.steps(self.facts.time), end=end, row=np.arange(len(self.facts))
        )

    @cached_property
    def _usual_starts(self) -> np.ndarray:
        stray = strays(np.concatenate(self.facts.bounds), self.calendar.dated)[: len(self.facts)]
        return (self.facts[~stray] if stray.any() and not stray.all() else self.facts).starts

    @property
    def first_step(self) -> int:
        """The step of the earliest start that is no mistake."""
        return self.calendar.step_of(self._usual_starts.min())

    @cached_property
    def present(self) -> int:
        """The moment from which forecasts start: ``as_of``, or the latest start that is no mistake."""
        if self.as_of is not None:
            return self.as_of
        starts = self.facts.starts
        if self.trusted_until is not None and starts.min() <= self.trusted_until:
            return int(starts[starts <= self.trusted_until].max())
        return int(self._usual_starts.max())

    @property
    def present_step(self) -> int:
        """The step of :attr:`present`."""
        return self.calendar.step_of(self.present)

    def current_intervals(self, num_entities: int, num_relations: int) -> Facts:
        """The intervals of so many first names that reach the present. An unknown start is the end."""
        facts = self.stepped
        assert facts.end is not None
        is_known = (facts.relation < num_relations) & (np.maximum(facts.subject, facts.object) < num_entities)
        is_current = (facts.end == UNKNOWN) | (facts.end >= self.present_step)
        start = np.where(facts.time == UNKNOWN, facts.end, facts.time)
        return replace(facts, time=start)[is_known & is_current]

    @cached_property
    def timeline(self) -> Facts:
        """:attr:`stepped`, with intervals unrolled if the task is to forecast."""
        if self.task == "complete" or self.facts.end is None:
            return self.stepped
        return intervals.unroll(intervals.starting_from(self.stepped, self.first_step), self.present_step)

    @cached_property
    def split(self) -> np.ndarray:
        """The split of each of :attr:`events`: 0, 1 or 2 for train, valid or test."""
        facts = self.timeline
        if facts.split is None:
            return (
                splits.by_time(facts.time)
                if self.task == "forecast"
                else splits.at_random(facts, self.symmetric)
            )
        if self.task == "forecast" and not splits.follow_in_time(facts.time, facts.split):
            raise InputError(
                "The train, valid and test facts overlap in time, so they cannot test a forecast. "
                "Use --task complete, or give the files as tables to have them split by time."
            )
        for part, name in enumerate(SPLITS):
            if not (facts.split == part).any():
                raise InputError(f"The {name} split is empty. Give the files as tables to have them split.")
        return facts.split

    @cached_property
    def events(self) -> Facts:
        """The facts as models read them: :attr:`timeline` with unknown bounds filled from train."""
        facts = self.timeline
        return facts if facts.end is None else intervals.close(facts, facts[self.split == TRAIN])

    def part(self, *names: str) -> Facts:
        """The :attr:`events` of the named splits, or all of them."""
        for name in names:
            require_choice("split", name, SPLITS)
        if set(names) != {"train"}:
            self.require_unsealed("the data set")
        return (
            self.events[np.isin(self.split, [SPLITS.index(name) for name in names])] if names else self.events
        )

    def require_unsealed(self, source: str) -> None:
        """Refuses to give held-out facts to a model that is being checked on this data."""
        if seal.is_sealing():
            seal.require_unsealed(self.fingerprint, source)

    @cached_property
    def unit(self) -> float:
        """The median gap between training snapshots, in steps. Ages are counted in it."""
        gaps = np.diff(np.unique(np.concatenate(self.part("train").bounds)))
        return float(np.median(gaps)) if len(gaps) else 1.0

    def graph(self, *names: str) -> "TemporalGraph":
        """The named splits, or all facts, as a PyG graph."""
        from tgkg.data.graph import TemporalGraph

        return TemporalGraph.from_facts(self.part(*names), self.num_entities, self.num_relations, self.x)

    @cached_property
    def train(self) -> "TemporalGraph":
        """The training facts."""
        return self.graph("train")

    @property
    def valid(self) -> "TemporalGraph":
        """The validation facts."""
        self.require_unsealed("data.valid")
        return self._valid

    @property
    def test(self) -> "TemporalGraph":
        """The test facts."""
        self.require_unsealed("data.test")
        return self._test

    @cached_property
    def _valid(self) -> "TemporalGraph":
        return self.graph("valid")

    @cached_property
    def _test(self) -> "TemporalGraph":
        return self.graph("test")

    @property
    def features(self) -> dict[str, np.ndarray]:
        """Those of ``x`` and ``edge_attr`` that there are."""
        tables = {"x": self.x, "edge_attr": self.facts.edge_attr}
        return {name: table for name, table in tables.items() if table is not None}

    def named(self, row: int) -> dict[str, Any]:
        """One of :attr:`facts` in the source's own names and dates."""
        facts = self.facts
        times = zip(("time", "end"), facts.bounds, strict=False)
        return {
            "subject": self.entities[facts.subject[row]],
            "relation": self.relations[facts.relation[row]],
            "object": self.entities[facts.object[row]],
            **{name: self.calendar.format(bound[row]) for name, bound in times},
        }

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the names, calendar, facts and splits."""
        header = [self.entities.keys, self.relations.keys, asdict(self.calendar), self.task]
        header += [names.names for names in (self.entities, self.relations) if names.names != names.keys]
        digest = hashlib.sha256(json.dumps(header).encode())
        for column in (*self.events.triple, *self.events.bounds, self.split):
            digest.update(column.astype("<i8").tobytes())
        return digest.hexdigest()

    def aligned(self, other: "TemporalDataset") -> "TemporalDataset":
        """The facts of ``other`` in this data set's ids and calendar. Its new names are appended.

        They have this data set's kinds of features, with zeros for what ``other`` lacks.
        """
        if other.calendar.dated != self.calendar.dated:
            given, needed = ("dates" if data.calendar.dated else "plain integers" for data in (other, self))
            raise InputError(f"The new times are {given}, but the run's are {needed}. See --date-format.")
        if (other.facts.end is None) != (self.facts.end is None):
            raise InputError(
                "The new facts and the run's must both have an end column, or neither: see --end."
            )
        entities, entity_ids = self.entities.extended(other.entities)
        relations, relation_ids = self.relations.extended(other.relations)
        facts = other.facts.renumbered(entity_ids, relation_ids)
        facts = replace(facts, edge_attr=_like(self.facts.edge_attr, facts.edge_attr, len(facts)))
        x = _like(self.x, other.x, other.num_entities)
        if x is not None and self.x is not None:
            newcomers = np.argsort(entity_ids)[np.sort(entity_ids) >= self.num_entities]
            x = np.concatenate([self.x, x[newcomers]])
        return replace(self, facts=facts, entities=entities, relations=relations, x=x)

    def extended(self, new: "TemporalDataset") -> "TemporalDataset":
        """These facts and those of ``new``, each once, with no splits. Known names keep their ids.

        An end in ``new`` replaces the known end of that interval. An open row reopens nothing.
        An ``as_of`` becomes that of ``new``, or else moves up to its latest start.
        """
        added = self.aligned(new)
        own = self.facts
        if added.facts.end is not None:
            closed = added.facts[added.facts.end != UNKNOWN]
            own = own[~among(intervals.identity(own), intervals.identity(closed))]
        facts = Facts.concatenate([own, added.facts])
        is_new = np.arange(len(facts)) >= len(own)
        if facts.end is not None:
            current = intervals.without_superseded(facts)
            facts, is_new = facts[current], is_new[current]
        kept = first_of_each(
            fact_columns(facts, self.calendar), ties=[is_new.astype(np.int64), *facts.bounds]
        )
        as_of = new.as_of
        if as_of is None and self.as_of is not None:
            as_of = int(new.facts.time.max(initial=self.as_of))
        return replace(added, facts=each_once(facts, self.calendar, is_new, kept), as_of=as_of)

    def compacted(self, keeping: "TemporalDataset | None" = None) -> "TemporalDataset":
        """Without the names that no fact uses.

        The rest are sorted, as a table's are; or with ``keeping``, they follow all of its names.
        """
        facts = self.facts
        uses = {"entities": np.concatenate([facts.subject, facts.object]), "relations": facts.relation}
        changes: dict[str, Any] = {}
        new_ids = []
        for kind, ids in uses.items():
            names: Vocabulary = getattr(self, kind)
            used = np.bincount(ids, minlength=len(names)) > 0
            used[: 0 if keeping is None else len(getattr(keeping, kind))] = True
            kept = np.flatnonzero(used)
            if keeping is None:
                kept = np.array(sorted(kept.tolist(), key=names.keys.__getitem__), np.int64)
            changes[kind] = names if keeping is not None and used.all() else names.take(kept)
            if kind == "entities" and self.x is not None:
                changes["x"] = self.x[kept]
            new_ids.append(np.zeros(len(names), np.int64))
            new_ids[-1][kept] = np.arange(len(kept))
        return replace(self, facts=facts.renumbered(*new_ids), **changes)
