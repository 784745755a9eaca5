"""The table reader."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tgkg.data.dataset import TASKS, TemporalDataset, distinct_rows
from tgkg.data.facts import Facts
from tgkg.data.vocabulary import Vocabulary
from tgkg.errors import InputError, require_choice
from tgkg.io.files import FileOptions, Source, reading
from tgkg.io.layout import find_layout
from tgkg.io.moments import Timing, parse_time, read_timing
from tgkg.io.names import numbered
from tgkg.io.presets import preset_named
from tgkg.io.rows import Rows, read_columns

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
    """Cuts at the preset's quantiles, which TGB takes over the facts and their inverses."""
    layout = rows.layouts[0]
    for part_of_name, quantiles in layout.preset.quantiles.items():
        if task == "forecast" and part_of_name in layout.table.name:
            steps = timing.calendar.steps(timing.columns["time"])
            return np.searchsorted(np.quantile(steps.repeat(2), quantiles), steps).astype(np.int8)
    return None


def dataset_of(
    rows: Rows, options: Mapping[str, Any], number: Numbering, split: Callable[[Timing], np.ndarray | None]
) -> TemporalDataset:
    """One fact for each of ``rows``, with the reader's ``options`` and what it has settled besides."""
    timing = read_timing(rows, options.get("date_format"), options.get("step"))
    entities, (subjects, objects) = number(rows, "subject", "object")
    relations, (relation_ids,) = number(rows, "relation")
    facts = Facts(subjects, relation_ids, objects, split=split(timing), **timing.columns)
    settled = {**options, "format": rows.layouts[0].preset.name, "date_format": timing.date_format}
    reader = {name: value for name, value in settled.items() if value is not None}
    if str(reader.get("time")).startswith("="):
        del reader["time"]  # a later file is of a later time
    return TemporalDataset(
        facts, entities, relations, timing.calendar, dropped=dict(rows.dropped), reader=reader
    )


def with_as_of(data: TemporalDataset, as_of: Any) -> TemporalDataset:
    """``data``, with its intervals stopped at ``as_of`` if that is given."""
    if as_of is None:
        return data
    if data.facts.end is None:
        raise InputError("--as-of says where intervals stop, and these facts have no end. Give --end too.")
    try:
        return replace(data, as_of=parse_time(as_of, data))
    except InputError as error:
        raise InputError(f"--as-of: {error}") from None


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
    format: str | None = None,
    date_format: str | None = None,
    step: str | int | None = None,
    as_of: Any = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | int | None = None,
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
        format: ``icews``, ``polecat``, ``gdelt``, ``acled``, ``wikidata``, ``tgb``, or ``plain`` for none.
        date_format: ``day-first``, ``month-first``, ``year-first``, ``integer``, ``unix``, ``unix-ms``,
            ``unix-day``, ``excel``, or a pattern such as ``%d/%m/%Y``.
        step: ``day``, ``week``, ``month``, ``year``, a length such as ``15min``, or a plain number.
        as_of: The time at which intervals stop, for forecasting.
        encoding: The encoding of text files.
        separator: The character between cells.
        header: Whether the table has a header row.
        sheet: The name or position of a workbook's sheet.
        task: ``"forecast"`` or ``"complete"``.

    Returns:
        The distinct facts. ``read_table(later_file, **data.reader)`` reads a later file in the same way.
    """
    require_choice("task", task, TASKS)
    columns = {
        "subject": subject, "relation": relation, "object": object, "time": time, "end": end,
        "subject_label": subject_label, "relation_label": relation_label, "object_label": object_label,
    }  # fmt: skip
    choices = {role: choice for role, choice in columns.items() if choice is not None}
    preset = None if format is None else preset_named(format)
    rows = Rows()
    names = []
    for table in FileOptions(encoding, separator, sheet).tables(source):
        names.append(table.name)
        with reading(table.name):
            layout = find_layout(table, choices, preset, header)
        if layout is not None:
            rows.add(layout, read_columns(layout))
    rows.require_facts(", ".join(names) or "an empty list of files")

    options = {
        **choices, "format": format, "date_format": date_format, "step": step,
        "encoding": encoding, "separator": separator, "header": header, "sheet": sheet,
    }  # fmt: skip
    data = dataset_of(rows, options, named_columns, partial(_published_split, rows, task))
    facts = data.facts[distinct_rows(data.facts, data.calendar)]
    dropped = rows.dropped + Counter(repeated=len(rows) - len(facts))
    return with_as_of(replace(data, facts=facts, task=task, dropped=dict(dropped)), as_of)
