"""A few test facts, and what a run predicts for them."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from tgkg.data.history import History
from tgkg.errors import InputError
from tgkg.evaluation.calibration import Calibration
from tgkg.evaluation.counting import ranks
from tgkg.models.base import Evidence
from tgkg.prediction.predictor import named_evidence
from tgkg.run.run import Run

_POOL = 200  # random test facts, among which those of different relations come first


class Answer(NamedTuple):
    """A candidate object. Each reason is a weight and its named facts."""

    name: str
    probability: float
    reasons: list[dict[str, Any]]


class Sample(NamedTuple):
    """A named test fact, the unfiltered rank of its object, and the top answers."""

    fact: dict[str, Any]
    rank: float
    answers: list[Answer]


@torch.no_grad()
def sample_predictions(run: Run, count: int = 3, top: int = 3, reasons: int = 2) -> list[Sample]:
    """Predicts the objects of test facts. The data alone decides which, so all its runs get the same.

    Unlike :meth:`Run.predict`, this reads only the history that an evaluation allows.
    """
    data = run.data
    test = run.data.part("test")
    history = History.of(data, *(() if data.task == "forecast" else ("train",)), device=run.device).detached()
    pool = np.random.default_rng(0).permutation(len(test))[:_POOL]
    repeats = np.tril(test.relation[pool] == test.relation[pool, None]).sum(1)

    samples = []
    for row in pool[repeats.argsort(kind="stable")[:count]]:
        subject, relation, answer, time = (int(column[row]) for column in (*test.triple, test.time))
        query = torch.tensor([[subject], [relation], [time]], device=run.device)
        scores = torch.as_tensor(run.model.score(query[0], query[1], query[2], history)).float()
        best = Calibration.of(run.record)(scores, query[1])[0].softmax(0).topk(min(top, scores.size(1)))
        found: list[list[Evidence]] = [[]] * len(best.indices)
        with suppress(InputError):  # the model gives no evidence
            found = run.model.explain(subject, relation, time, best.indices, history, reasons)
        answers = [
            Answer(data.entities[entity], chance, named_evidence(evidence, history, data))
            for entity, chance, evidence in zip(
                best.indices.tolist(), best.values.tolist(), found, strict=True
            )
        ]
        fact = {
            "subject": data.entities[subject],
            "relation": data.relations[relation],
            "object": data.entities[answer],
            "time": data.calendar.label(time),
        }
        rank = float(ranks(scores, query.new_tensor([answer]))[1])
        samples.append(Sample(fact, rank, answers))
    return samples
