"""Predictions in the user's own names and dates."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import torch

import tgkg
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import Facts
from tgkg.data.history import History
from tgkg.errors import InputError
from tgkg.evaluation.calibration import Calibration
from tgkg.models.base import CannotExplain, Evidence, Model
from tgkg.prediction.adjustments import Adjustments
from tgkg.prediction.advice import models_that
from tgkg.prediction.answering import Answer, Answerer
from tgkg.prediction.cautions import Cautions, next_step
from tgkg.prediction.questions import PARTS, Question, parse_names, parse_question, require_top
from tgkg.training.memory import explaining_memory_errors

_REASONS = 5
_DEFAULT_TOP = 10
# By default an answer needs this probability, or else this share of the best answer's.
_REAL_CHANCE = 0.001
_REAL_SHARE = 0.01
_RESULT_COLUMNS = (
    "query",
    "rank",
    *PARTS,
    "probability",
    "known",
    "evidence",
    "error",
    "until",
    "chance",
    "new",
    "before",
    "by_step",
)


def named_evidence(reasons: list[Evidence], history: History, data: TemporalDataset) -> list[dict[str, Any]]:
    """Reasons as the table's rows. An interval's steps and a loop's two directions are one row."""
    weights: dict[tuple[int, ...], float] = {}
    for weight, entries in reasons:
        weights.setdefault(tuple(history.row[entries].tolist()), weight)
    return [{"weight": weight, "facts": list(map(data.named, rows))} for rows, weight in weights.items()]


def _with_a_real_chance(answers: list[Answer]) -> list[Answer]:
    least = min(_REAL_CHANCE, _REAL_SHARE * answers[0].probability)
    return [answer for answer in answers if answer.probability >= least]


def carried(cells: Mapping[str, str]) -> dict[str, str]:
    """A query's other cells, under names that no column of the result has."""
    return {
        f"query_{name}" if name.lower() in _RESULT_COLUMNS else name: cell for name, cell in cells.items()
    }


