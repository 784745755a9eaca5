"""The table reader."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tgkg.data import intervals
from tgkg.data.dataset import TASKS, TemporalDataset, each_once
from tgkg.data.directory import Directory
from tgkg.data.facts import Facts
from tgkg.data.summary import name_twins
from tgkg.data.vocabulary import Vocabulary
from tgkg.errors import InputError, counted, require_choice
from tgkg.io.entities import note_unlisted, replace_aliases, with_entities
from tgkg.io.files import FileOptions, Source, are_several, reading
from tgkg.io.identities import check_shared_ids, separate_ids
from tgkg.io.layout import ROLES, choices_in, find_layout
from tgkg.io.moments import Timing, as_of_moment, other_order, read_timing
from tgkg.io.names import numbered
from tgkg.io.numbers import read_weights
from tgkg.io.precedent import Precedent
from tgkg.io.presets import preset_named
from tgkg.io.rows import Rows, left_out, read_columns
from tgkg.io.split_column import given_split, with_split_column, with_usable_split
from tgkg.io.table import Table

logger = logging.getLogger(__name__)

_ONE_TIME = ("as_of", "skip_bad_rows", "accept_jump", "like", "entities")  # not for later files

Numbering = Callable[..., tuple[Vocabulary, list[np.ndarray]]]
"""Takes rows and roles, as :func:`named_columns` does."""


def named_columns(rows: Rows, *roles: str) -> tuple[Vocabulary, list[np.ndarray]]:
    """The vocabulary that ``roles`` share, and the ids in each of them."""
    labels = [f"{role}_label" for role in roles]
    vocabulary, ids = numbered(
        rows.column(*roles), rows.column(*labels) if any(map(rows.has, labels)) else None
    )
    return vocabulary, np.split(ids, len(roles))


def _published_split(rows: Rows, task: str, timing: Timing) -> np.ndarray | None:
    """Cuts at the preset's quantiles, which TGB takes over facts and inverses; or the table's own."""
    layout = rows.layouts[0]
    for part_of_name, quantiles in layout.preset.quantiles.items():
        if task == "forecast" and part_of_name in layout.table.name:
            steps = timing.calendar.steps(timing.columns["time"])
            return np.searchsorted(np.quantile(steps.repeat(2), quantiles), steps).astype(np.int8)
    return given_split(rows)


def dataset_of(
    rows: Rows, options: Mapping[str, Any], number: Numbering, split: Callable[[Timing], np.ndarray | None]
) -> TemporalDataset:
    """One fact for each of ``rows``, with the reader's ``options`` and what it has settled besides."""
    timing = read_timing(rows, options)
    rows.name_skipped()
    if options.get("separate_ids"):
        separate_ids(rows)
    elif options.get("separate_ids") is None:
        check_shared_ids(rows)
    entities, (subjects, objects) = number(rows, "subject", "object")
    relations, (relation_ids,) = number(rows, "relation")
    facts = Facts(subjects, relation_ids, objects, split=split(timing), **timing.columns)
    if rows.has("weight"):
        facts = replace(facts, weight=read_weights(rows.column("weight"))).with_amounts()
    settled = {**options, "format": rows.layouts[0].preset.name, **timing.settled}
    reader = {name: value for name, value in settled.items() if value is not None and name not in _ONE_TIME}
    if str(reader.get("time")).startswith("="):
        del reader["time"]  # a later file is of a later time
    data = TemporalDataset(facts, entities, relations, timing.calendar, reader=reader)
    data = replace(data, dropped=dict(rows.dropped), layout=rows.layouts[0].record)
    if options.get("as_of") is not None:
        return replace(data, as_of=as_of_moment(options["as_of"], data))
    if options.get("accept_jump"):
        return replace(data, trusted_until=int(facts.starts.max()))
    return replace(data, doubt=timing.doubt)


def _each_fact_once(data: TemporalDataset, source: np.ndarray) -> TemporalDataset:
    """With repeats merged, symmetric facts both ways, and no open row of an interval that another closes."""
    facts = data.facts
    if facts.end is not None:
        is_current = intervals.without_superseded(facts)
        facts, source = facts[is_current], source[is_current]
    distinct = each_once(facts, data.calendar, source)
    dropped = {"closed by another row": len(data.facts) - len(facts), "repeated": len(facts) - len(distinct)}
    if len(data.symmetric):
        is_turned = np.isin(facts.relation, data.symmetric) & (facts.subject != facts.object)
        turned = replace(facts, subject=facts.object, object=facts.subject)[is_turned]
        distinct = each_once(
            Facts.concatenate([facts, turned]), data.calendar, np.r_[source, source[is_turned]]
        )
    return replace(data, facts=distinct, dropped=dict(Counter(data.dropped) + Counter(dropped)))


def give_notices(data: TemporalDataset) -> None:
    """Says which rows were lost, and what in the rest may be a mistake."""
    if lost := {reason: count for reason, count in data.dropped.items() if reason != "repeated"}:
        logger.warning(left_out(lost))
    name_twins(data.entities.twins + data.relations.twins, "If they are one thing, spell it one way.")
    if data.facts.end is not None and len(rivals := intervals.with_rival_ends(data.facts)):
        fact = data.named(int(rivals[0]))
        logger.warning(
            f"The ends of {counted(len(rivals), 'interval')} conflict, as for "
            f"{[fact[part] for part in ROLES]}. Each such row is kept, so remove those that are wrong."
        )


