"""The difference between two states of a run's facts, and the list of such changes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tgkg.data import intervals
from tgkg.data.calendar import UNKNOWN
from tgkg.data.dataset import TemporalDataset, distinct_rows, fact_columns
from tgkg.data.directory import Directory
from tgkg.data.facts import Facts, among, first_of_each

_PRESENT_FIELDS = ("as_of", "trusted_until")


class Difference(NamedTuple):
    """Facts that come and facts that go, with the same names. Closing an interval is one of each."""

    added: TemporalDataset
    removed: TemporalDataset

    def counts(self) -> dict[str, int]:
        """The numbers of new ``facts``, and of those ``removed``, ``closed`` or with a ``corrected`` end.

        Facts whose amount alone changes are ``recounted``, if there are any.
        """
        added = self.added.facts
        removed = self.removed.facts
        same = [fact_columns(facts, self.added.calendar) for facts in (added, removed)]
        stays = among(*same)
        recounted = {"recounted": int(stays.sum())} if stays.any() else {}
        added, removed = added[~stays], removed[~among(*reversed(same))]
        if added.end is None or removed.end is None:
            return {"facts": len(added), "removed": len(removed), "closed": 0, "corrected": 0} | recounted
        replacing = among(intervals.identity(added), intervals.identity(removed))
        replaced = among(intervals.identity(removed), intervals.identity(added))
        was_open = removed.end == UNKNOWN
        masks = {
            "facts": ~replacing,
            "removed": ~replaced,
            "closed": replaced & was_open,
            "corrected": replaced & ~was_open,
        }
        return {name: int(mask.sum()) for name, mask in masks.items()} | recounted


def holds(data: TemporalDataset, facts: Facts) -> np.ndarray:
    """A mask of the ``facts``, in its ids, that ``data`` holds."""
    return among(fact_columns(facts, data.calendar), fact_columns(data.facts, data.calendar))


def without(data: TemporalDataset, gone: TemporalDataset) -> TemporalDataset:
    """``data`` without the facts of ``gone``."""
    return replace(data, facts=data.facts[~holds(data.aligned(gone), data.facts)])


def difference(before: TemporalDataset, after: TemporalDataset) -> Difference:
    """What turns the facts of ``before`` into those of ``after``."""
    after = before.aligned(after)

    has_amounts = before.facts.weight is not None or after.facts.weight is not None

    def columns(facts: Facts) -> list[np.ndarray]:
        amounts = [np.asarray(facts.with_amounts().weight, np.float32).view(np.int32)] if has_amounts else []
        return [*fact_columns(facts, after.calendar), *amounts]

    def only_in(one: TemporalDataset, other: TemporalDataset) -> TemporalDataset:
        facts = one.facts[~among(columns(one.facts), columns(other.facts))]
        return replace(after, facts=facts[distinct_rows(facts, after.calendar)])

    return Difference(only_in(after, before), only_in(before, after))


@dataclass(frozen=True)
class ChangeLog:
    """A run's updates, oldest first. It has names of its own, so it outlasts a new training.

    Args:
        rows: The facts that each change added and then those that it removed, or ``None`` for no change.
        entries: For each change: its numbers of those ``rows``, its ``summary``, the fields that set the
            present ``before`` it, whether the model has ``trained`` since, and any ``directory`` that it
            replaced.
    """

    rows: TemporalDataset | None = None
    entries: tuple[dict[str, Any], ...] = ()

    def appended(
        self, before: TemporalDataset, change: Difference, summary: Mapping[str, Any]
    ) -> "ChangeLog":
        """This list with one more change, which was made to ``before``."""
        facts = Facts.concatenate([part.facts for part in change])
        rows = TemporalDataset(
            facts, change.added.entities, change.added.relations, before.calendar, x=change.added.x
        ).compacted()
        if self.rows is not None:
            rows = self.rows.aligned(rows)
            rows = replace(rows, facts=Facts.concatenate([self.rows.facts, rows.facts]))
        entry = {
            "rows": [len(part.facts) for part in change],
            "summary": dict(summary),
            "before": {name: getattr(before, name) for name in _PRESENT_FIELDS},
            "trained": False,
        }
        if "described" in summary:
            entry["directory"] = before.directory and asdict(before.directory)
        return ChangeLog(rows, (*self.entries, entry))

    def undone(self, known: TemporalDataset) -> tuple[TemporalDataset, "ChangeLog"]:
        """``known`` as it was before the last change, and the list without that."""
        assert self.rows is not None
        *entries, last = self.entries
        count_added, count_removed = last["rows"]
        start = len(self.rows.facts) - count_added - count_removed
        earlier, added, removed = (
            replace(self.rows, facts=self.rows.facts[part])
            for part in (slice(start), slice(start, start + count_added), slice(start + count_added, None))
        )
        restored = known.aligned(removed)
        facts = Facts.concatenate([without(known, added).facts, restored.facts])
        restored = replace(restored, facts=facts[distinct_rows(facts, known.calendar)], **last["before"])
        if "directory" in last:
            restored = replace(restored, directory=last["directory"] and Directory(**last["directory"]))
        return restored, ChangeLog(earlier.compacted() if entries else None, tuple(entries))

    def after_training(self) -> "ChangeLog":
        """The list of a run whose model has learned from all these changes."""
        return replace(self, entries=tuple(entry | {"trained": True} for entry in self.entries))

    def lost_in(self, data: TemporalDataset) -> dict[str, int]:
        """The :meth:`Difference.counts` of what these changes would still alter in ``data``. None are 0."""
        assert self.rows is not None
        facts = self.rows.facts
        sizes = np.array([entry["rows"] for entry in self.entries]).ravel()
        is_removal = (np.arange(len(sizes)) % 2 == 1).repeat(sizes)
        entry = (np.arange(len(sizes)) // 2).repeat(sizes)
        ties = [-entry, is_removal.astype(np.int64)]  # a change that recounts a fact both adds and removes it
        latest = first_of_each(fact_columns(facts, self.rows.calendar), ties=ties)
        net = Difference(
            *(replace(self.rows, facts=facts[latest[is_removal[latest] == side]]) for side in (0, 1))
        )
        if data.calendar.dated == self.rows.calendar.dated and len(data.facts.bounds) == len(facts.bounds):
            data = data.extended(data)
            net = difference(data, without(data, net.removed).extended(net.added))
        return {name: count for name, count in net.counts().items() if count}
