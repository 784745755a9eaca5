"""Trace's batches: few distinct times each, as queries of one time share their look-ups."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tgkg.data.history import Batch, History
from tgkg.data.index import inverted

_FEWEST_STEPS = 150  # in an epoch: small data gets smaller batches


def group_sizes(times: Tensor, size: int, num_entities: int) -> list[int]:
    """Batch sizes near ``size`` for queries whose equal ``times`` stand together.

    Large snapshots are cut evenly. Few small ones are joined, as each looks up every entity's activity.
    """
    most_times = joined = min(max(2**17 // num_entities, 1), 32)
    sizes: list[int] = []
    for count in times.unique_consecutive(return_counts=True)[1].tolist():
        if joined < most_times and sizes[-1] + count <= size * 1.25:
            sizes[-1], joined = sizes[-1] + count, joined + 1
        else:
            parts, joined = max(round(count / size), 1), 1
            sizes += [(count + part) // parts for part in range(parts)]
    return sizes


def epoch_batches(history: History, size: int, recency: float) -> Sequence[Batch]:
    """Every query once, with each subject's together.

    A forecast's first snapshot is only history. Its batches are ordered by a uniform draw plus ``recency``
    times their place in time, from 0 to 1, so that an epoch ends on recent facts.
    """
    points, device, forecasts = history.points, history.device, history.task == "forecast"
    moment = torch.searchsorted(history.steps, points.time)
    if forecasts and len(history.steps) > 1:
        points, moment = points.take(moment > 0), moment[moment > 0]
    count = len(history.steps)
    keys = torch.arange(count) / count * recency * forecasts + torch.rand(count)
    subject = torch.randperm(history.num_entities).to(device)[points.subject]
    order = (inverted(keys.argsort()).to(device)[moment] * history.num_entities + subject).argsort(
        stable=True
    )
    points, size = points.take(order), min(size, max(len(order) // _FEWEST_STEPS, 32))
    parts = points.split(group_sizes(points.time, size, history.num_entities))
    place = inverted(torch.stack([part.time[0] for part in parts]).cpu().argsort()) / len(parts)
    return [
        parts[number] for number in (place * recency * forecasts + torch.rand(len(parts))).argsort().tolist()
    ]
