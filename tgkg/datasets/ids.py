"""The ids of a folder's entities and relations: ``entity2id.txt``, ``relation2id.txt`` and ``stat.txt``."""

from pathlib import Path

import numpy as np

from tgkg import limits
from tgkg.data.vocabulary import Vocabulary
from tgkg.errors import InputError
from tgkg.io.files import reading
from tgkg.io.names import labelled
from tgkg.io.reader import named_columns
from tgkg.io.rows import Rows
from tgkg.io.text import encoding_of


def _is_id(cell: str) -> bool:
    return cell.isascii() and cell.isdigit() and len(cell) < 10 and (cell == "0" or cell[0] != "0")


def _lines(path: Path) -> list[str]:
    if not path.is_file():
        return []
    with reading(str(path)):
        content = path.read_bytes()
    text = content.decode(encoding_of(str(path), content, None)).lstrip("\ufeff")
    return [line.rstrip("\r") for line in text.split("\n")]


def _listed_names(path: Path) -> dict[int, str]:
    """The name of each id. A line is a name and an id, either way round; the first may be a count."""
    lines = [(number, line) for number, line in enumerate(_lines(path), 1) if line.strip()]
    rows = [(number, line.split("\t") if "\t" in line else line.rsplit(None, 1)) for number, line in lines]
    rows = rows[1:] if rows and len(rows[0][1]) == 1 else rows
    ids_come_first = all(_is_id(cells[0]) for _, cells in rows)
    ids_come_last = all(_is_id(cells[-1].strip()) for _, cells in rows)
    names: dict[int, str] = {}
    for number, cells in rows:
        name, id_ = [*cells, ""][:2]
        if ids_come_first and not ids_come_last:
            name, id_ = id_, name
        if not _is_id(id_.strip()) or int(id_) in names:
            raise InputError(
                f"{path}, line {number}: expected a name, a tab and an id that no other line has."
            )
        names[int(id_)] = name.strip(" ")
    return names


def _stated_count(folder: Path, kind: str) -> int:
    counts = " ".join(_lines(folder / "stat.txt")).split()[:2]
    return int(counts[kind == "relation"]) if len(counts) == 2 and all(map(_is_id, counts)) else 0


def folder_ids(folder: Path, rows: Rows, *roles: str) -> tuple[Vocabulary, list[np.ndarray]]:
    """The vocabulary that ``roles`` share, and the ids in each, numbered as the folder numbers them."""
    kind = "relation" if "relation" in roles else "entity"
    found, columns = named_columns(rows, *roles)
    path = folder / f"{kind}2id.txt"
    listed = _listed_names(path)
    stated = _stated_count(folder, kind)
    id_of = {name: id_ for id_, name in listed.items()}
    coded = all(map(_is_id, found.keys))  # whether the facts hold ids, and not names
    if coded and listed and not all(int(key) in listed for key in found.keys):
        coded = not all(key in id_of for key in found.keys)  # names may be numbers too
    if coded:
        ids = [int(key) for key in found.keys]
        if listed and (absent := set(ids) - set(listed)):
            raise InputError(f"The facts use the {kind} id {min(absent)}, which {path} lacks. Add it there.")
    elif all(key in id_of for key in found.keys):
        ids = [id_of[key] for key in found.keys]
    else:
        return found, columns
    count = max(*ids, *listed, stated - 1) + 1
    if not listed and (found.names != found.keys or count > max(stated, 2 * len(ids) + 100)):
        return found, columns  # codes, not a numbering
    limit = limits.MAX_ENTITIES if kind == "entity" else limits.MAX_RELATIONS
    limits.require_within(count, limit, f"{kind} ids in {folder}", "Number them from 0.")
    vocabulary = labelled([str(id_) for id_ in range(count)], [listed.get(id_, "") for id_ in range(count)])
    renumbered = [np.array(ids)[column] for column in columns]
    return vocabulary if coded else Vocabulary(vocabulary.names), renumbered
