"""A table's own column of train, valid and test."""

import logging
import re
from dataclasses import replace

import numpy as np

from tgkg.data import splits
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import TRAIN, VALID
from tgkg.errors import InputError
from tgkg.io.header import plain
from tgkg.io.layout import Layout
from tgkg.io.rows import Rows

logger = logging.getLogger(__name__)

_HEADERS = ("split", "set", "subset", "partition", "fold", "datasplit")


def _part(cell: str) -> int:
    """0, 1 or 2 for a split's name, and -1 for anything else."""
    spellings = splits.SPELLINGS.values()
    return next(
        (part for part, pattern in enumerate(spellings) if re.fullmatch(pattern, cell.strip(), re.I)), -1
    )


def with_split_column(layout: Layout) -> Layout:
    """The layout with the role ``split``, if an unused column has such a header and such cells."""
    for position, name in enumerate(layout.body.names or ()):
        if plain(name) in _HEADERS and position not in layout.places.values():
            if any(_part(cell) >= 0 for cell in layout.body.cells(position)):
                return replace(layout, places=layout.places | {"split": position})
            if plain(name) == _HEADERS[0]:
                logger.warning(
                    f"The column {name!r} is not used. To split by it, fill it with train, valid and test."
                )
    return layout


def _note_unused(cause: str) -> None:
    logger.warning(f"The table's column of splits is not used, as {cause}. The facts are split anew.")


def given_split(rows: Rows) -> np.ndarray | None:
    """The split of each row, if all have one."""
    if not rows.has("split"):
        return None
    column = rows.column("split")
    cells = column.values.to_pylist()
    split = np.array(list(map(_part, cells)), np.int8)[column.codes]
    if (split < 0).any():
        _note_unused(f"{cells[column.codes[split.argmin()]]!r} is none of train, valid and test")
        return None
    return split


def with_usable_split(data: TemporalDataset) -> TemporalDataset:
    """``data`` with its given splits, if they can test its task."""
    split = data.facts.split
    if split is None:
        return data
    unsplit = replace(data, facts=replace(data.facts, split=None))
    timeline = data.timeline
    assert timeline.split is not None
    if data.task == "forecast" and not splits.follow_in_time(timeline.time, timeline.split):
        _note_unused("its parts overlap in time, which only --task complete allows")
        return unsplit
    try:
        if (split == TRAIN).any() and split.any() and not (split == VALID).any():
            data = replace(data, facts=replace(data.facts, split=splits.with_valid(data.stepped, data.task)))
        data.split  # noqa: B018
    except InputError:
        _note_unused("it does not give train, valid and test some facts each")
        return unsplit
    return data
