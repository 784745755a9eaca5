"""Cuts where the graph of a relation changes."""

import numpy as np
from scipy import sparse

from tgkg import limits
from tgkg.data.facts import first_of_each, row_keys
from tgkg.transforms.splime.proximity import edge_proximity
from tgkg.transforms.splime.segments import ranges

MAX_SIGNATURES = 10_000  # the kernel is a dense square of them
_TIE = 1e-9
_LEAST_NORM = 1e-5
_LEAST_MEDIAN = 1e-12
_DISTANCE_RANGE = (0.01, 100)
_SHORTEST_TO_HALVE = 4


def signatures(
    subject: np.ndarray, object_: np.ndarray, begin: np.ndarray, end: np.ndarray, measure: str
) -> tuple[np.ndarray, sparse.csr_array]:
    """The bins that one relation's facts cover, and for each a unit row with the proximity of its edges."""
    ends = np.stack([np.minimum(subject, object_), np.maximum(subject, object_)])
    pair = np.unique(row_keys(list(ends)), return_inverse=True)[1]
    fact, bin_ = ranges(begin, end)
    distinct = first_of_each([bin_, pair[fact]])
    fact = fact[distinct]
    covered, row = np.unique(bin_[distinct], return_inverse=True)
    # One graph holds all bins, with a node for each entity in each.
    nodes = np.unique(row * (ends.max() + 1) + ends[:, fact], return_inverse=True)[1].reshape(2, -1)
    value = edge_proximity(nodes[0], nodes[1], measure)
    norm = np.sqrt(np.bincount(row, value**2))
    return covered, sparse.csr_array((value / np.where(norm > _LEAST_NORM, norm, 1)[row], (row, pair[fact])))


def rbf_kernel(signal: sparse.csr_array) -> np.ndarray:
    """``exp(-D)``, for the squared distances ``D`` between rows, over their median and clipped."""
    advice = "Use a larger --bin-size or a longer --step."
    limits.require_within(signal.shape[0], MAX_SIGNATURES, "bins in one relation for change points", advice)
    gram = (signal @ signal.T).toarray()  # [bins, bins]
    square = gram.diagonal()
    distance = square[:, None] + square - 2 * gram
    median = np.median(distance[np.tri(len(gram), k=-1, dtype=bool)])
    kernel = np.exp(-np.clip(distance / (median if median >= _LEAST_MEDIAN else 1), *_DISTANCE_RANGE))
    np.fill_diagonal(kernel, 1)
    return kernel


def _halves(start: int, length: int) -> list[int]:
    if length < _SHORTEST_TO_HALVE:
        return [start]
    return _halves(start, length // 2) + _halves(start + length // 2, length - length // 2)


def bottom_up(kernel: np.ndarray, epsilon: float) -> np.ndarray:
    """Where each run starts, once the cheapest neighbours have joined until the cost reaches ``epsilon``."""
    starts = np.array(_halves(0, len(kernel)))
    length = np.diff(starts, append=len(kernel))
    block = np.add.reduceat(np.add.reduceat(kernel, starts, axis=0), starts, axis=1)  # [runs, runs]
    runs = np.arange(len(starts))
    while len(runs) > 1:
        size = length[runs]
        inner = block[runs, runs]
        cost = size - inner / size
        if cost.sum() >= epsilon:
            break
        joint_size = size[:-1] + size[1:]
        joint = inner[:-1] + inner[1:] + 2 * block[runs[:-1], runs[1:]]
        rise = joint_size - joint / joint_size - cost[:-1] - cost[1:]
        chosen = int((rise <= rise.min() + _TIE).argmax())
        left, right = runs[chosen : chosen + 2]
        block[left] += block[right]
        block[:, left] += block[:, right]
        length[left] += length[right]
        runs = np.delete(runs, chosen + 1)
    return starts[runs]


def change_points(
    subject: np.ndarray, object_: np.ndarray, begin: np.ndarray, end: np.ndarray, measure: str, epsilon: float
) -> np.ndarray:
    """The first bin of each of one relation's segments, but for the first segment."""
    covered, signal = signatures(subject, object_, begin, end, measure)
    if len(covered) < _SHORTEST_TO_HALVE:
        return covered[:0]
    return covered[bottom_up(rbf_kernel(signal), epsilon)[1:]]
