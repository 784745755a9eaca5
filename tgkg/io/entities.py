"""A table of entities, with their kinds, attributes and other names."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow.compute as pc

from tgkg.data.dataset import TemporalDataset
from tgkg.data.directory import Directory
from tgkg.errors import InputError, counted
from tgkg.io.files import FileOptions, Source, reading
from tgkg.io.header import plain
from tgkg.io.numbers import with_plain_numbers
from tgkg.io.queries import frame_of
from tgkg.io.rows import Rows, normalised
from tgkg.io.table import Table, texts

logger = logging.getLogger(__name__)

_NAME = ("id", "entityid", "entity", "name", "entityname")
_KIND = ("kind", "type", "entitytype", "class")
_ALIASES = ("alias", "aliases", "othernames", "othername", "aka", "synonyms")


def _column(header: Sequence[str], usual: Sequence[str]) -> str | None:
    return next((name for wanted in usual for name in header if plain(name) == wanted), None)


def _aliases(names: list[str], cells: list[str], place: str) -> dict[str, str]:
    aliases: dict[str, str] = {}
    own = set(names)
    for name, cell in zip(names, cells, strict=True):
        for alias in filter(None, map(normalised, re.split("[;|]", cell))):
            if alias != name and (alias in own or aliases.setdefault(alias, name) != name):
                raise InputError(
                    f"In {place}, {alias!r} names both {aliases.get(alias, alias)!r} and {name!r}."
                )
    return aliases


def _directory_of(table: Table) -> Directory:
    """The name or id is in an obvious column, or else in the first."""
    with reading(table.name):
        frame = frame_of(table, {*_NAME, *_KIND, *_ALIASES}).map(normalised).drop_duplicates()
    header = list(frame.columns)
    name = _column(header, _NAME) or header[0]
    kind, other = (
        _column([column for column in header if column != name], usual) for usual in (_KIND, _ALIASES)
    )
    frame = frame[frame[name] != ""]
    if (twice := frame[name].duplicated()).any():
        raise InputError(f"{table.name} has two different rows for {frame[name][twice].iloc[0]!r}. Keep one.")
    names = frame[name].tolist()
    attributes = [column for column in header if column not in (name, other)]
    columns = {
        "kind" if column == kind else plain(column): with_plain_numbers(frame[column].tolist(), table.name)
        for column in attributes
    }
    aliases = {} if other is None else _aliases(names, frame[other].tolist(), table.name)
    return Directory(names, columns, aliases)


def with_entities(
    directory: Directory | None, source: "Source | Directory | None", opened: list[Path]
) -> Directory | None:
    """An earlier directory with the rows of ``source``, whose files are noted in ``opened``."""
    if isinstance(source, Directory):
        return source if directory is None else directory.updated(source)
    for table in () if source is None else FileOptions(opened=opened).tables(source):
        directory = _directory_of(table) if directory is None else directory.updated(_directory_of(table))
    return directory


def replace_aliases(rows: Rows, directory: Directory) -> None:
    """Calls each subject and object by its name in the directory."""
    aliases = texts(list(directory.aliases))
    for part in rows.parts:
        for role in ("subject", "object"):
            part[role] = part[role].rewritten(
                directory.aliases.__getitem__, pc.is_in(part[role].values, aliases)
            )


def note_unlisted(data: TemporalDataset) -> None:
    """Says how many of the facts' entities the directory lacks. One that has none of them is refused."""
    assert data.directory is not None
    rows = data.directory.rows_of(data.entities)
    unlisted = [name for name, row in zip(data.entities.names, rows, strict=True) if row is None]
    if len(unlisted) == data.num_entities:
        raise InputError(
            f"--entities lists none of the facts' entities, such as {unlisted[0]!r}. "
            "Give it a header, and call the column of their names or ids `name` or `id`."
        )
    if unlisted:
        logger.warning(
            f"--entities lacks {counted(len(unlisted), 'entity')} of the facts, such as {unlisted[0]!r}."
        )
