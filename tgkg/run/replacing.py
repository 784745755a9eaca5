"""When a new run may take an old one's place."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tgkg.data.dataset import TemporalDataset
from tgkg.errors import InputError, counted
from tgkg.run.jobs import OtherJob, resumed_job
from tgkg.store.folder import FINISHED, UNFINISHED, DamagedRun, RunFolder
from tgkg.store.knowledge import Knowledge
from tgkg.store.parts import unpack_data
from tgkg.training import processes

if TYPE_CHECKING:
    from tgkg.run.run import Run

_LAST_GOOD = " The last good weights are saved as the run in {}, which --overwrite replaces."
_LOSSES = {
    "facts": "added fact",
    "removed": "removal",
    "closed": "closed interval",
    "corrected": "corrected end",
    "recounted": "changed count",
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


def _diverged(epoch: int, kept: str) -> InputError:
    return InputError(f"The loss became NaN in epoch {epoch}.{kept} Lower the rate: --set lr=...")


def _is_done(folder: RunFolder, job: dict[str, Any], data: TemporalDataset, overwrite: bool) -> bool:
    """Whether the finished run is the result of the job to resume."""
    record = folder.record()
    try:
        resumed_job(record["job"], job, data, folder)
    except OtherJob:
        if overwrite:  # its replacement stopped before a first checkpoint
            return False
        raise
    if "diverged_in" in record:
        raise _diverged(record["diverged_in"], _LAST_GOOD.format(folder.path))
    return not (overwrite and lost_changes(folder, data))


def claim(
    folder: RunFolder,
    job: dict[str, Any],
    data: TemporalDataset,
    resume: bool,
    overwrite: bool,
    discard_changes: bool,
) -> dict[str, Any] | None:
    """The job to train in a locked folder, or ``None`` if it holds that job's result already."""
    if resume and folder.has(UNFINISHED):
        job = resumed_job(folder.record(UNFINISHED)["job"], job, data, folder)
    elif resume and folder.has(FINISHED):
        if _is_done(folder, job, data, overwrite):
            return None
    elif not overwrite:
        require_free(folder)
    if not discard_changes:
        require_no_loss(folder, data)
    if not resume:
        folder.discard_checkpoint()
    return job


def _holds_a_sound_run(folder: RunFolder) -> bool:
    try:
        return "diverged_in" not in folder.record()
    except InputError:
        return False


def finish(run: "Run", folder: RunFolder | None) -> None:
    """Saves a new run in a locked folder. One that diverged is an error, and never replaces a sound one."""
    epoch = run.record.get("diverged_in")
    kept = ""
    if folder is not None and processes.number() == 0:
        if epoch and _holds_a_sound_run(folder):
            folder.discard_checkpoint()
            kept = f" The earlier run in {folder.path} is kept."
        else:
            run.write(folder)
            kept = _LAST_GOOD.format(folder.path)
    if epoch:
        raise _diverged(epoch, kept)
