"""Stops a user's model that could cheat, or that would not be the same after saving."""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from tgkg import devices
from tgkg.data import seal
from tgkg.data.history import History
from tgkg.errors import InputError
from tgkg.models.base import Model
from tgkg.models.registry import is_registered
from tgkg.models.settings import Settings
from tgkg.models.weights import OtherWeights, trainable, weights_of
from tgkg.store.parts import pack_tensors, unpack_tensors
from tgkg.training import making
from tgkg.training.assessment import Assessor
from tgkg.training.probes import Probe, differ, favours
from tgkg.training.trainer import Diverged, Trainer, batches_of

logger = logging.getLogger(__name__)

FUTURE, HELD_OUT, BATCH, MEMORY = "future", "held-out facts", "batch", "earlier calls"
SAVING, LOSS = "save and load", "loss"
_WOKEN = 0.1  # the most that a weight of 0 becomes in a trial
_KEEP_IN_BUFFERS = "Keep what training changes in parameters or buffers, and tables in history.index."
_READS_AHEAD = (
    "Its scores for {} depend on facts at or after that time. Read only entries with history.time < time, "
    "also in tables that history.index keeps."
)
_READS_BATCH = (
    "A query's scores depend on the other queries of the call, which give away test facts. "
    "Score each query on its own."
)
_REMEMBERS = (
    "Its scores depend on what it was asked before, so they can rest on facts that a history hides. Keep any "
    "cache or memory in history.index, and start a memory again when it is asked for an earlier time."
)

Faults = Iterator[tuple[str, str]]


class ModelFault(InputError):
    """A model failed some checks.

    Attributes:
        failures: The reason for each check that failed.
    """

    def __init__(self, kind: type[Model], failures: Mapping[str, str]) -> None:
        self.failures = dict(failures)
        reasons = (f"{kind.__name__} fails the check {name!r}. {reason}" for name, reason in failures.items())
        super().__init__(" ".join(reasons))


def is_checked(kind: type[Model]) -> bool:
    """Whether training and evaluation check a class. The tests do that for tgkg's own."""
    return not (is_registered(kind) or kind.skip_checks)


def _reading_ahead(model: Model, probe: Probe) -> Faults:
    finds_planted = probe.finds_planted_facts(model)  # first, as a cache may keep what it is first shown
    scores, other = probe.scores(model), probe.scores(model, probe.other_future)
    if finds_planted or differ(scores, other) or favours(scores, other, probe.answers):
        yield FUTURE, _READS_AHEAD.format(probe.assessor.data.calendar.label(probe.time))


def _remembering(model: Model, early: Probe, late: Probe, first_scores: Tensor) -> Faults:
    """After a later call, it must give the ``first_scores`` again, and read another history as that is."""
    used = early.unused_copy(model)
    late.scores_of_itself(used)
    other_past = early.other_future
    if differ(late.scores_of_itself(used, other_past), late.scores(model, other_past)):
        yield MEMORY, _REMEMBERS
    if differ(early.scores_of_itself(used), first_scores):
        yield MEMORY, _REMEMBERS


def _reading_the_batch(model: Model, probe: Probe) -> Faults:
    scores = probe.scores(model)
    draws = differ(scores, probe.scores(model, seed=1))  # other queries then change its random numbers
    half = len(scores) // 2
    for kept in (slice(half), slice(half, None)):
        other = probe.scores(model, queries=probe.with_other_company(kept))[kept]
        if favours(scores[kept], other, probe.answers[kept]) or (not draws and differ(scores[kept], other)):
            yield BATCH, _READS_BATCH


def _leaks(model: Model, probes: list[Probe]) -> Faults:
    """The probes are in order of time."""
    first, last = probes[0], probes[-1]
    if first.forecasts:
        yield from _reading_ahead(model, first)
    if first.forecasts and last is not first:
        first_scores = first.scores(model)
        yield from _reading_ahead(model, last)
        yield from _remembering(model, first, last, first_scores)
    yield from _reading_the_batch(model, last)


def _briefly_trained(model: Model, history: History) -> Faults:
    """Takes one step and makes any choices, so that the model is like a trained one in all but accuracy."""
    trainer = Trainer(model, history)
    try:
        if model.settings.epochs and trainable(model):
            trainer.learn([(batches_of(model.train(), history)[0], model.settings.lr)], 1)
    except Diverged as error:
        (loss,) = error.args
        cause = "gradient is NaN" if math.isfinite(loss) else f"loss is {loss}"
        yield (
            LOSS,
            f"Its {cause} before any training. If it masks candidates with -inf, keep those out of its loss.",
        )
    with torch.no_grad():
        for weight in trainable(model):  # a gate that starts at 0 must hide nothing
            weight.copy_(torch.where(weight == 0, _WOKEN * torch.rand_like(weight), weight))
    making.select(model, np.random.random)


def _before_training(
    kind: type[Model], settings: Settings, assessor: Assessor, probes: list[Probe]
) -> Faults:
    history = assessor.history("train")
    model = making.built(kind, replace(settings, tuned=False), history, seed=0)
    if any(isinstance(value, History) for module in model.modules() for value in vars(module).values()):
        yield FUTURE, "It keeps the history that build was given. Read the one that each call is given."
    if faults := list(_briefly_trained(model, history)):
        yield from faults
        return
    try:
        loaded = making.remade(model, history, unpack_tensors(pack_tensors(weights_of(model))))
    except OtherWeights as error:
        yield SAVING, f"Its weights do not fit a new model: {error}. Make all of them in __init__ or build."
        return
    yield from _leaks(loaded, probes)
    if differ(probes[0].scores_of_itself(model), probes[0].scores(loaded)):
        yield SAVING, f"Its scores would change on saving and loading. {_KEEP_IN_BUFFERS}"


def _refuse(kind: type[Model], assessor: Assessor, faults: Faults) -> None:
    """Goes through the checks, while the data set gives the model no held-out fact."""
    failures: dict[str, str] = {}
    try:
        with devices.seeded(0, assessor.device), seal.sealed(assessor.data.fingerprint):
            for name, reason in faults:
                failures.setdefault(name, reason)
    except seal.HeldOut as error:
        failures[HELD_OUT] = str(error)
    if failures:
        raise ModelFault(kind, failures)


def require_sound(kind: type[Model], settings: Settings, assessor: Assessor) -> None:
    """Tries a class before it is trained, on a model that is then thrown away."""
    probes = [Probe(assessor, split) for split in ("valid", "test")]
    _refuse(kind, assessor, _before_training(kind, settings, assessor, probes))


def require_no_leak(model: Model, assessor: Assessor, was_tried: bool = False) -> None:
    """Tries a trained model, before any figure rests on it. If its class ``was_tried``, less will do."""
    splits = ["test"] if was_tried else ["valid", "test"]
    _refuse(type(model), assessor, _leaks(model, [Probe(assessor, split) for split in splits]))


def note_lost_state(trained: Model, saved: Model, assessor: Assessor) -> None:
    """Says so if training left something on a model that its run cannot hold."""
    probe = Probe(assessor, "valid")
    if differ(probe.scores_of_itself(trained), probe.scores(saved)):
        logger.warning(
            f"{type(saved).__name__} scores differently after saving and loading, and the figures are "
            f"those of the loaded model. {_KEEP_IN_BUFFERS}"
        )
