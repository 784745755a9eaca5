"""Facts with their names, calendar and splits."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tgkg import limits
from tgkg.data import intervals, splits
from tgkg.data.calendar import Calendar, strays
from tgkg.data.facts import SPLITS, TRAIN, Facts, first_of_each
from tgkg.data.vocabulary import Vocabulary
from tgkg.errors import InputError, require_choice

if TYPE_CHECKING:
    from tgkg.data.graph import TemporalGraph

TASKS = ("forecast", "complete")


def distinct_rows(facts: Facts, calendar: Calendar) -> np.ndarray:
    """The positions of the facts that differ in their triple or steps, in time order."""
    steps = [calendar.steps(bound) for bound in facts.bounds]
    return first_of_each([*steps, *facts.triple], ties=facts.bounds)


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
    def timeline(self) -> Facts:
        """:attr:`stepped`, with intervals unrolled if the task is to forecast."""
        if self.task == "complete" or self.facts.end is None:
            return self.stepped
        # A mistyped year must neither set the present nor fill centuries with snapshots.
        stray = strays(np.concatenate(self.facts.bounds), self.calendar.dated)[: len(self.facts)]
        first, present = intervals.span_of(self.stepped if stray.all() else self.stepped[~stray])
        if self.as_of is not None:
            present = int(self.calendar.steps(np.array([self.as_of]))[0])
        return intervals.unroll(intervals.starting_from(self.stepped, first), present)

    @cached_property
    def split(self) -> np.ndarray:
        """The split of each of :attr:`events`: 0, 1 or 2 for train, valid or test."""
        facts = self.timeline
        if facts.split is None:
            return splits.by_time(facts.time) if self.task == "forecast" else splits.at_random(facts)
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
        return (
            self.events[np.isin(self.split, [SPLITS.index(name) for name in names])] if names else self.events
        )

    @cached_property
    def unit(self) -> float:
        """The median gap between training snapshots, in steps. Ages are counted in it."""
        gaps = np.diff(np.unique(np.concatenate(self.part("train").bounds)))
        return float(np.median(gaps)) if len(gaps) else 1.0

    def graph(self, *names: str) -> "TemporalGraph":
        """The named splits, or all facts, as a PyG graph."""
        from tgkg.data.graph import TemporalGraph

        return TemporalGraph.from_facts(self.part(*names), self.num_entities, self.num_relations)

    @cached_property
    def train(self) -> "TemporalGraph":
        """The training facts."""
        return self.graph("train")

    @cached_property
    def valid(self) -> "TemporalGraph":
        """The validation facts."""
        return self.graph("valid")

    @cached_property
    def test(self) -> "TemporalGraph":
        """The test facts."""
        return self.graph("test")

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
        digest = hashlib.sha256(json.dumps(header).encode())
        for column in (*self.events.triple, *self.events.bounds, self.split):
            digest.update(column.astype("<i8").tobytes())
        return digest.hexdigest()

    def extended(self, new: "TemporalDataset") -> "TemporalDataset":
        """These facts and those of ``new``, each once, with no splits. Known names keep their ids."""
        if new.calendar.dated != self.calendar.dated:
            given, needed = ("dates" if data.calendar.dated else "plain integers" for data in (new, self))
            raise InputError(f"The new times are {given}, but the run's are {needed}.")
        if (new.facts.end is None) != (self.facts.end is None):
            raise InputError(
                "The new facts and the run's must both have an end column, or neither: see --end."
            )
        entities, entity_ids = self.entities.extended(new.entities)
        relations, relation_ids = self.relations.extended(new.relations)
        ids: Sequence[np.ndarray] = (entity_ids, relation_ids, entity_ids)
        subject, relation, object_ = (table[old] for table, old in zip(ids, new.facts.triple, strict=True))
        facts = Facts.concatenate(
            [self.facts, Facts(subject, relation, object_, new.facts.time, new.facts.end)]
        )
        if facts.end is not None:  # a row that gives an end replaces the open one with the same start
            facts = facts[intervals.without_superseded(facts)]
        facts = facts[distinct_rows(facts, self.calendar)]
        as_of = None if self.as_of is None else max(self.as_of, int(new.facts.time.max()))
        as_of = as_of if new.as_of is None else new.as_of
        return replace(self, facts=facts, entities=entities, relations=relations, as_of=as_of)
