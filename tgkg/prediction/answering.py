"""Ranks what could fill any one blank, from a model's scores of objects."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tgkg.data.history import History
from tgkg.data.priors import Priors
from tgkg.evaluation.calibration import Calibration
from tgkg.evaluation.chunking import chunks, takes_many_times
from tgkg.evaluation.counting import require_numbers, with_finite_best
from tgkg.models.base import Model
from tgkg.prediction.questions import Question

_STEPS_FOR_RELATIONS = 16  # each step costs a query for each relation, so the likeliest stand for the rest
_LEAST_PROBABILITY = 1e-38  # so that Bayes' rule never divides by 0

Adjust = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""Changes logits, given their sources, relations and times."""


class Answer(NamedTuple):
    """A ranked fact as the model was asked it: from the entity ``source``, perhaps by an inverse relation."""

    rank: int
    probability: float
    source: int
    relation: int
    time: int
    target: int


@torch.no_grad()
def logits_of(
    model: Model, history: History, asked: np.ndarray, calibration: Calibration, adjust: Adjust | None = None
) -> Iterator[tuple[slice, Tensor]]:
    """The calibrated logits, as ``[queries, entities]`` for each chunk of ``asked``.

    ``asked`` is ``[queries, 3]``: rows of source, relation and time, sorted by time.
    """
    columns = torch.tensor(asked.T.copy(), device=history.device)

    def logits_for(source: Tensor, relation: Tensor, time: Tensor) -> Tensor:
        scores = torch.as_tensor(model.score(source, relation, time, history), device=history.device)
        require_numbers(scores)
        logits = calibration(scores, relation)
        return logits if adjust is None else adjust(logits, source, relation, time)

    is_mixed = takes_many_times(model.score)
    for chunk in chunks(asked[:, 2], history.num_entities, history.task, history.device, is_mixed):
        yield chunk, logits_for(*columns[:, chunk])  # no large temporary outlives its chunk


def _best(weights: np.ndarray, top: int) -> list[tuple[int, float, int]]:
    """The rank, share and position of the ``top`` largest weights."""
    shares = weights / weights.sum()
    order = np.argsort(-weights, kind="stable")[:top]
    return [(rank, float(shares[position]), int(position)) for rank, position in enumerate(order, start=1)]


