"""Trace's batches: few distinct times each, as queries of one time share their look-ups."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tgkg.data.facts import first_of_each
from tgkg.data.history import Batch, History
from tgkg.data.index import inverted

_FEWEST_STEPS = 150  # in an epoch: small data gets smaller batches,
_SMALLEST_BATCH = 32  # down to this size
_MOST_ACTIVITIES = 2**17  # times × entities in a batch
_MOST_TIMES = 32
_SLACK = 1.25  # how far joined snapshots may pass a batch's size


def group_sizes(times: Tensor, size: int, num_entities: int) -> list[int]:
    """Batch sizes near ``size`` for queries whose equal ``times`` stand together.

    Large snapshots are cut evenly. Few small ones are joined, as each looks up every entity's activity.
    """
    most_times = min(max(_MOST_ACTIVITIES // num_entities, 1), _MOST_TIMES)
    sizes: list[int] = []
    room = 0  # for more times in the last batch
    for count in times.unique_consecutive(return_counts=True)[1].tolist():
        if room and sizes[-1] + count <= size * _SLACK:
            sizes[-1] += count
            room -= 1
        else:
            parts = max(round(count / size), 1)
            sizes += [(count + part) // parts for part in range(parts)]
            room = most_times - 1
    return sizes


def _distinct_points(history: History) -> Batch:
    """The history's queries without repeats, which a folder of splits may have."""
    points = history.points
    columns = [column.cpu().numpy() for column in points[:4]]
    rows = first_of_each(columns, ties=[np.arange(len(points.time))])
    if len(rows) == len(points.time):
        return points
    return points.take(torch.from_numpy(np.sort(rows)).to(history.device))


def epoch_batches(history: History, size: int, recency: float) -> Sequence[Batch]:
    """Every query once, with each subject's together.

    A forecast's first snapshot is only history. Its batches are ordered by a uniform draw plus ``recency``
    times their place in time, from 0 to 1, so that an epoch ends on recent facts.
    """
    points = history.index(_distinct_points) if history.task == "forecast" else history.points
    snapshots = len(history.steps)
    snapshot = torch.searchsorted(history.steps, points.time)  # [queries]
    if history.task != "forecast":
        recency = 0
    elif snapshots > 1:
        points = points.take(snapshot > 0)
        snapshot = snapshot[snapshot > 0]

    # Shuffling snapshots and subjects decides which queries share a batch.
    snapshot_order = _noisy_order(torch.arange(snapshots) / snapshots, recency)
    snapshot_rank = inverted(snapshot_order).to(history.device)[snapshot]
    subject_rank = torch.randperm(history.num_entities).to(history.device)[points.subject]
    points = points.take((snapshot_rank * history.num_entities + subject_rank).argsort(stable=True))
    size = min(size, max(len(points.time) // _FEWEST_STEPS, _SMALLEST_BATCH))
    batches = points.split(group_sizes(points.time, size, history.num_entities))

    first_times = torch.stack([batch.time[0] for batch in batches]).cpu()
    place_in_time = inverted(first_times.argsort()) / len(batches)
    return [batches[number] for number in _noisy_order(place_in_time, recency).tolist()]


def _noisy_order(place_in_time: Tensor, recency: float) -> Tensor:
    return (place_in_time * recency + torch.rand(len(place_in_time))).argsort()
