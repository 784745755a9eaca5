"""Tables of queries. They are small, keep their order, and a bad row fails alone."""

import logging
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import pandas as pd

from tgkg.data.dataset import TemporalDataset
from tgkg.data.summary import columns_of
from tgkg.errors import InputError
from tgkg.io.dates import looks_like_time
from tgkg.io.delimited import DelimitedTable
from tgkg.io.files import FileOptions, Source, reading
from tgkg.io.header import find_body, plain
from tgkg.io.layout import NAME_ROLES, OBVIOUS_NAMES
from tgkg.io.moments import order_of
from tgkg.io.presets import preset_named
from tgkg.io.rows import normalised
from tgkg.io.table import Table

logger = logging.getLogger(__name__)


class Queries(NamedTuple):
    """Each row's ``parts`` by role and ``other`` cells by column, and the ``order`` of day and month."""

    parts: list[dict[str, str]]
    other: list[dict[str, str]]
    order: str | None


def frame_of(table: Table, expected: Collection[str]) -> pd.DataFrame:
    """A small table with a header, as text cells in the file's order."""
    if isinstance(table, DelimitedTable):
        table.require_closed_quotes()
    body = find_body(table, expected, header=True, least_names=1)
    if body.names is None:
        raise InputError(f"{table.name} is empty. It needs a header and some rows.")
    names = [name.strip() for name in body.names]
    while names and not names[-1]:
        names.pop()
    lower = [name.lower() for name in names]
    if repeated := [name for name in lower if name and lower.count(name) > 1]:
        raise InputError(f"{table.name} has two columns called {repeated[0]!r}. Remove one.")
    width = len(names)
    records = []
    for number, cells in table.rows() if body.sample else ():
        cells = [cell.strip() for cell in cells] + [""] * width
        is_comment = cells[0].startswith("# ") and not any(cells[1:])
        if number >= body.start and any(cells) and cells[:width] != names and not is_comment:
            last = ",".join(cells[width - 1 :]).rstrip(",") if any(cells[width:]) else cells[width - 1]
            records.append([*cells[: width - 1], last])
    return pd.DataFrame(records, columns=names, dtype=object).drop(columns="", errors="ignore")


def _frames(source: Source, expected: Collection[str], options: Mapping[str, Any]) -> list[pd.DataFrame]:
    frames = []
    for table in FileOptions(
        multiline=bool(options.get("multiline")), earlier_encoding=options.get("encoding")
    ).tables(source):
        with reading(table.name):
            frames.append(frame_of(table, expected))
    return frames


def read_names(source: Source, data: TemporalDataset) -> list[str]:
    """The entities in a file that has one on each row, in its first column. It may have a header."""
    names = []
    for table in FileOptions(earlier_encoding=data.reader.get("encoding")).tables(source):
        with reading(table.name):
            rows = [[normalised(cell) for cell in cells] for _, cells in table.rows()]
        # A name with a bare comma is split, unless it is known whole.
        listed = [
            next((name for name in (", ".join(cells), ",".join(cells)) if name in data.entities), cells[0])
            for cells in rows
            if any(cells)
        ]
        has_header = bool(listed) and table.header is None and not data.entities.knows(listed[0])
        if has_header:
            logger.warning(
                f"The first row of {table.name}, {listed[0]!r}, is no entity, and is taken for a header."
            )
        names += listed[has_header:]
    return names


def _own_names(data: TemporalDataset) -> dict[str, list[str]]:
    """For each role, the columns that the training table had for it: of ids, and then of labels."""
    columns = data.reader | columns_of(data)
    chosen = {role: [columns.get(role), columns.get(f"{role}_label")] for role in OBVIOUS_NAMES}
    return {
        role: [plain(name) for name in names if isinstance(name, str) and not name.startswith("=")]
        for role, names in chosen.items()
    }


def _roles_of(header: list[str], own: dict[str, list[str]]) -> dict[str, str]:
    """The column of each role: the run's own name for it comes first, and then the usual ones."""
    roles: dict[str, str] = {}
    for names_of in (own, OBVIOUS_NAMES):
        for role in OBVIOUS_NAMES:
            for group in names_of[role]:
                found = [
                    name for name in header if plain(name) in group.split() and name not in roles.values()
                ]
                if len(found) > 1 and role not in roles:
                    raise InputError(
                        f"The {role} of the queries could be {found[0]!r} or {found[1]!r}. Rename one."
                    )
                if found:
                    roles.setdefault(role, found[0])
    return roles


def read_queries(source: Source, data: TemporalDataset, given: Collection[str]) -> Queries:
    """The rows of a table of queries about ``data``. The roles that are ``given`` need no column."""
    own = _own_names(data)
    expected = {
        name
        for names_of in (own, OBVIOUS_NAMES)
        for groups in names_of.values()
        for name in " ".join(groups).split()
    }
    preset = preset_named(data.reader.get("format", "plain"))
    relation = str(data.reader.get("relation"))
    parts = []
    other = []
    for frame in _frames(source, expected, data.reader):
        header = list(frame.columns)
        roles = _roles_of(header, own)
        constant = {"relation": relation[1:]} if relation.startswith("=") and "relation" not in given else {}
        if len({*roles, *given, *constant}.intersection(NAME_ROLES)) < 2:
            raise InputError(
                "The queries need a header with at least two of subject, relation and object, by those names "
                f"or the training table's, and optionally time and end. Found: {', '.join(header)}."
            )
        rest = frame.drop(columns=list(roles.values()))
        for name in rest if "time" not in {*roles, *given} and data.calendar.dated else ():
            if len(rest) and all(
                looks_like_time(cell) and not re.fullmatch(r"[+-]?\d*\.?\d*", cell) for cell in rest[name]
            ):
                logger.warning(
                    f"The queries' column {name!r} is not read. If it is their time, call it time."
                )
        for row in frame.to_dict("records"):
            parts.append(
                constant | {role: preset.rewrite(normalised(row[name])) for role, name in roles.items()}
            )
            other.append({name: row[name] for name in rest})
    times = [row[role] for row in parts for role in ("time", "end") if row.get(role)]
    return Queries(parts, other, order_of(times, data))
