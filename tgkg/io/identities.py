"""Two things with one id, as customer 7 and product 7."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from tgkg.data.vocabulary import kind_key, loosely
from tgkg.errors import InputError, counted
from tgkg.io.header import plain
from tgkg.io.layout import OBVIOUS_NAMES
from tgkg.io.names import in_sorted_order
from tgkg.io.rows import Rows

logger = logging.getLogger(__name__)

_SIDES = ("subject", "object")
_CHOICE = "If the two columns number different things, give --separate-ids; if not, --no-separate-ids."


def separate_ids(rows: Rows) -> None:
    """Marks each subject and object with its role, so that customer 7 is not product 7."""
    for part in rows.parts:
        for role in _SIDES:
            values = pc.binary_replace_slice(part[role].values, 0, 0, kind_key(role, ""))
            part[role] = replace(part[role], values=values)


def _labels_by_id(rows: Rows, role: str) -> dict[str, set[str]]:
    ids, labels = (in_sorted_order(rows.column(name)) for name in (role, f"{role}_label"))
    pairs = np.unique(ids.codes * len(labels.values) + labels.codes)
    found: dict[str, set[str]] = {}
    keys = ids.values.take(pairs // len(labels.values)).to_pylist()
    for key, label in zip(keys, labels.values.take(pairs % len(labels.values)).to_pylist(), strict=True):
        if label:
            found.setdefault(key, set()).add(label)
    return found


def _refuse_labels_of_two_kinds(rows: Rows) -> None:
    subjects, objects = (_labels_by_id(rows, role) for role in _SIDES)
    shared = sorted(subjects.keys() & objects.keys())
    differing = [key for key in shared if subjects[key].isdisjoint(objects[key])]
    differing = [
        key for key in differing if set(loosely([*subjects[key]])).isdisjoint(loosely([*objects[key]]))
    ]
    if differing and 2 * len(differing) >= len(shared):
        key = differing[0]
        raise InputError(
            f"The id {key!r} is {min(subjects[key])!r} as a subject and {min(objects[key])!r} as an "
            f"object. {_CHOICE}"
        )


def _note_shared_numbers(rows: Rows) -> None:
    layout = rows.layouts[0]
    places = [layout.places[role] for role in _SIDES]
    if layout.preset.name or not layout.body.names or any(isinstance(place, str) for place in places):
        return
    columns = [layout.body.names[int(place)] for place in places]
    usual = {word for role in _SIDES for group in OBVIOUS_NAMES[role] for word in group.split()}
    if all(plain(column).removesuffix("id") in usual or plain(column) in usual for column in columns):
        return
    subjects, objects = (pc.unique(rows.column(role).values) for role in _SIDES)
    numbers = subjects.filter(pc.utf8_is_digit(subjects))
    if shared := pc.sum(pc.is_in(numbers, objects)).as_py():
        logger.warning(
            f"The columns {columns[0]!r} and {columns[1]!r} share {counted(shared, 'number')}, "
            f"each read as one entity. {_CHOICE}"
        )


def check_shared_ids(rows: Rows) -> None:
    """Refuses ids whose labels show that they are of two kinds, and points out numbers that may be."""
    if all(rows.has(f"{role}_label") for role in _SIDES):
        _refuse_labels_of_two_kinds(rows)
    else:
        _note_shared_numbers(rows)
