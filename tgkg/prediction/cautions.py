"""Says when an answer cannot be trusted as far as the run's figures suggest."""

import logging
from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from tgkg.data.calendar import DAY
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import Facts
from tgkg.data.summary import later_ends
from tgkg.errors import counted, some_of
from tgkg.models.base import Model
from tgkg.prediction.questions import Question

logger = logging.getLogger(__name__)

_WEEK = 7
_FEWEST_DAYS_ON_EACH_WEEKDAY = 3  # on average, to trust that the other weekdays are off


def next_step(data: TemporalDataset, unit: float) -> int:
    """The step after the present, by the usual gap. Weekdays that never have facts are passed over."""
    step = data.present_step + max(round(unit), 1)
    if data.calendar.dated and data.calendar.seconds == DAY and data.facts.end is None:
        days = np.bincount(np.unique(data.events.time) % _WEEK, minlength=_WEEK)
        while not days[step % _WEEK] and days[days > 0].mean() >= _FEWEST_DAYS_ON_EACH_WEEKDAY:
            step += 1
    return step


class Cautions:
    """The notices that some questions deserve.

    Args:
        model: The trained model.
        data: All known facts.
        learned: Gives the facts that the weights learned from.
        next_step: The step for which a forecast's probabilities were checked.
        heeds_ends: Whether answers use the known ends that lie after the present.
    """

    def __init__(
        self,
        model: Model,
        data: TemporalDataset,
        learned: Callable[[], Facts],
        next_step: int,
        heeds_ends: bool,
    ) -> None:
        self.model = model
        self.data = data
        self.learned = learned
        self.next_step = next_step
        self._unused_ends = 0 if heeds_ends else later_ends(data)
        self.learns = next(model.parameters(), None) is not None

    @cached_property
    def _trained(self) -> tuple[np.ndarray, np.ndarray]:
        """Whether the weights know each entity, and each relation. An inductive model needs no entity's."""
        entities = np.full(self.data.num_entities, self.model.inductive)
        learned = self.learned()
        entities[learned.subject] = entities[learned.object] = True
        return entities, np.bincount(learned.relation, minlength=self.data.num_relations) > 0

    @cached_property
    def _last_learned(self) -> int:
        """The last step that the weights saw, strays apart."""
        times = self.learned().time
        return int(times[times < self.next_step].max(initial=times.min()))

    def __call__(
        self, questions: Collection[Question], ignores_time: Callable[[Question, int], bool]
    ) -> None:
        """Gives each notice once for all ``questions``."""
        if self.learns:
            self._name_untrained(questions)
        if self.data.task == "forecast" and questions:
            self._judge_times([question.time for question in questions if question.time is not None])
            furthest = max(questions, key=lambda question: question.time or 0)
            if (step := furthest.time or 0) > self.next_step and ignores_time(furthest, self.next_step):
                label = self.data.calendar.label
                logger.warning(
                    f"This model ignores how far ahead it is asked: {label(step)} gets the same answers as "
                    f"{label(self.next_step)}."
                )

    def about_chances(self, names: Question) -> None:
        """The same for a forecast of chances, which are checked further ahead and know the calendar."""
        if self.learns:
            self._name_untrained([names])
        if names.time is not None:
            self._name_learned_time(names.time)

    def _name_learned_time(self, step: int) -> None:
        label = self.data.calendar.label
        if self.learns and step < self.next_step and step <= self._last_learned:
            logger.warning(
                f"The model trained on facts up to {label(self._last_learned)}, so its answer for "
                f"{label(step)} is no forecast, and will look better than one."
            )

    def _name_untrained(self, questions: Collection[Question]) -> None:
        entities, relations = self._trained
        trained = (entities, relations, entities)
        vocabularies = (self.data.entities, self.data.relations, self.data.entities)
        names = dict.fromkeys(
            vocabulary[number]
            for question in questions
            for number, is_trained, vocabulary in zip(question, trained, vocabularies, strict=False)
            if number is not None and not is_trained[number]
        )
        if names:
            logger.warning(
                f"The model never trained on {some_of(list(map(repr, names)))}, so those answers are little "
                "more than guesses. tgkg retrain --refit trains on all known facts."
            )

    def _judge_times(self, steps: list[int]) -> None:
        label = self.data.calendar.label
        self._name_learned_time(min(steps))
        if max(steps) > self.next_step + self.model.horizon:
            logger.warning(
                f"The probabilities were checked only one step ahead, as for {label(self.next_step)}. For "
                f"{label(max(steps))} they may be far off. "
                "tgkg forecast gives chances that are checked further ahead."
            )
        if max(steps) > self.data.present_step and self._unused_ends:
            logger.warning(
                f"The data has {counted(self._unused_ends, 'known end')} after the present, "
                f"{label(self.data.present_step)}. A run from tgkg 0.1 uses such ends only after tgkg "
                "retrain."
            )