class Answerer:
    """Answers questions in ids, with calibrated probabilities."""

    def __init__(self, model: Model, history: History, calibration: Calibration, adjust: Adjust) -> None:
        self.adjust = adjust
        self.model = model
        self.history = history
        self.calibration = calibration
        self.priors = Priors(history)

    def __call__(
        self, questions: Sequence[Question], top: int, candidates: np.ndarray | None = None
    ) -> list[list[Answer]]:
        """The ``top`` answers to each question. Those about an entity at one step are scored together.

        With ``candidates``, only those entities are answers.
        """
        answers = self._entities_at_a_step(questions, top, candidates)
        for number, question in enumerate(questions):
            if number not in answers:
                over_steps = partial(self._over_steps, candidates=candidates)
                answers[number] = (self._relations if question.relation is None else over_steps)(
                    question, top
                )
        return [answers[number] for number in range(len(questions))]

    def _entities_at_a_step(
        self, questions: Sequence[Question], top: int, candidates: np.ndarray | None
    ) -> dict[int, list[Answer]]:
        """The answers to the questions of that kind, by their number."""
        asked = [
            (*self._directed(question), question.time, number)
            for number, question in enumerate(questions)
            if None in (question.subject, question.object) and question.at_one_step
        ]
        asked.sort(key=lambda row: (row[2], row[0]))  # by time, then source
        rows = np.array(asked, dtype=np.int64).reshape(-1, 4)
        answers = {}
        chosen = None if candidates is None else torch.from_numpy(candidates).to(self.history.device)
        for chunk, logits in logits_of(self.model, self.history, rows[:, :3], self.calibration, self.adjust):
            chances = (logits if chosen is None else with_finite_best(logits[:, chosen])[0]).softmax(1)
            best = chances.topk(min(top, chances.size(1)))
            entities = best.indices if chosen is None else chosen[best.indices]
            found = zip(rows[chunk].tolist(), best.values.tolist(), entities.tolist(), strict=True)
            for (source, relation, time, number), top_chances, targets in found:
                answers[number] = [
                    Answer(rank, chance, source, relation, time, target)
                    for rank, (chance, target) in enumerate(zip(top_chances, targets, strict=True), start=1)
                ]
        return answers

    def ignores_time(self, question: Question, other_step: int) -> bool:
        """Whether the model gives the question the very scores that it gives at another step."""
        assert question.time is not None
        source, relation = self._directed(question._replace(relation=question.relation or 0))
        asked = np.array([[source, relation, step] for step in sorted([question.time, other_step])])
        one, other = torch.cat(
            [logits for _, logits in logits_of(self.model, self.history, asked, Calibration())]
        )
        return torch.equal(one, other)

    def _directed(self, question: Question) -> tuple[int, int]:
        """The entity and relation from which a question with a relation is asked."""
        assert question.relation is not None
        if question.subject is not None:
            return question.subject, question.relation
        assert question.object is not None
        return question.object, question.relation + self.history.num_forward_relations

    def _steps(self, question: Question) -> np.ndarray:
        """The steps that a question covers: its own, or those with facts in its period."""
        if question.at_one_step:
            return np.array([question.time])
        steps = self.history.steps.cpu().numpy()
        if question.time is None or question.end is None:
            return steps
        inside = steps[(question.time <= steps) & (steps <= question.end)]
        return np.union1d(inside, [question.time, question.end])

    def _joint(
        self, source: int, relations: np.ndarray, steps: np.ndarray, prior: np.ndarray, target: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """From a ``prior [steps, relations]``: P(entity), and P(step, relation, ``target``) if given."""
        grid = np.stack(np.broadcast_arrays(source, relations, steps[:, None]), axis=-1).reshape(-1, 3)
        joint = torch.tensor(prior.ravel(), device=self.history.device)  # [steps * relations]
        entities = torch.zeros(self.history.num_entities, device=self.history.device)
        for chunk, logits in logits_of(self.model, self.history, grid, self.calibration, self.adjust):
            chances = logits.softmax(1)
            entities += joint[chunk].float() @ chances
            if target is not None:
                joint[chunk] *= chances[:, target].clamp(min=_LEAST_PROBABILITY)
        return entities.cpu().numpy(), joint.view(prior.shape).cpu().numpy()

    def _relations(self, question: Question, top: int) -> list[Answer]:
        """Bayes' rule: P(r | s, o) is proportional to P(o | s, r) P(r | s)."""
        source = question.subject
        target = question.object
        steps = self._steps(question)
        assert source is not None and target is not None
        when = self.priors.of_steps(source, None, steps)
        kept = np.sort(np.argsort(-when, kind="stable")[:_STEPS_FOR_RELATIONS])
        prior = np.outer(when[kept], self.priors.of_relations(source, question.time))
        _, joint = self._joint(source, np.arange(prior.shape[1]), steps[kept], prior, target)
        likeliest = steps[kept][joint.argmax(0)].tolist()  # the step of each relation
        return [
            Answer(rank, chance, source, relation, likeliest[relation], target)
            for rank, chance, relation in _best(joint.sum(0), top)
        ]

    def _over_steps(self, question: Question, top: int, candidates: np.ndarray | None) -> list[Answer]:
        """Ranks the steps of a whole triple, or else entities by their probability over the steps."""
        source, relation = self._directed(question)
        steps = self._steps(question)
        target = None if question.subject is None else question.object
        prior = self.priors.of_steps(source, relation, steps)[:, None]
        entities, joint = self._joint(source, np.array([relation]), steps, prior, target)
        if target is not None and question.time is None:
            ranked = _best(joint[:, 0], top)
            return [Answer(rank, p, source, relation, int(steps[step]), target) for rank, p, step in ranked]
        ids = np.arange(len(entities)) if candidates is None else candidates
        weights = entities[ids].clip(min=_LEAST_PROBABILITY)
        return [
            Answer(rank, chance, source, relation, int(steps[joint.argmax()]), int(ids[place]))
            for rank, chance, place in _best(weights, top if target is None else len(ids))
            if target in (None, ids[place])
        ]
