"""Answers queries with any one blank, for every model."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tgkg.data.dataset import TemporalDataset
from tgkg.data.history import History
from tgkg.errors import InputError
from tgkg.evaluation.comparison import require_numbers
from tgkg.evaluation.evaluator import chunks
from tgkg.models.base import Evidence, Model
from tgkg.run.neighbours import Neighbours
from tgkg.run.questions import PARTS, Question, parse_question, read_questions

_REASONS = 5


class Answer(NamedTuple):
    """A ranked fact as the model was asked it: from the entity ``source``, perhaps by an inverse relation."""

    rank: int
    probability: float
    source: int
    relation: int
    time: int
    target: int


class Predictor:
    """Joins a model to the facts and names that its answers need.

    Args:
        model: The trained model.
        data: All known facts. Those with a name that the model cannot score are left out of its history.
        unit: The median gap between training snapshots.
        temperature: Divides the logits.
        device: The model's device.
    """

    def __init__(
        self, model: Model, data: TemporalDataset, unit: float, temperature: float, device: torch.device
    ) -> None:
        self.model, self.data, self.unit, self.temperature, self.device = (
            model,
            data,
            unit,
            temperature,
            device,
        )
        self.num_relations = model.num_relations // 2
        self.names = data.entities.names[: None if model.inductive else model.num_entities]
        events = data.events
        usable = (events.relation < self.num_relations) & (
            np.maximum(events.subject, events.object) < len(self.names)
        )
        self.facts, self.left_out = events[usable], int((~usable).sum())
        self.next_step = int(events.time.max()) + max(round(unit), 1)

    @cached_property
    def history(self) -> History:
        """What the model reads."""
        return History(self.facts, self.names, self.num_relations, self.unit, self.data.task, self.device)

    def rows(self, given: Mapping[str, Any], table: Any, top: int, explain: bool) -> list[dict[str, Any]]:
        """The named answers to the ``given`` query, or to each row of ``table``, as plain values."""
        if top < 1:
            raise InputError(f"--top must be at least 1, not {top}.")
        if table is None:
            question = self._parsed(given)
            return self._named(question, self._answers([question], top)[0], explain)
        defaults = {part: value for part, value in given.items() if value is not None}
        texts = [row | {k: v for k, v in defaults.items() if not row.get(k)} for row in read_questions(table)]
        questions: dict[int, Question] = {}
        results: dict[int, list[dict[str, Any]]] = {}
        for number, text in enumerate(texts, start=1):
            try:
                questions[number] = self._parsed(text)
            except InputError as error:
                asked = {part: text.get(part) or None for part in PARTS[:4]}
                results[number] = [
                    {"rank": None, **asked, "probability": None, "known": None, "error": str(error)}
                ]
        for (number, question), answers in zip(
            questions.items(), self._answers(list(questions.values()), top), strict=True
        ):
            results[number] = [row | {"error": None} for row in self._named(question, answers, explain)]
        return [{"query": number, **row} for number in sorted(results) for row in results[number]]

    def _parsed(self, given: Mapping[str, Any]) -> Question:
        question = parse_question(given, self.data, self.history)
        undated_forecast = question.time is None and self.data.task == "forecast"
        return question._replace(time=self.next_step) if undated_forecast else question

    @torch.no_grad()
    def _probabilities(self, asked: np.ndarray) -> Iterator[tuple[slice, Tensor]]:
        """P(target | source, relation, time) in chunks, for rows of those three that are sorted by time."""
        columns = torch.tensor(asked.T.copy(), device=self.device)
        for chunk in chunks(asked[:, 2], len(self.names), self.data.task, self.device):
            source, relation, time = columns[:, chunk]
            scores = self.model.score(source, relation, time, self.history)
            require_numbers(scores)
            yield chunk, (scores.float() / self.temperature).softmax(1)

    def _directed(self, question: Question) -> tuple[int, int]:
        """The entity and relation from which a question with a relation is asked."""
        assert question.relation is not None
        if question.subject is not None:
            return question.subject, question.relation
        assert question.object is not None
        return question.object, question.relation + self.num_relations

    def _answers(self, questions: Sequence[Question], top: int) -> list[list[Answer]]:
        """Questions about an entity at one step are scored together, and the others one by one."""
        answers: dict[int, list[Answer]] = {}
        simple = [
            (*self._directed(question), question.time, number)
            for number, question in enumerate(questions)
            if None in (question.subject, question.object)
            and question.time is not None
            and question.end is None
        ]
        simple.sort(key=lambda row: row[2])
        for chunk, probabilities in self._probabilities(
            np.array(simple, dtype=np.int64).reshape(-1, 4)[:, :3]
        ):
            best = probabilities.topk(min(top, len(self.names)))
            for (*asked, number), chances, targets in zip(
                simple[chunk], best.values.tolist(), best.indices.tolist(), strict=True
            ):
                ranked = enumerate(zip(chances, targets, strict=True), start=1)
                answers[number] = [Answer(rank, chance, *asked, target) for rank, (chance, target) in ranked]
        return [
            answers.get(number) or self._mixed(question, top) for number, question in enumerate(questions)
        ]

    def _steps(self, question: Question) -> np.ndarray:
        """The steps that a question covers: its own, or those with facts in its period."""
        if question.time is not None and question.end is None:
            return np.array([question.time])
        steps = self.history.steps.cpu().numpy()
        if question.time is None:
            return steps
        return np.union1d(
            steps[(question.time <= steps) & (steps <= question.end)], [question.time, question.end]
        )

    def _mixed(self, question: Question, top: int) -> list[Answer]:
        """Bayes' rule: weighs P(target | source, relation, step) by priors, and sums over what is not ranked."""
        neighbours, steps = self.history.index(Neighbours), self._steps(question)
        if question.relation is None:
            assert question.subject is not None
            source, relations = question.subject, np.arange(self.num_relations)
            prior = np.outer(
                neighbours.time_prior(source, None, steps), neighbours.relation_prior(source, question.time)
            )
            if len(steps) > 1:  # the likeliest steps stand for the rest, as each costs a query a relation
                likeliest = np.sort(np.argsort(-prior.sum(1), kind="stable")[:16])
                steps, prior = steps[likeliest], prior[likeliest]
        else:
            source, relation = self._directed(question)
            relations, prior = np.array([relation]), neighbours.time_prior(source, relation, steps)[:, None]
        grid = np.stack(np.broadcast_arrays(source, relations, steps[:, None]), axis=-1).reshape(-1, 3)
        weights = torch.tensor(prior.ravel(), dtype=torch.float32, device=self.device)
        target = None if question.subject is None else question.object
        totals, joint = weights.new_zeros(len(self.names)), weights.double()
        for chunk, probabilities in self._probabilities(grid):
            totals += weights[chunk] @ probabilities
            if target is not None:
                joint[chunk] *= probabilities[:, target].clamp(min=1e-38)
        by_step = joint.view(len(steps), -1).cpu().numpy()
        step = int(steps[by_step.sum(1).argmax()])
        if question.relation is None:
            return [
                Answer(rank, chance, source, found, step, target)
                for rank, chance, found in _best(by_step.sum(0), top)
            ]
        if target is not None and question.time is None:
            return [
                Answer(rank, chance, source, relation, int(steps[found]), target)
                for rank, chance, found in _best(by_step[:, 0], top)
            ]
        ranked = _best(totals.cpu().numpy(), top if target is None else len(totals))
        return [
            Answer(rank, chance, source, relation, step, found)
            for rank, chance, found in ranked
            if target in (None, found)
        ]

    def _named(self, question: Question, answers: list[Answer], explain: bool) -> list[dict[str, Any]]:
        neighbours, calendar, rows = self.history.index(Neighbours), self.data.calendar, []
        ranks_times = question.time is None and None not in question[:3]
        period = {
            part: calendar.label(step)
            for part, step in zip(PARTS[3:], question[3:], strict=True)
            if step is not None
        }
        for answer in answers:
            inverse, relation = divmod(answer.relation, self.num_relations)
            subject, object_ = (answer.target, answer.source) if inverse else (answer.source, answer.target)
            first = answer.time if ranks_times else question.time
            last = first if question.end is None else question.end
            rows.append(
                {
                    "rank": answer.rank,
                    "subject": self.names[subject],
                    "relation": self.data.relations[relation],
                    "object": self.names[object_],
                    "time": calendar.label(answer.time) if ranks_times else None,
                    **period,
                    "probability": answer.probability,
                    "known": neighbours.holds(answer.source, answer.relation, answer.target, first, last),
                }
            )
        if explain:
            return [
                row | {"evidence": reasons}
                for row, reasons in zip(rows, self._evidence(answers), strict=True)
            ]
        return rows

    @torch.no_grad()
    def _evidence(self, answers: list[Answer]) -> list[list[dict[str, Any]]]:
        found = []
        for asked, group in groupby(
            answers, key=lambda answer: (answer.source, answer.relation, answer.time)
        ):
            targets = torch.tensor([answer.target for answer in group], device=self.device)
            found += self.model.explain(*asked, targets, self.history, _REASONS)
        return [self._named_reasons(reasons) for reasons in found]

    def _named_reasons(self, reasons: list[Evidence]) -> list[dict[str, Any]]:
        """Reasons as the table's rows. An interval's steps and a loop's two directions are one row."""
        weights: dict[tuple[int, ...], float] = {}
        for weight, entries in reasons:
            weights.setdefault(tuple(self.history.row[entries].tolist()), weight)
        return [{"weight": weight, "facts": list(map(self.data.named, rows))} for rows, weight in weights.items()]


def _best(weights: np.ndarray, top: int) -> list[tuple[int, float, int]]:
    """The rank, share and position of the ``top`` largest weights."""
    shares, order = weights / weights.sum(), np.argsort(-weights, kind="stable")[:top]
    return [(rank, float(shares[position]), int(position)) for rank, position in enumerate(order, start=1)]
