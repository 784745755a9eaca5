"""One run from several."""

import os
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import reduce
from pathlib import Path

import torch

from tgkg import devices
from tgkg.data.changes import difference
from tgkg.data.dataset import TemporalDataset
from tgkg.errors import InputError
from tgkg.io.sources import require_unread
from tgkg.models.average import Average
from tgkg.models.catalogue import MODELS
from tgkg.models.registry import blueprint
from tgkg.models.settings import Settings
from tgkg.run.concluding import conclude
from tgkg.run.foresight import with_chances
from tgkg.run.loading import load
from tgkg.run.record import Record, Training
from tgkg.run.replacing import require_free
from tgkg.run.run import Run
from tgkg.store.folder import RunFolder
from tgkg.store.knowledge import INHERITED
from tgkg.store.parts import pack_data, unpack_data
from tgkg.training import memory
from tgkg.training.assessment import Assessor


def average(
    runs: Sequence[Run | str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    *,
    device: str | torch.device | None = None,
    overwrite: bool = False,
    discard_changes: bool = False,
) -> Run:
    """A run that sums its members' logits, with the weights that make the validation answers most likely.

    Args:
        runs: Two or more runs of tgkg's models on the same data and task, or their folders.
        out: The folder for the new run. It holds copies of the members.
        device: By default a GPU, if there is one.
        overwrite: Whether to replace a run in ``out``, other than a member.
        discard_changes: Whether to replace it even if it has updates that the members lack.
    """
    if len(runs) < 2:
        raise InputError("An average needs at least two runs.")
    if out is not None and not overwrite:
        require_free(RunFolder(out))
    place = devices.choose_device(device)
    for run in runs:
        name = (run.record if isinstance(run, Run) else RunFolder(run).record())["job"]["model"]
        if name not in (*MODELS, "average"):
            raise InputError(f"{name} is your own model class, which an average cannot load again.")
    members = [run if isinstance(run, Run) else load(run, device=place) for run in runs]
    require_unread([] if out is None else [Path(out)], [run.path for run in members if run.path])
    data = members[0].data
    for number, run in enumerate(members, start=1):
        label = run.path or f"Run {number}"
        if run.data.fingerprint != data.fingerprint:
            raise InputError(f"{label} has other data or another task than the first run. Train them alike.")
        if run.record["refit"]:
            raise InputError(
                f"{label} was refitted, so validation cannot weigh it. Train it without --refit."
            )
    with devices.seeded(0, place), memory.explaining_memory_errors(), memory.recycling_memory():
        assessor = Assessor(data, place)
        models = [deepcopy(run.model).to(place) for run in members]
        plans = [blueprint(model) for model in models]
        sizes = (data.num_entities, 2 * data.num_relations)
        model = Average(Settings(epochs=0), *sizes, members=plans, weights=assessor.weigh(models))
        for copy, original in zip(model.members, models, strict=True):
            copy.load_state_dict(original.state_dict())
        conclusion, extras = conclude(model.to(place), assessor)
    job = {"model": "average", "task": data.task, "data_hash": data.fingerprint, "settings": {}}
    training = Training(log=[], best_epoch=0, device=devices.name_of(place), precision="float32")
    record: Record = {"job": job, "refit": False, **training, **conclusion}
    if caveats := [caveat for run in members for caveat in run.record.get("caveats", ())]:
        record["caveats"] = [f"a member: {caveat}" for caveat in dict.fromkeys(caveats)]
    result = Run(model, data, record, place)
    result.extras = extras
    if inherited := [unpack_data(run.extras, "inherited") for run in members if INHERITED[0] in run.extras]:
        result.extras |= pack_data(reduce(TemporalDataset.extended, inherited), "inherited")
    for run in members:
        if run.known is not run.data:
            added, removed = difference(run.data, run.known)
            checked = replace(added, as_of=run.known.as_of, trusted_until=run.known.present)
            result.update(checked, remove=removed, step=data.calendar.name)
    if out is not None:
        result.save(out, overwrite, discard_changes)
    return with_chances(result)
