"""What ``run.json`` holds."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from tgkg.training.trainer import Epoch


class Training(TypedDict):
    """How a model was trained. Older runs lack the keys that are not required."""

    log: list[Epoch]
    best_epoch: int
    device: NotRequired[str]
    precision: NotRequired[str]
    compiled: NotRequired[bool]
    captured: NotRequired[bool]


class Conclusion(TypedDict):
    """What a run records of a finished model."""

    temperature: float
    links: NotRequired[Sequence[Sequence[float]]]  # see evaluation/calibration.py
    sample: NotRequired[int]  # the most queries of a split that were ranked, or 0 for all
    baseline_scale: float
    metrics: dict[str, Any]
    heeds_ends: NotRequired[bool]  # whether predict uses known ends, as all runs but those of tgkg 0.1 do
    signature: NotRequired[list[list[float]]]  # some scores of a user's class


class Record(Training, Conclusion):
    """A run's :class:`Training` and results. The last four keys come with saving it."""

    job: dict[str, Any]  # see jobs.py
    refit: bool
    validations: NotRequired[list[float]]  # the figures on which the model's select chose
    minutes: NotRequired[float]  # the time that it was given
    caveats: NotRequired[list[str]]  # what the protocol's label must add
    diverged_in: NotRequired[int]  # the epoch whose loss became NaN
    checked_model: NotRequired[dict[str, Any]]  # the blueprint of the model from before a refit
    refit_log: NotRequired[list[Epoch]]
    model: NotRequired[dict[str, Any]]  # its blueprint
    versions: NotRequired[dict[str, str]]
    files: NotRequired[dict[str, str]]
    format_version: NotRequired[int]
