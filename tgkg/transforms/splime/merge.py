"""Joining a relation's smallest neighbouring segments."""

import heapq

import numpy as np


def merge(relation: np.ndarray, size: np.ndarray, target: int) -> np.ndarray:
    """A mask of the ``target`` segments that are left once the others have joined the one before them.

    A join only raises the sums beside it. So one pass over a heap finds the joins of all rounds, and a join's
    round is the number of its relation's earlier joins at the same sum.

    Args:
        relation: The relation of each segment, in order of relation and time.
        size: The rows in each segment.
        target: The segments to keep: at least one for each relation.
    """
    count = len(size)
    needed = len(size) - target
    relations = [*relation.tolist(), -1]  # the extra entry ends both directions
    sizes = [*size.tolist(), 0]
    before, after = list(range(-1, count)), list(range(1, count + 2))
    pairs: list[tuple[int, int, int]] = []

    def offer(left: int, right: int) -> None:
        if relations[left] == relations[right]:
            heapq.heappush(pairs, (sizes[left] + sizes[right], left, right))

    for left in range(count - 1):
        offer(left, left + 1)
    joins: list[tuple[int, int, int]] = []  # sum, round, the segment that goes
    while needed and pairs and (len(joins) < needed or pairs[0][0] == joins[-1][0]):
        total, left, right = heapq.heappop(pairs)
        if not sizes[left] or not sizes[right] or sizes[left] + sizes[right] != total:
            continue
        again = joins and joins[-1][0] == total and relations[joins[-1][2]] == relations[right]
        joins.append((total, joins[-1][1] + 1 if again else 0, right))
        sizes[left], sizes[right] = total, 0
        after[left], before[after[right]] = after[right], left
        offer(before[left], left)
        offer(left, after[left])
    kept = np.ones(count, dtype=bool)
    kept[[segment for *_, segment in sorted(joins)[:needed]]] = False
    return kept
