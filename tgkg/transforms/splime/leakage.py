"""Rows that are the same triple once time is gone."""

from typing import Literal

import numpy as np

from tgkg.data.facts import SPLITS, TRAIN, Facts, row_keys

Filter = Literal["none", "intra", "inter", "both"]


def leaks(rows: Facts) -> dict[str, np.ndarray]:
    """For each filter but ``none``, a mask of the rows that it removes.

    ``intra`` removes all but the first copy of a triple within each split. ``inter`` removes the valid and
    test rows whose triple is in train.
    """
    assert rows.split is not None
    distinct, triple = np.unique(row_keys(rows.triple), return_inverse=True)
    position = np.arange(len(rows))
    slot = triple * len(SPLITS) + rows.split
    first = np.full(len(distinct) * len(SPLITS), len(rows))
    np.minimum.at(first, slot, position)
    intra = first[slot] != position
    inter = (rows.split != TRAIN) & (first[triple * len(SPLITS) + TRAIN] < len(rows))
    return {"intra": intra, "inter": inter, "both": intra | inter}


def per_split(split: np.ndarray) -> dict[str, int]:
    """The number of entries of each split."""
    return dict(zip(SPLITS, np.bincount(split, minlength=len(SPLITS)).tolist(), strict=True))