def read_table(
    source: "Source | Sequence[Source]",
    *,
    subject: str | int | None = None,
    relation: str | int | None = None,
    object: str | int | None = None,
    time: str | int | None = None,
    end: str | int | None = None,
    subject_label: str | int | None = None,
    relation_label: str | int | None = None,
    object_label: str | int | None = None,
    weight: str | int | None = None,
    entities: "Source | None" = None,
    symmetric: str | Sequence[str] | None = None,
    format: str | None = None,
    date_format: str | None = None,
    step: str | int | None = None,
    as_of: Any = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | int | None = None,
    last_year: str | int | None = None,
    separate_ids: bool | None = None,
    multiline: bool | None = None,
    skip_bad_rows: bool = False,
    accept_jump: bool = False,
    like: TemporalDataset | None = None,
    task: str = "forecast",
) -> TemporalDataset:
    """Reads facts from tables, one a row.

    A column is chosen by its name, by its position from 0, or as ``"=text"`` for a constant. Columns with
    obvious names, and those of a known export, need no option.

    Args:
        source: A path, a DataFrame, or a list of them. Files may be CSV, TSV, Parquet, JSON Lines or Excel,
            and zipped or gzipped.
        subject: The column of who acts.
        relation: The column of what they do.
        object: The column of whom they do it to.
        time: The column of when it happens or starts.
        end: The column of when it ends, for facts that last.
        subject_label: The column of names, if ``subject`` holds ids.
        relation_label: The same for ``relation``.
        object_label: The same for ``object``.
        weight: The column of each row's amount. Without it, each row counts 1.
        entities: A table with the entities' kinds, attributes and other names.
        symmetric: The relations that have no direction.
        format: ``icews``, ``polecat``, ``gdelt``, ``acled``, ``wikidata``, ``tgb``, or ``plain`` for none.
        date_format: ``day-first``, ``month-first``, ``year-first``, ``integer``, ``unix``, ``unix-ms``,
            ``unix-day``, ``excel``, or a pattern such as ``%d/%m/%Y``.
        step: ``day``, ``week``, ``month``, ``year``, a length such as ``15min``, or a plain number.
        as_of: The time at which intervals stop, for forecasting.
        encoding: The encoding of text files.
        separator: The character between cells.
        header: Whether the table has a header row.
        sheet: The name or position of a workbook's sheet.
        last_year: The latest year that two digits can stand for.
        separate_ids: Whether subjects and objects are different things, even where they have the same id.
        multiline: Whether a quoted cell may span lines that look like whole rows.
        skip_bad_rows: Whether to leave out the rows that cannot be read, and name their lines.
        accept_jump: Whether the last times are true, however long after the others they come.
        like: Data that was read before. Its options are the defaults, and its columns are looked for.
        task: ``"forecast"`` or ``"complete"``.

    Returns:
        The distinct facts.
    """
    require_choice("task", task, TASKS)
    named = {
        "subject": subject, "relation": relation, "object": object, "time": time, "end": end,
        "subject_label": subject_label, "relation_label": relation_label, "object_label": object_label,
        "format": format, "date_format": date_format, "step": step, "as_of": as_of, "last_year": last_year,
        "encoding": encoding, "separator": separator, "header": header, "sheet": sheet,
        "separate_ids": separate_ids, "skip_bad_rows": skip_bad_rows, "accept_jump": accept_jump,
        "multiline": multiline, "like": like, "weight": weight, "entities": entities,
        "symmetric": [symmetric] if isinstance(symmetric, str) else list(symmetric or ()) or None,
    }  # fmt: skip
    given: dict[str, Any] = {name: value for name, value in named.items() if value is not None}
    options: dict[str, Any] = given if like is None else {"separate_ids": False} | like.reader | given
    if like is not None and bool(options["separate_ids"]) != bool(like.reader.get("separate_ids")):
        raise InputError("--separate-ids must be as it was in training. To change it, train a new run.")
    files = FileOptions.of(options, given, are_several(source))
    rows = _read_rows(files.tables(source), options, None if like is None else Precedent(like.layout, given))
    directory = with_entities(None if like is None else like.directory, entities, files.opened)
    if directory is not None:
        replace_aliases(rows, directory)
    data = dataset_of(rows, options, named_columns, partial(_published_split, rows, task))
    if like is None:
        data.relations.find_all(options.get("symmetric", ()), "relation for --symmetric")
    elif options.get("symmetric") != like.reader.get("symmetric"):
        raise InputError("--symmetric must be as it was in training. To change it, train a new run.")
    data = _each_fact_once(data, np.arange(len(rows.sizes), dtype=np.int32).repeat(rows.sizes))
    data = replace(data, task=task, sources=tuple(files.opened), directory=directory)
    if like is None and not isinstance(entities, Directory | None):
        note_unlisted(data)
    if rows.has("split"):
        data = with_usable_split(data)
    if like is not None:
        data = replace(data, doubt=None if "date_format" in given else other_order(rows, data, like))
    give_notices(data)
    return data


def _read_rows(tables: Iterable[Table], options: Mapping[str, Any], earlier: Precedent | None) -> Rows:
    """The rows of all ``tables``. Without an ``earlier`` one, the first is the precedent for the others."""
    preset = preset_named(options["format"]) if "format" in options else None
    rows = Rows()
    names = []
    reads_splits = earlier is None  # an update's facts belong to no split
    for table in tables:
        names.append(table.name)
        with reading(table.name):
            layout = find_layout(table, choices_in(options), preset, options.get("header"), earlier)
        if layout is not None:
            rows.add(
                layout,
                read_columns(
                    with_split_column(layout) if reads_splits else layout,
                    skip_bad_rows=options["skip_bad_rows"],
                ),
            )
            earlier = earlier or Precedent(layout.record)
    rows.require_facts(", ".join(names) or "an empty list of files")
    return rows
