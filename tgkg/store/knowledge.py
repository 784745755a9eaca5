"""The facts of a run: those that it trained on, those that it knows now, and the changes between."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tgkg.data.changes import ChangeLog
from tgkg.data.dataset import TemporalDataset
from tgkg.store.parts import pack_data, pack_log, unpack_data, unpack_log
from tgkg.store.upgrade import log_of_format_1

TRAINED_PARTS = ("weights.safetensors", "data.json", "data.safetensors")
"""The parts that tell one run from another."""
CHANCES = "chances.safetensors"
CHECKED = "checked.safetensors"  # the weights from before a refit, to which validation and test are new
RANKS = "ranks.safetensors"  # of each valid and test query
INHERITED = ("inherited.json", "inherited.safetensors")  # other facts that a warm start had trained on
EXTRA_PARTS = (CHANCES, CHECKED, RANKS, *INHERITED)


class Knowledge(NamedTuple):
    """What updates change. Where they have changed nothing, ``known`` is the very data of training."""

    known: TemporalDataset
    log: ChangeLog

    def parts(self, data: TemporalDataset) -> dict[str, bytes]:
        """The parts that a folder holds beside the training ``data``."""
        return ({} if self.known is data else pack_data(self.known, "known")) | pack_log(self.log)

    @classmethod
    def read(
        cls, record: Mapping[str, Any], parts: Mapping[str, bytes], data: TemporalDataset
    ) -> "Knowledge":
        """The inverse of :meth:`parts`, for a folder of any format."""
        if "known.json" not in parts:
            return cls(data, unpack_log(parts))
        known = unpack_data(parts, "known")
        return cls(
            known, log_of_format_1(data, known) if record["format_version"] == 1 else unpack_log(parts)
        )
