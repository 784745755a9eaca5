"""Windows of history, for your own training loop."""

import bisect
import copy
from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric.data import Data

from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS
from tgkg.errors import InputError, require_choice


class WindowLoader(DataLoader[Any]):
    """Yields ``(window, target)`` for each snapshot of a split.

    The window is a list of the snapshots just before the target, oldest first. It reaches back into earlier
    splits, so only the first ones of train are short, and the very first is empty.

    Args:
        data: A data set for forecasting.
        split: The split of the targets.
        window: The most snapshots in a window.
        shuffle: Whether each pass takes the targets in a new order.
        transform: Applied to a copy of each snapshot, whenever it is yielded.
        pre_transform: Applied to each snapshot once, which is faster if it draws no random numbers.
        **kwargs: Other arguments of :class:`torch.utils.data.DataLoader`, such as ``num_workers``.
    """

    def __init__(
        self,
        data: TemporalDataset,
        split: str = "train",
        window: int = 3,
        shuffle: bool = False,
        transform: Callable[[Data], Data] | None = None,
        pre_transform: Callable[[Data], Data] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(data, TemporalDataset):
            raise InputError("WindowLoader takes a data set. For a PyG graph, call tgkg.io.from_pyg first.")
        require_choice("split", split, SPLITS)
        if data.task != "forecast":
            raise InputError("Windows are for forecasting, and this data is split for completion.")
        if window < 0:
            raise InputError(f"A window holds 0 snapshots or more, not {window}.")
        if kwargs.pop("batch_size", 1) not in (1, None):
            raise InputError("A batch is one whole snapshot, so WindowLoader takes no batch_size.")
        kwargs.pop("dataset", None)  # as frameworks pass them when they build a loader again
        kwargs.pop("collate_fn", None)
        self.data = data
        self.split = split
        self.window = window
        self.transform = transform
        self.pre_transform = pre_transform
        snapshots = list(data.graph(*SPLITS[: SPLITS.index(split) + 1]).snapshots())
        self._times = [int(snapshot.time[0]) for snapshot in snapshots]
        self._snapshots = snapshots if pre_transform is None else list(map(pre_transform, snapshots))
        first = bisect.bisect_left(self._times, data.part(split).time.min())
        targets: Any = range(first, len(snapshots))
        super().__init__(targets, batch_size=None, shuffle=shuffle, collate_fn=self._pair, **kwargs)

    def _snapshot(self, position: int) -> Data:
        snapshot = copy.copy(self._snapshots[position])
        return snapshot if self.transform is None else self.transform(snapshot)

    def _window(self, stop: int) -> list[Data]:
        return [self._snapshot(position) for position in range(max(stop - self.window, 0), stop)]

    def _pair(self, position: Any) -> tuple[list[Data], Data]:
        return self._window(position), self._snapshot(position)

    def before(self, time: int | Tensor) -> list[Data]:
        """The window before a step, or before the times that an :class:`~tgkg.evaluation.Evaluator` gives."""
        return self._window(
            bisect.bisect_left(self._times, int(time.min()) if isinstance(time, Tensor) else time)
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.split!r}, window={self.window})"
