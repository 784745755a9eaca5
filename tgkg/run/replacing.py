"""When a new run may take an old one's place."""

from collections.abc import Mapping

from tgkg.data.dataset import TemporalDataset
from tgkg.errors import InputError, counted
from tgkg.store.folder import FINISHED, UNFINISHED, DamagedRun, RunFolder
from tgkg.store.knowledge import Knowledge
from tgkg.store.parts import unpack_data

_LOSSES = {
    "facts": "added fact",
    "removed": "removal",
    "closed": "closed interval",
    "corrected": "corrected end",
}


def require_free(folder: RunFolder) -> None:
    """Refuses a folder that already holds a run."""
    if folder.has(UNFINISHED):
        raise InputError(
            f"{folder.path} holds an unfinished run. Use --resume, --overwrite or another --out."
        )
    if folder.has(FINISHED):
        raise InputError(
            f"{folder.path} already holds a run. Use another --out, or --overwrite to replace it."
        )


def lost_changes(folder: RunFolder, successor: TemporalDataset) -> Mapping[str, int]:
    """The counts of what updates did to the folder's run, and ``successor`` does not have."""
    try:
        if not folder.has(FINISHED) or not {"known.json", "log.json"} & folder.record()["files"].keys():
            return {}
        record, parts = folder.read(skipping="weights.safetensors")
    except DamagedRun:  # they cannot be had back in any case
        return {}
    log = Knowledge.read(record, parts, unpack_data(parts, "data")).log
    return log.lost_in(successor) if log.entries else {}


def require_no_loss(folder: RunFolder, successor: TemporalDataset) -> None:
    """Refuses to replace a run that may hold the only copy of some facts or corrections."""
    if lost := lost_changes(folder, successor):
        losses = ", ".join(counted(count, _LOSSES[name]) for name, count in lost.items())
        raise InputError(
            f"The run in {folder.path} has updates that the new run would lose: {losses}. Keep them with "
            "tgkg retrain or by training on their files too, use another --out, or give --discard-changes."
        )
