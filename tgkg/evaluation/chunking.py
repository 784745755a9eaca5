"""How many queries are scored at once."""

from collections.abc import Iterator

import numpy as np
import torch

from tgkg.devices import profile

# Each chunk reads every entity's vector, so few queries would make the time grow as entities squared.
# To keep this many, a chunk may hold some times the usual number of scores.
_FEWEST_QUERIES = 128
_MOST_OVERDRAFT = 8
_MOST_QUERIES = 4096


def chunks(time: np.ndarray, num_entities: int, task: str, device: torch.device) -> Iterator[slice]:
    """Cuts queries, sorted by ``time``, so that their scores fit in memory and a forecast's share a time."""
    cells = profile(device).held_cells
    fewest = min(_FEWEST_QUERIES, _MOST_OVERDRAFT * cells // num_entities)
    size = min(max(cells // num_entities, fewest, 1), _MOST_QUERIES)
    starts = np.unique(time, return_index=True)[1].tolist() if task == "forecast" else [0]
    for first, stop in zip(starts, [*starts[1:], len(time)], strict=False):
        for start in range(first, stop, size):
            yield slice(start, min(start + size, stop))
