"""A few held-out queries, asked again with one thing changed that must not matter."""

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tgkg import devices
from tgkg.data.facts import SPLITS
from tgkg.data.history import History
from tgkg.data.index import add_rows
from tgkg.evaluation.counting import ranks, require_numbers
from tgkg.evaluation.evaluator import require_shape
from tgkg.models.base import Model
from tgkg.training import making
from tgkg.training.assessment import Assessor

_FACTS = 32
_ROUNDING = 1e-4  # of a query's largest score
_SIGNED_SCORES = 16  # of each query, in a signature
_SIGNED_QUERIES = 4
_DEVIATIONS = 3.5  # of a sign test
_PLANTED_DEVIATIONS = 4.5
_LARGEST = 1e30


def _finite(scores: Tensor) -> Tensor:
    return scores.double().clamp(-_LARGEST, _LARGEST)


def differ(one: Tensor, other: Tensor, rounding: float = _ROUNDING) -> bool:
    """Whether two tables of scores differ by more than rounding. A mask such as -1e9 sets no scale."""
    one, other = _finite(one), _finite(other)
    usual = one.abs().masked_fill(one < -1 / rounding, 0).amax(1, keepdim=True)
    return bool(((one - other).abs() > rounding * torch.maximum(usual, one.abs())).any())


def favours(one: Tensor, other: Tensor, answers: Tensor) -> bool:
    """Whether ``one`` lifts the answers above ``other`` far more often than by chance, however slightly."""
    gain = _finite(one) - _finite(other)  # [queries, entities]
    lifts = (gain.gather(1, answers.unsqueeze(1))[:, 0] - gain.median(1).values).sign()  # [queries]
    votes = add_rows(lifts, answers, one.size(1)).sign()  # an entity's queries share its rounding
    return bool(votes.sum() > _DEVIATIONS * votes.abs().sum().sqrt())


class Probe:
    """Asks some facts of a split in both directions. A forecast asks them at the split's first time.

    Attributes:
        queries: ``[3, queries]``: subjects, relations and times. The inverses are the second half.
        answers: ``[queries]``.
    """

    def __init__(self, assessor: Assessor, split: str) -> None:
        self.assessor = assessor
        data = assessor.data
        facts = data.part(split)
        self.forecasts = data.task == "forecast"
        self.time = int(facts.time.min())
        count = min(
            _FACTS,
            len(facts),
            max(devices.profile(assessor.device).held_cells // (16 * data.num_entities), 1),
        )
        if self.forecasts:
            earliest = facts.time.argsort(kind="stable")[: max(count, int((facts.time == self.time).sum()))]
            facts = replace(facts[earliest], time=np.full(len(earliest), self.time))
        facts = facts[np.arange(count) * len(facts) // count]
        forward = [*facts.triple, facts.time]
        inverse = [facts.object, facts.relation + data.num_relations, facts.subject, facts.time]
        columns = torch.tensor(np.concatenate([forward, inverse], axis=1), device=assessor.device)
        self.queries = columns[[0, 1, 3]]
        self.answers = columns[2]
        self.history = assessor.history(*(SPLITS if self.forecasts else ["train"]))

    @cached_property
    def other_future(self) -> History:
        """The history with random facts in place of those at or after the queries' time."""
        data = self.assessor.data
        facts = data.events
        is_later = facts.time >= self.time
        random = np.random.default_rng(0)
        counts = {"subject": data.num_entities, "relation": data.num_relations, "object": data.num_entities}
        columns = {
            name: np.where(is_later, random.integers(count, size=len(facts)), getattr(facts, name))
            for name, count in counts.items()
        }
        if facts.edge_attr is not None:
            columns["edge_attr"] = facts.edge_attr.copy()
            columns["edge_attr"][is_later] = facts.edge_attr[random.integers(len(facts), size=is_later.sum())]
        if facts.weight is not None:
            columns["weight"] = facts.weight + is_later * random.random(len(facts))
        own = self.history
        return History(
            replace(facts, **columns), own.names, data.num_relations, own.unit, own.task, own.device, data
        )

    def with_other_company(self, kept: slice) -> Tensor:
        """The queries, with random ones in place of all but the ``kept``."""
        random = np.random.default_rng(0)
        counts = [[self.history.num_entities], [self.history.num_relations]]
        queries = self.queries.clone()
        queries[:2] = torch.tensor(random.integers(counts, size=(2, queries.size(1))), device=queries.device)
        queries[:, kept] = self.queries[:, kept]
        return queries

    def finds_planted_facts(self, model: Model) -> bool:
        """Whether it ranks the random facts at the queries' time far above chance, as no honest model can."""
        history = self.other_future
        is_planted = (history.time == self.time) & (history.relation < history.num_forward_relations)
        planted = history.points.take(is_planted.nonzero()[: len(self.answers), 0])
        scores = self.scores(model, history, torch.stack([planted.subject, planted.relation, planted.time]))
        shares = (ranks(scores, planted.object)[1] - 0.5) / history.num_entities  # uniform, if it is honest
        return bool((0.5 - shares.mean()) * (12 * len(shares)) ** 0.5 > _PLANTED_DEVIATIONS)

    def unused_copy(self, model: Model) -> Model:
        """So that nothing that a call keeps on the model, or in its class's dicts, reaches the next."""
        try:
            other = copy.deepcopy(model)
        except RuntimeError, TypeError:  # it holds a tensor with a gradient function, or an open resource
            other = making.remade(model, self.assessor.history("train"))
        for name in dir(type(model)):
            if isinstance(shared := getattr(type(model), name, None), dict) and not name.startswith("__"):
                vars(other).setdefault(name, copy.copy(shared))
        return other

    def scores(
        self, model: Model, history: History | None = None, queries: Tensor | None = None, seed: int = 0
    ) -> Tensor:
        """The scores from a copy of the model, by default of the true queries and history."""
        return self.scores_of_itself(self.unused_copy(model), history, queries, seed)

    @torch.no_grad()
    def scores_of_itself(
        self, model: Model, history: History | None = None, queries: Tensor | None = None, seed: int = 0
    ) -> Tensor:
        """The same from the model itself."""
        device = self.assessor.device
        subject, relation, time = (self.queries if queries is None else queries).clone()
        with devices.seeded(seed, device), torch.compiler.set_stance("force_eager"):
            try:
                scores = model.eval().score(
                    subject, relation, time, self.history if history is None else history
                )
            except IndexError as error:
                error.add_note(
                    "These are held-out queries. Their times, and their entities, may be new to train."
                )
                raise
        scores = require_shape(scores, len(subject), self.history.num_entities, device)
        require_numbers(scores)
        return scores

    def signature(self, model: Model) -> list[list[float]]:
        """A few scores, by which a later class is known to be the same."""
        rows = slice(None, None, max(len(self.answers) // _SIGNED_QUERIES, 1))
        scores = _finite(self.scores(model))[rows]
        spread = scores[:, :: max(scores.size(1) // _SIGNED_SCORES, 1)]
        own = scores.gather(1, self.answers[rows].unsqueeze(1))
        return torch.cat([spread, own, scores.logsumexp(1, keepdim=True)], dim=1).tolist()
