"""How close the two ends of each edge are. A node counts as its own neighbour."""

from typing import Literal, get_args

import numpy as np

from tgkg.errors import require_choice

Measure = Literal["jaccard", "adamic-adar", "preferential-attachment"]

_LOOKUPS = 4_000_000  # neighbours listed at once


def edge_proximity(source: np.ndarray, target: np.ndarray, measure: str) -> np.ndarray:
    """The ``measure`` of each edge of an undirected graph, in float64.

    Args:
        source: One end of each edge. Edges may repeat, in either direction.
        target: The other end.
        measure: ``jaccard``, ``adamic-adar`` or ``preferential-attachment``. Adamic-Adar uses logarithms to
            base 10, and is 0 where both ends have the same neighbours.
    """
    from scipy import sparse

    require_choice("measure", measure, get_args(Measure))
    nodes = np.arange(max(source.max(initial=0), target.max(initial=0)) + 1)
    entries = np.concatenate([source, target, nodes]), np.concatenate([target, source, nodes])
    neighbours = sparse.csr_array((np.ones(len(entries[0]), dtype=bool), entries))
    degree = np.diff(neighbours.indptr).astype(np.float64)
    if measure == "preferential-attachment":
        return degree[source] * degree[target]

    # Listing the smaller neighbourhood of each edge keeps a hub from costing the square of its degree.
    swap = degree[source] > degree[target]
    small, large = np.where(swap, target, source), np.where(swap, source, target)
    rarity = 1 / np.log10(np.maximum(degree, 2))  # a node of degree 1 is shared only by its own loop
    shared, weighted = np.zeros((2, len(source)))
    chunk = degree[small].cumsum() // _LOOKUPS
    for edges in np.split(np.arange(len(source)), np.flatnonzero(np.diff(chunk)) + 1) if len(source) else ():
        common = neighbours[small[edges]]
        common.data = neighbours[np.repeat(large[edges], np.diff(common.indptr)), common.indices]
        shared[edges] = common.sum(axis=1)
        weighted[edges] = common @ rarity
    union = degree[source] + degree[target] - shared
    return shared / union if measure == "jaccard" else np.where(shared == union, 0.0, weighted)
