"""How many queries are scored at once."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from tgkg.devices import profile

# Each chunk reads every entity's vector, so few queries would make the time grow as entities squared.
# To keep this many, a chunk may hold some times the usual number of scores.
_FEWEST_QUERIES = 128
_MOST_OVERDRAFT = 2
_MOST_QUERIES = 4096
_JOINED_QUERIES = 512


def of_many_times[Function: Callable[..., Any]](score: Function) -> Function:
    """Marks a score function whose queries need not share a time. One that overrides it is not marked."""
    vars(score)["of_many_times"] = True
    return score


def takes_many_times(score: object) -> bool:
    """Whether it is marked by :func:`of_many_times`."""
    return getattr(score, "of_many_times", False)


def chunks(
    time: np.ndarray, num_entities: int, task: str, device: torch.device, is_mixed: bool = False
) -> Iterator[slice]:
    """Cuts queries, sorted by ``time``, so that their scores fit in memory.

    A forecast's chunk has one time. If it ``is_mixed``, small snapshots are joined.
    """
    cells = profile(device).held_cells
    fewest = min(_FEWEST_QUERIES, _MOST_OVERDRAFT * cells // num_entities)
    size = min(max(cells // num_entities, fewest, 1), _MOST_QUERIES)
    starts = np.unique(time, return_index=True)[1].tolist() if task == "forecast" else [0]
    if is_mixed:
        starts = np.array(starts)[
            np.unique(np.array(starts) // _JOINED_QUERIES, return_index=True)[1]
        ].tolist()
    for first, stop in zip(starts, [*starts[1:], len(time)], strict=False):
        for start in range(first, stop, size):
            yield slice(start, min(start + size, stop))
