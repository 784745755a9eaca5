"""Folders with train, valid and test files, as RE-GCN, RE-Net, tkbc and HyTE lay them out."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tgkg.data import splits
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS
from tgkg.datasets.ids import folder_ids
from tgkg.errors import InputError
from tgkg.io.files import FileOptions
from tgkg.io.header import find_body
from tgkg.io.layout import Layout, choices_in, find_layout
from tgkg.io.precedent import Precedent
from tgkg.io.presets import Preset, preset_named
from tgkg.io.reader import dataset_of
from tgkg.io.rows import Rows, read_columns
from tgkg.io.table import Column, Table

_SUFFIX = r"(\.(txt|csv|tsv|tab|parquet|jsonl?|xlsx))?(\.(gz|zip|bz2|xz))?"
_SINCE, _UNTIL = ([f"<occurs{word}>", f"occurs{word}"] for word in ("Since", "Until"))


def split_files(folder: Path) -> dict[str, list[Path]]:
    """The files in ``folder`` that are named after each split."""
    files = sorted(path for path in folder.glob("*") if path.is_file())
    return {
        split: [path for path in files if re.fullmatch(f"({stem}){_SUFFIX}", path.name, re.I)]
        for split, stem in splits.SPELLINGS.items()
    }


def _has_markers(table: Table) -> bool:
    return any(len(cells) > 3 and cells[3] in _SINCE + _UNTIL for _, cells in table.head)


def _add_marked(rows: Rows, table: Table) -> None:
    """Reads tkbc's YAGO15k, where a fact has no time, or a since or until marker and one date."""
    places: dict[str, int | str] = {
        "subject": 0,
        "relation": 1,
        "object": 2,
        "time": 4,
        "end": 4,
        "marker": 3,
    }
    layout = Layout(table, replace(find_body(table, (), header=False), width=5), Preset(), places)
    columns = read_columns(layout, exact=True, ragged=True)
    marker = columns.pop("marker")
    size = len(columns["time"])
    dates = Column.concatenate([Column.constant("", 1), columns["time"]])
    for role, words in (("time", _SINCE), ("end", _UNTIL)):
        codes = np.where(marker.rows_with(words), dates.codes[1:], 0)
        columns[role] = Column(codes, dates.values).select(np.ones(size, bool))
    rows.add(layout, columns, keep_timeless=True)


def _read_rows(
    folder: Path, files: dict[str, list[Path]], options: dict[str, Any]
) -> tuple[Rows, np.ndarray]:
    """The rows of all ``files``, and the split of each of their tables."""
    opening = FileOptions.of(options, options, several=True)
    tables = [(part, table) for part, name in enumerate(SPLITS) for table in opening.tables(files[name])]
    choices = choices_in(options)
    preset = preset_named(options["format"]) if "format" in options else None
    marked = any(_has_markers(table) for _, table in tables)
    rows = Rows()
    parts = []
    for part, table in tables:
        earlier = Precedent(rows.layouts[0].record) if rows.layouts else None
        if marked and table.head:
            _add_marked(rows, table)
        elif layout := find_layout(table, choices, preset, options.get("header"), earlier):
            headless = layout.body.names is None
            columns = read_columns(layout, exact=headless, skip_bad_rows=opening.skip_bad_rows)
            rows.add(layout, columns, keep_timeless="end" in layout.places)
            if headless:  # a small valid or test file must not be judged anew
                positions = {role: place for role, place in layout.places.items() if isinstance(place, int)}
                choices = positions | choices
        else:
            continue
        parts.append(part)
    rows.require_facts(str(folder))
    return rows, np.array(parts, np.int8)


def read_folder(folder: Path, task: str | None, **options: Any) -> TemporalDataset:
    """Reads a folder's splits as they are, repeated rows included, with the table reader's ``options``."""
    files = split_files(folder)
    for name, paths in files.items():
        if len(paths) > 1:
            raise InputError(f"{folder} has both {paths[0].name} and {paths[1].name}. Keep one {name} file.")
    if not files["test"]:
        raise InputError(
            f"{folder} has no test file. Add one, or give {files['train'][0]} as a table to have it split."
        )
    rows, parts = _read_rows(folder, files, options)
    data = dataset_of(rows, options, partial(folder_ids, folder), lambda timing: parts.repeat(rows.sizes))
    split = data.facts.split
    assert split is not None
    if task is None:
        in_order = data.facts.end is None and splits.follow_in_time(data.stepped.time, split)
        task = "forecast" if in_order else "complete"
    data = data.for_task(task)
    if not files["valid"]:
        data = replace(data, facts=replace(data.facts, split=splits.with_valid(data.stepped, task)))
    return replace(data, sources=tuple(path.absolute() for path in (folder, *folder.iterdir())))
