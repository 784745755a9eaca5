"""The state of unfinished training, from which ``--resume`` continues."""

import time
from collections.abc import Mapping
from typing import Any

import torch

from tgkg.data.dataset import TemporalDataset
from tgkg.models.registry import blueprint
from tgkg.store.folder import UNFINISHED, RunFolder
from tgkg.store.knowledge import EXTRA_PARTS
from tgkg.store.parts import pack_data, pack_tensors, unpack_tensors
from tgkg.training import processes
from tgkg.training.trainer import Trainer

STATE = "state.safetensors"
_BYTES_PER_SECOND = 2e8
_MOST_TIME_SAVING = 0.1


class Checkpoints:
    """Saves a trainer after each epoch, or less often if saving would take over a tenth of the time.

    Args:
        folder: The run's folder, or ``None`` to save nothing.
        job: All that decides the result: model, settings, seed and data.
        resume: Whether to continue from the folder's checkpoint, if it has one.
        retraining: Whether the job renews the folder's run, so that a later such job may take its place.

    Attributes:
        before_refit: The record of the finished first training, while a refit is under way.
        extras: The parts that the run keeps of that training.
    """

    def __init__(
        self, folder: RunFolder | None, job: dict[str, Any], resume: bool, retraining: bool = False
    ) -> None:
        self.folder = folder
        self.job = job
        self.retraining = retraining
        self._saved_at = time.monotonic()
        self._found = processes.from_first(self._read) if resume else None
        self.before_refit: Mapping[str, Any] | None = self._found[0]["before_refit"] if self._found else None
        parts = self._found[1] if self._found else {}
        self.extras = {part: parts[part] for part in EXTRA_PARTS if part in parts}
        self._data_files: dict[str, str] = {}

    def _read(self) -> tuple[dict[str, Any], dict[str, bytes]] | None:
        if self.folder is None or not self.folder.has(UNFINISHED):
            return None
        return self.folder.read(UNFINISHED)

    def restore(self, trainer: Trainer) -> None:
        """Puts the first trainer that asks into the saved state, if there is one."""
        if self._found is not None:
            record, parts = self._found
            trainer.restore(record["log"], unpack_tensors(parts[STATE]))
            self._found = None

    def save(self, trainer: Trainer, data: TemporalDataset) -> None:
        """Saves the trainer's state, if that is due. With the data, it can be loaded meanwhile."""
        if self.folder is None or processes.number() > 0:
            return
        state = trainer.state()
        seconds = (
            sum(tensor.nbytes for tensor in state.values() if tensor.layout == torch.strided)
            / _BYTES_PER_SECOND
        )
        if seconds <= _MOST_TIME_SAVING * max(time.monotonic() - self._saved_at, 1):
            record = {
                "job": self.job,
                "model": blueprint(trainer.model),
                "log": trainer.log,
                "before_refit": self.before_refit,
                "retraining": self.retraining,
                "files": self._data_files,
            }
            parts = {STATE: pack_tensors(state)} | self.extras
            parts |= {} if self._data_files else pack_data(data, "data")
            files = self.folder.write(UNFINISHED, record, parts)["files"]
            self._data_files = {part: name for part, name in files.items() if part.startswith("data.")}
            self._saved_at = time.monotonic()
