"""Validation's scores, kept for calibration and the last ranking."""

import torch
from torch import Tensor

from tgkg.data.facts import Facts
from tgkg.data.history import History
from tgkg.evaluation.chunking import chunks, takes_many_times
from tgkg.evaluation.evaluator import Score
from tgkg.models.base import distinct_queries


class KeptScores:
    """Scores each distinct one of a forecast's ``queries`` once, and then gives any of them on request."""

    of_many_times = True

    @torch.no_grad()
    def __init__(self, score: Score, queries: Facts, history: History) -> None:
        given = (queries.subject, queries.relation, queries.time)
        subject, relation, time = (torch.tensor(column, device=history.device) for column in given)
        subject, relation, time, _ = distinct_queries(subject, relation, time, history)
        self._steps = time.unique()
        self._keys = self._key(subject, relation, time, history)
        self._table = torch.empty(len(time), history.num_entities, device=history.device)
        sizes = (history.num_entities, history.task, history.device)
        for chunk in chunks(time.cpu().numpy(), *sizes, takes_many_times(score)):
            self._table[chunk] = score(subject[chunk], relation[chunk], time[chunk], history)

    def _key(self, subject: Tensor, relation: Tensor, time: Tensor, history: History) -> Tensor:
        step = torch.searchsorted(self._steps, time.contiguous())
        return (step * history.num_entities + subject) * history.num_relations + relation

    def __call__(self, subject: Tensor, relation: Tensor, time: Tensor, history: History) -> Tensor:
        rows = torch.searchsorted(self._keys, self._key(subject, relation, time, history))
        return self._table.index_select(0, rows)
