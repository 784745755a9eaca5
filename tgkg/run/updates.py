"""Works out what an update makes of a run's facts. Nothing here changes a run."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

import tgkg
from tgkg.data.calendar import UNKNOWN, Calendar
from tgkg.data.changes import Difference, difference, without
from tgkg.data.dataset import TemporalDataset
from tgkg.data.directory import Directory
from tgkg.data.summary import name_twins, note_repeats, what_was_read
from tgkg.errors import InputError
from tgkg.run import update_checks
from tgkg.store.knowledge import Knowledge

logger = logging.getLogger(__name__)

KINDS = ("entities", "relations")


class Outcome(dict[str, int]):
    """What an update changes: the numbers of new ``facts``, ``entities`` and ``relations``.

    If any facts are ``removed``, intervals ``closed`` or ends ``corrected``, their numbers are there too.

    Attributes:
        summary: All that ``tgkg update --json`` prints, with the new names, their twins and the present.
    """

    summary: dict[str, Any]


def _read(source: Any, data: TemporalDataset, options: dict[str, Any]) -> TemporalDataset:
    if isinstance(source, TemporalDataset):
        return source
    table = tgkg.read_table(source, like=data, **options)
    is_headless = table.layout is not None and table.layout["header"] is None
    if data.layout is None and is_headless and not {"subject", "object"} & {*data.reader, *options}:
        update_checks.require_usual_sides(data, data.aligned(table).facts)
    logger.info(f"Read {what_was_read(table)}")
    note_repeats(table)
    return table


@dataclass(frozen=True)
class Request:
    """What a user asks of an update.

    Args:
        new: The facts to add.
        gone: The facts to remove, which happens first.
        undo: Whether to take back the last change instead.
        options: The reader's options that were given.
        as_of: The moment at which intervals are to stop, if that is given.
        doubt: Why the dates of a table may have been misread.
        source: The names of the files, for the list of changes.
        directory: What is now known of the entities, if a table adds to that.
    """

    new: TemporalDataset | None
    gone: TemporalDataset | None
    undo: bool
    options: Mapping[str, Any]
    as_of: int | None
    doubt: str | None
    source: str
    directory: Directory | None

    @classmethod
    def read(
        cls, data: TemporalDataset, new: Any, gone: Any, undo: bool, options: dict[str, Any]
    ) -> "Request":
        """Reads any tables as the run's ``data`` was read."""
        if data.task != "forecast":
            raise InputError(
                "Only a forecasting run takes updates. Train a completion run again on all files."
            )
        as_of = options.get("as_of")
        entities = options.get("entities")
        if undo == any(part is not None for part in (new, gone, as_of, entities)):
            raise InputError("Give files to add or --remove, or else --undo alone. --list shows the changes.")
        opened: list[Path] = []
        directory = None if entities is None else tgkg.io.with_entities(data.directory, entities, opened)
        if directory is not None:  # the facts may use its names
            data = replace(data, directory=directory)
        # The run's step merges facts later, where that can be checked.
        reader = options | {"step": None, "entities": None}
        if (step := options.get("step")) is not None:
            asked = Calendar.fit(np.zeros(0), data.calendar.dated, str(step))
            if asked.name != data.calendar.name:
                raise InputError(
                    f"The run's step is {data.calendar.name}. For --step {step}, train a new run."
                )
        tables = [None if source is None else _read(source, data, reader) for source in (new, gone)]
        opened += [path for table in tables if table is not None for path in table.sources]
        files = dict.fromkeys(path.name for path in opened)
        read = [table for table, source in zip(tables, (new, gone), strict=True) if table is not source]
        doubt = next((table.doubt for table in read if table is not None and table.doubt), None)
        moment = None if as_of is None else tgkg.io.as_of_moment(as_of, data)
        source = ", ".join(files) or ("Python" if any(tables) else "--as-of")
        return cls(tables[0], tables[1], undo, options, moment, doubt, source, directory)


