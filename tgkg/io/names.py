"""Turns columns of names into ids."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from tgkg.data.vocabulary import Vocabulary
from tgkg.io.table import Column


def in_sorted_order(column: Column) -> Column:
    """The same cells with distinct, sorted values, so that row order leaves no trace in the codes."""
    distinct = pc.unique(column.values).sort()
    return Column(pc.index_in(column.values, distinct).to_numpy().astype(np.int64)[column.codes], distinct)


def labelled(keys: Sequence[str], labels: Sequence[str]) -> Vocabulary:
    """Names each key by its label, or by itself if it has none. A shared label gets the key added."""
    names = [label or key for key, label in zip(keys, labels, strict=True)]
    uses = Counter(names)
    names = [
        name if uses[name] == 1 or name == key else f"{name} ({key})"
        for key, name in zip(keys, names, strict=True)
    ]
    return Vocabulary(names, keys)


def numbered(keys: Column, labels: Column | None = None) -> tuple[Vocabulary, np.ndarray]:
    """The vocabulary of ``keys``, and each cell's id. Of a key's labels, the first in sorted order wins."""
    keys = in_sorted_order(keys)
    if labels is None:
        return Vocabulary(keys.values.to_pylist()), keys.codes
    labels = in_sorted_order(labels)
    choices = [*labels.values.to_pylist(), ""]
    filled = ~labels.rows_with([""])
    best = np.full(len(keys.values), len(choices) - 1)
    np.minimum.at(best, keys.codes[filled], labels.codes[filled])
    return labelled(keys.values.to_pylist(), [choices[choice] for choice in best]), keys.codes
