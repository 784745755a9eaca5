"""All of a training step that does not depend on the weights. A GPU prepares that for many steps at once."""

from collections.abc import Callable, Sequence
from itertools import accumulate, repeat
from typing import NamedTuple

import torch
from torch import Tensor

from tgkg.data.features.history_features import Features, HistoryFeatures
from tgkg.data.history import Batch, History
from tgkg.models.base import distinct_queries
from tgkg.models.sampling import sample_entities


class Lesson(NamedTuple):
    """The distinct queries of a batch with their inputs, and where each of its facts stands in the logits."""

    subject: Tensor  # [queries]: a column
    relation: Tensor  # [queries]
    inputs: Features
    bias: Tensor | None  # [columns]: the logarithm of the number of entities that each stands for
    query: Tensor  # [facts]
    answer: Tensor  # [facts]: a column


def prepare(
    batches: Sequence[Batch], features: HistoryFeatures, leads: list[int], draws: int
) -> list[Lesson]:
    """The lessons of some batches. With ``draws``, they share one sample of the entities."""
    history = features.history
    subject, relation, answer, time, entry = map(torch.cat, zip(*batches, strict=True))
    counts = [len(batch.time) for batch in batches]
    part = torch.cat([torch.full_like(batch.time, number) for number, batch in enumerate(batches)])
    query = torch.arange(len(time), device=time.device)
    hidden = entry if history.task == "complete" else None
    sizes = counts
    if hidden is None:
        steps, step = time.unique(return_inverse=True)
        moment = part * len(steps) + step
        subject, relation, moment, query = distinct_queries(subject, relation, moment, history)
        part, time = moment // len(steps), steps[moment % len(steps)]
        sizes = torch.bincount(part).tolist() if len(batches) > 1 else [len(part)]
    bias = None

    def choose(met: Tensor) -> Tensor:
        nonlocal bias
        columns, stands_for = sample_entities(torch.cat([met, subject, answer]), history.num_entities, draws)
        bias = stands_for.log()
        return columns

    lead = time.new_tensor(leads)[part] if any(leads) else 0
    inputs = features(subject, relation, time, hidden, choose if draws else None, lead, part)
    if inputs.columns is not None:
        subject, answer = (torch.searchsorted(inputs.columns, ids) for ids in (subject, answer))
    firsts = accumulate(sizes, initial=0)
    rows = [own - first for own, first in zip(query.split(counts), firsts, strict=False)]
    asked = (subject.split(sizes), relation.split(sizes), inputs.split(sizes))
    return list(map(Lesson, *asked, repeat(bias), rows, answer.split(counts)))


Prepare = Callable[[Sequence[Batch]], list[Lesson]]


class Course(NamedTuple):
    """Consecutive batches, whose lessons are made together when the first is wanted."""

    batches: Sequence[Batch]


class InCourse(Batch):
    """A batch that knows which others come with it."""

    course: Course
    number: int


def in_courses(batches: Sequence[Batch], size: int) -> Sequence[Batch]:
    """The batches, in courses of that ``size``."""
    if size == 1:
        return batches
    marked = [InCourse(*batch) for batch in batches]
    for start in range(0, len(batches), size):
        course = Course(batches[start : start + size])
        for number, batch in enumerate(marked[start : start + size]):
            batch.course = course
            batch.number = number
    return marked


class Lessons:
    """Keeps the lessons of the present course, as an index of a history."""

    def __init__(self, history: History) -> None:
        self._course: Course | None = None
        self._lessons: list[Lesson] = []

    def of(self, batch: Batch, prepare: Prepare) -> Lesson:
        """A batch's lesson."""
        if not isinstance(batch, InCourse):
            return prepare([batch])[0]
        if batch.course is not self._course:
            self._lessons = prepare(batch.course.batches)
            self._course = batch.course
        return self._lessons[batch.number]