def _with_present(
    before: TemporalDataset, after: TemporalDataset, request: Request, added: TemporalDataset
) -> TemporalDataset:
    """``after``, with the present moved up to its latest new fact."""
    if request.doubt:
        raise InputError(request.doubt)
    new = request.new
    for as_of in (request.as_of, new and new.as_of):
        if isinstance(as_of, int):
            return replace(after, as_of=as_of)
    starts = added.facts.time
    if new is not None and request.options.get("accept_jump"):
        starts = new.facts.time
    elif new is not None and new.trusted_until is not None:
        starts = new.facts.time[new.facts.time <= new.trusted_until]
    else:
        update_checks.require_no_jump(before, added)
    if after.facts.end is not None and (after.facts.time == UNKNOWN).all():
        starts = after.facts.starts
    latest = max(before.present, int(starts.max(initial=UNKNOWN)))
    return replace(after, trusted_until=latest, as_of=None if before.as_of is None else latest)


def _changed(known: TemporalDataset, request: Request) -> TemporalDataset:
    """``known`` with the request's facts removed and added, once they have passed the checks."""
    after = known if known.facts.split is None else known.extended(known)  # each fact once, with no splits
    for table in (request.gone, request.new):
        if table is not None and request.options.get("step") is None:
            update_checks.check_step(known, known.aligned(table))
    if request.gone is not None:
        update_checks.note_absent(known, known.aligned(request.gone))
        after = without(after, request.gone)
    if request.new is not None:
        update_checks.check_labels(known, request.new, same_kind=request.options.get("separate_ids") is False)
        after = after.extended(request.new)
    if request.directory is not None:
        after = replace(after, directory=request.directory)
    if not len(after.facts):
        raise InputError("That would remove every fact of the run. Nothing was changed.")
    return after


def _outcome(before: TemporalDataset, after: TemporalDataset, change: Difference) -> Outcome:
    counts = change.counts()
    names: dict[str, list[str]] = {}
    twins = []
    for kind in KINDS:
        old, now = (getattr(data, kind) for data in (before, after))
        arrived = set(now.keys).difference(old.keys)
        names[kind] = [name for key, name in zip(now.keys, now.names, strict=True) if key in arrived]
        twins += [group for group in (now.twins if arrived else ()) if arrived.intersection(group)]
    outcome = Outcome(facts=counts["facts"], **{kind: len(names[kind]) for kind in KINDS})
    outcome.summary = {f"new_{name}": count for name, count in outcome.items()} | {
        "removed_facts": counts["removed"],
        "closed_intervals": counts["closed"],
        "corrected_ends": counts["corrected"],
        **({"recounted_facts": counts["recounted"]} if "recounted" in counts else {}),
        "new_names": names["entities"] + names["relations"],
        "twins": twins,
        "present_before": before.calendar.label(before.present_step),
        "present": after.calendar.label(after.present_step),
    }
    outcome.update({name: count for name, count in counts.items() if count})
    return outcome


def _undone(data: TemporalDataset, before: Knowledge) -> tuple[Knowledge, Difference, Outcome]:
    known, log = before
    if not log.entries:
        raise InputError("This run has no change to take back.")
    after, log = log.undone(known)
    after = after.compacted(keeping=data)
    change = difference(known, after)
    same_present = (after.as_of, after.trusted_until) == (data.as_of, data.trusted_until)
    is_as_trained = (
        same_present
        and after.directory == data.directory
        and not any(difference(data, after).counts().values())
    )
    return Knowledge(data if is_as_trained else after, log), change, _outcome(known, after, change)


def plan(data: TemporalDataset, before: Knowledge, request: Request) -> tuple[Knowledge, Difference, Outcome]:
    """What a run with the training ``data`` knows after the request. With no change, that is ``before``."""
    if request.undo:
        return _undone(data, before)
    known, log = before
    after = _changed(known, request).compacted(keeping=data)
    change = difference(known, after)
    after = _with_present(known, after, request, change.added)
    outcome = _outcome(known, after, change)
    is_described = after.directory != known.directory
    if not (any(outcome.values()) or is_described) and after.present == known.present:
        return before, change, outcome
    update_checks.note_early(known, change.added)
    name_twins(outcome.summary["twins"], "If they are one thing, --undo the update and correct its file.")
    summary = {
        "made": datetime.now(UTC).isoformat(timespec="seconds"),
        "source": request.source,
        **change.counts(),
        **({"described": True} if is_described else {}),
        "present": outcome.summary["present"],
    }
    return Knowledge(after, log.appended(known, change, summary)), change, outcome
