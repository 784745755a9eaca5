"""A forecaster that goes on learning while it is evaluated."""

from collections import deque
from dataclasses import replace

from torch import Tensor

from tgkg.data.facts import SPLITS
from tgkg.data.history import History
from tgkg.errors import InputError
from tgkg.models.base import Model
from tgkg.models.weights import trainable
from tgkg.training import processes
from tgkg.training.assessment import Assessor
from tgkg.training.trainer import Diverged, Trainer, batches_of, seeded_for

_SHARE_OF_RATE = 0.1  # of the model's highest learning rate


class OnlineLearner:
    """Trains a model on each held-out snapshot before it scores a later one. Queries come in time order.

    Args:
        model: A copy, which this changes.
        assessor: Gives the facts.
        passes: The passes over each snapshot.
    """

    def __init__(self, model: Model, assessor: Assessor, passes: int) -> None:
        if not trainable(model):
            raise InputError("This model has no weights, so --online has nothing to train.")
        if processes.count() > 1:
            raise InputError("--online ranks one snapshot after the other, so it runs in one process.")
        model.settings = replace(model.settings, tuned=False)  # each snapshot has other shapes
        self.model = model
        self.passes = passes
        self._whole = assessor.history(*SPLITS)
        training = assessor.history("train")
        with seeded_for(0, 0, training.device):
            self._batch_size = max(len(batch.time) for batch in batches_of(model, training))
        self._waiting = deque(enumerate(self._whole.snapshots[len(training.steps) :]))
        self._trainer = Trainer(model, training)
        self._now: int | None = None

    def _learn_until(self, now: int) -> None:
        """Neither its loss nor its scores are given a fact from ``now`` on."""
        history = self._trainer.history = self._whole.before(now)
        rate = _SHARE_OF_RATE * self.model.settings.lr
        while self._waiting and int(self._waiting[0][1].time[0]) < now:
            number, snapshot = self._waiting.popleft()
            with seeded_for(0, number, history.device):
                passes = (snapshot.shuffled().split_evenly(self._batch_size) for _ in range(self.passes))
                steps = [(batch, rate) for batches in passes for batch in batches]
                try:
                    self._trainer.learn(steps, len(steps))
                except Diverged:
                    raise InputError("The loss became NaN in online training. Use fewer passes.") from None

    def score(self, subject: Tensor, relation: Tensor, time: Tensor, history: History) -> Tensor:
        """As :meth:`Model.score`."""
        if (now := int(time[0])) != self._now:
            self._learn_until(now)
            self._now = now
        return self.model.eval().score(subject, relation, time, self._trainer.history)