class Predictor:
    """Joins a model to the facts and names that its answers need.

    Args:
        model: The trained model.
        data: All known facts. Those with a name that the model cannot score are left out of its history.
        learned: Gives the facts that its weights learned from.
        unit: The median gap between training snapshots.
        calibration: Turns its scores into probabilities.
        device: The model's device.
        heeds_ends: Whether answers use the known ends that lie after the present.
    """

    def __init__(
        self,
        model: Model,
        data: TemporalDataset,
        learned: Callable[[], Facts],
        unit: float,
        calibration: Calibration,
        device: torch.device,
        heeds_ends: bool = True,
    ) -> None:
        self.model = model
        self.data = data = data.with_listed_entities()
        self.device = device
        self.unit = unit
        self.heeds_ends = heeds_ends
        self.calibration = calibration
        self.num_forward_relations = model.num_forward_relations
        self.names = data.entities.names[: None if model.inductive else model.num_entities]
        events = data.events
        usable = events.relation < self.num_forward_relations
        usable &= np.maximum(events.subject, events.object) < len(self.names)
        self.facts = events if usable.all() else events[usable]
        self.left_out = int((~usable).sum())
        self.next_step = next_step(data, unit)
        self.cautions = Cautions(model, data, learned, self.next_step, heeds_ends)

    @cached_property
    def history(self) -> History:
        """What the model reads."""
        return History(
            self.facts,
            self.names,
            self.num_forward_relations,
            self.unit,
            self.data.task,
            self.device,
            self.data,
        )

    @cached_property
    def adjustments(self) -> Adjustments:
        """What the data says beyond the model's scores."""
        return Adjustments(self.data, self.history, self.heeds_ends)

    @cached_property
    def _answerer(self) -> Answerer:
        return Answerer(self.model, self.history, self.calibration, self.adjustments)

    @explaining_memory_errors()
    def rows(
        self,
        given: Mapping[str, Any],
        table: Any,
        top: int | None,
        explain: bool,
        candidates: Sequence[str] | None = None,
    ) -> list[dict[str, Any]]:
        """The named answers to the ``given`` query, or to each row of ``table``, as plain values.

        With a table, what is ``given`` fills its blanks.
        """
        require_top(top)
        ids = None if candidates is None else self._candidates(candidates)
        if table is None:
            return self._answered([self._parsed(given, ids)], top, explain, ids)[0]
        queries = tgkg.io.read_queries(
            table, self.data, [part for part in PARTS if given.get(part) is not None]
        )
        questions: dict[int, Question] = {}
        results: dict[int, list[dict[str, Any]]] = {}
        for number, cells in enumerate(queries.parts):
            text = {part: cells.get(part) or given.get(part) for part in PARTS}
            try:
                questions[number] = self._parsed(text, ids, queries.order)
            except InputError as error:
                unanswered = {"rank": None} | {part: text[part] for part in PARTS[:4]}
                results[number] = [unanswered | {"probability": None, "known": None, "error": str(error)}]
        for number, rows in zip(
            questions, self._answered(list(questions.values()), top, explain, ids), strict=True
        ):
            results[number] = [row | {"error": None} for row in rows]
        return [
            {"query": number + 1, **carried(other), **row}
            for number, other in enumerate(queries.other)
            for row in results[number]
        ]

    def _candidates(self, names: Sequence[str]) -> np.ndarray:
        ids = self.data.entities.find_all(names, "entity")
        if not len(ids):
            raise InputError("--candidates names no entity.")
        newest = self.data.entities[ids[-1]]
        parse_names({"object": newest}, self.data, self.history)  # refuses one that the model cannot score
        return ids

    def _answered(
        self, questions: list[Question], top: int | None, explain: bool, candidates: np.ndarray | None
    ) -> list[list[dict[str, Any]]]:
        found = self._answerer(questions, top or _DEFAULT_TOP, candidates)
        results = [
            self._named(question, answers if top else _with_a_real_chance(answers), explain)
            for question, answers in zip(questions, found, strict=True)
        ]
        self.cautions(questions, self._answerer.ignores_time)
        return results

    def _parsed(
        self, given: Mapping[str, Any], candidates: np.ndarray | None, order: str | None = None
    ) -> Question:
        question = parse_question(given, self.data, self.history, order)
        if candidates is not None and None not in (question.subject, question.object):
            raise InputError("--candidates names entities, so leave out the subject or the object.")
        undated_forecast = question.time is None and self.data.task == "forecast"
        return question._replace(time=self.next_step) if undated_forecast else question

    def _named(self, question: Question, answers: list[Answer], explain: bool) -> list[dict[str, Any]]:
        label = self.data.calendar.label
        known = cache(self._answerer.priors.known)
        rows: list[dict[str, Any]] = []
        ranks_times = question.time is None and None not in question[:3]
        bounds = {"time": question.time, "end": question.end}
        period = {part: label(step) for part, step in bounds.items() if step is not None}
        for answer in answers:
            inverse, relation = divmod(answer.relation, self.num_forward_relations)
            subject, object_ = (answer.target, answer.source) if inverse else (answer.source, answer.target)
            first = answer.time if ranks_times else question.time
            last = first if question.end is None else question.end
            rows.append(
                {
                    "rank": answer.rank,
                    "subject": self.names[subject],
                    "relation": self.data.relations[relation],
                    "object": self.names[object_],
                    "time": label(answer.time) if ranks_times else None,
                    **period,
                    "probability": answer.probability,
                    "known": answer.target in known(answer.source, answer.relation, first, last),
                }
            )
        if not explain:
            return rows
        for row, reasons in zip(rows, self.evidence(answers), strict=True):
            row["evidence"] = named_evidence(reasons, self.history, self.data)
        return rows

    @torch.no_grad()
    def evidence(self, answers: list[Answer]) -> list[list[Evidence]]:
        """The model's reasons for each answer."""
        found = []
        try:
            for asked, group in groupby(answers, key=attrgetter("source", "relation", "time")):
                targets = torch.tensor([answer.target for answer in group], device=self.device)
                source, relation, time = asked
                found += self.model.explain(source, relation, time, targets, self.history, _REASONS)
        except CannotExplain as error:
            others = models_that(lambda kind: kind.explains(), self.data.task)
            raise CannotExplain(f"{error} For --explain, train {others}.") from None
        return found
