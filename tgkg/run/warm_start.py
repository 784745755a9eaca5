"""Training that starts from another run's weights."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from tgkg import devices
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import TRAIN
from tgkg.data.history import History
from tgkg.errors import InputError, counted, some_of
from tgkg.models.base import Model
from tgkg.models.registry import blueprint, rebuild
from tgkg.models.weights import checksum, weights_of
from tgkg.run import other_data
from tgkg.run.run import Run
from tgkg.training.assessment import Assessor

logger = logging.getLogger(__name__)

Names = Sequence[Hashable]
_STATISTICS = ("running_mean", "running_var")  # the only buffers that are learned; build makes the others


def _axes(data: TemporalDataset) -> list[tuple[str, Names]]:
    """The size that each usual axis of a weight grows with, and what its positions stand for."""
    forward = data.relations.keys
    both: list[Hashable] = [*forward, *((name, "inverse") for name in forward)]
    relations = [("num_relations", names) for names in (forward, both, [*both, ("self-loop",)])]
    return [("num_entities", data.entities.keys), *relations]


def _shared(old: Names, new: Names) -> tuple[list[int], list[int]]:
    """The positions, in each, of the names that both have."""
    position = {name: number for number, name in enumerate(old)}
    kept = [number for number, name in enumerate(new) if name in position]
    return [position[new[number]] for number in kept], kept


class WarmStart:
    """Copies what a run has learned into a new model for ``data``.

    Attributes:
        data: The data to train on. For completion, the facts that the run learned are all in train.
        parts: What the new run must store, to know what its weights have seen.
        caveats: What the label of the new run's figures must add.
    """

    def __init__(self, run: Run, data: TemporalDataset) -> None:
        self.run = run
        self.weights = weights_of(run.model)
        self.identity = checksum(*self.weights.values())
        seen = other_data.seen_by(run)
        self.data = self._held_out(data, seen)
        self.parts = other_data.inheritance(seen, self.data)
        later = other_data.covers_held_out_times(seen, data)
        self.caveats = ["started from weights that trained on its held-out times (optimistic)"] * later
        self._axes = list(zip(_axes(run.data), _axes(data), strict=True))
        self._grown: dict[str, dict[str, Tensor]] = {}

    def _held_out(self, data: TemporalDataset, learned: TemporalDataset) -> TemporalDataset:
        seen = other_data.is_among(data, learned) & (data.split != TRAIN)
        if not seen.any():
            return data
        count = counted(int(seen.sum()), "valid or test fact")
        split = np.where(seen, TRAIN, data.split).astype(np.int8)
        if data.task == "forecast" or len(np.unique(split)) < 3:
            raise InputError(
                f"The run to start from has trained on {count} of this data, so they could test nothing. "
                "Add later facts, or start from a run of this task that has trained on fewer, as "
                "without --refit."
            )
        logger.warning(f"The run to start from has trained on {count} of this data. They move to train.")
        return replace(data, facts=replace(data.facts, split=split))

    def _grows_with(self, size: str, name: str, dim: int) -> bool:
        """Whether a dimension of a weight follows a size. Equal lengths alone may be chance."""
        model = self.run.model
        if size not in self._grown:
            plan = blueprint(model) | {"sizes": model.sizes | {size: model.sizes[size] + 2}}
            with devices.seeded(0, torch.device("cpu")):
                self._grown[size] = weights_of(rebuild(plan, type(model)))
        grown = self._grown[size].get(name)
        return grown is None or grown.size(dim) != self.weights[name].size(dim)

    def _axis(self, name: str, dim: int, length: int) -> tuple[Names, Names] | None:
        """The old and the new names along one dimension of a weight, if they can be told."""
        old_length = self.weights[name].size(dim)
        fitting = [
            (size, old, new)
            for (size, old), (_, new) in self._axes
            if (len(old), len(new)) == (old_length, length)
        ]
        if any(old != new for _, old, new in fitting) and (len(fitting) > 1 or old_length == length):
            fitting = [axis for axis in fitting if self._grows_with(axis[0], name, dim)]
        if fitting:
            return fitting[0][1:]
        return (range(length),) * 2 if old_length == length else None

    def _copy(self, name: str, target: Tensor, rows: tuple[Names, Names] | None) -> bool:
        """Copies the entries whose names are in both runs, and says whether the weight could be matched."""
        if name not in self.weights or (source := self.weights[name]).dim() != target.dim():
            return False
        axes = [
            rows if rows and not dim else self._axis(name, dim, length)
            for dim, length in enumerate(target.shape)
        ]
        if None in axes:
            return False
        if all(old == new for old, new in filter(None, axes)):
            target.copy_(source)
            return True
        shared = [_shared(*axis) for axis in filter(None, axes)]
        taken, placed = (
            np.ix_(*(np.array(part, np.int64) for part in side)) for side in zip(*shared, strict=True)
        )
        merged = target.cpu()
        merged[tuple(map(torch.from_numpy, placed))] = source.cpu()[tuple(map(torch.from_numpy, taken))].to(
            merged.dtype
        )
        target.copy_(merged)
        return True

    @torch.no_grad()
    def fill(self, model: Model, history: History) -> None:
        """Starts a new model from the run's weights. The rows of new names stay as they are."""
        run = self.run
        old_rows = run.model.row_names(Assessor(run.data, run.device).history(*run.built_on))
        rows = {
            name: (old_rows[name], new) for name, new in model.row_names(history).items() if name in old_rows
        }
        parameters = dict(model.named_parameters())
        learned = {
            name: value
            for name, value in weights_of(model).items()
            if name in parameters or name.endswith(_STATISTICS)
        }
        fresh = [name for name, target in learned.items() if not self._copy(name, target, rows.get(name))]
        if len(fresh) == len(learned):
            raise InputError(
                f"No weight of the {run.name} to start from fits this model. Keep its model and widths."
            )
        if fresh:
            logger.warning(
                f"These weights have no match in the run to start from, and start anew: {some_of(fresh)}."
            )
