"""Ranges of steps that hold about as many facts each."""

from dataclasses import dataclass

import numpy as np

from tgkg.errors import InputError

BIN_SIZE = 300
"""The paper's least number of facts in a bin."""


@dataclass(frozen=True, eq=False)
class Bins:
    """Consecutive ranges of steps, numbered from 0.

    Args:
        starts: The first step of each bin.
        last: The last step of the last bin.
    """

    starts: np.ndarray
    last: int

    @classmethod
    def fit(cls, start: np.ndarray, end: np.ndarray, size: int = BIN_SIZE) -> "Bins":
        """Closes a bin once ``size`` facts start or end in it, as long as ``size`` facts end no earlier."""
        if size < 1:
            raise InputError(f"--bin-size must be at least 1, not {size}.")
        if not len(start):
            raise InputError("There is no fact to fit on whose end is at or after its start. Check --end.")
        starts = [int(start.min())]
        last = int(end.max())
        if len(start) < size:
            return cls(np.array(starts), last)
        latest_close = np.partition(end, -size)[-size]
        bounds = np.concatenate([start, end])
        order = bounds.argsort()
        # An end counts only if its fact started before the bin, and so has not counted yet.
        bounds = bounds[order]
        counted_at = np.concatenate([np.full_like(start, starts[0] - 1), start])[order]
        while True:
            first = int(bounds.searchsorted(starts[-1]))
            stop = bounds.searchsorted(bounds[min(first + 2 * size, len(bounds)) - 1], side="right")
            touches = bounds[first:stop][counted_at[first:stop] < starts[-1]]
            if len(touches) < size or touches[size - 1] > latest_close or touches[size - 1] == last:
                return cls(np.array(starts), last)
            starts.append(int(touches[size - 1]) + 1)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def span(self) -> tuple[int, int]:
        """The first and last step of the fit set."""
        return int(self.starts[0]), self.last

    @property
    def ends(self) -> np.ndarray:
        """The last step of each bin."""
        return np.append(self.starts[1:] - 1, self.last)

    def of(self, steps: np.ndarray) -> np.ndarray:
        """The bin of each step. Steps outside the fitted range go to the first or last bin."""
        return self.starts[1:].searchsorted(steps, side="right")
