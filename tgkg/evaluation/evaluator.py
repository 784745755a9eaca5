"""Ranks anyone's scores on a split."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS
from tgkg.data.history import History
from tgkg.data.priors import Priors
from tgkg.errors import InputError, require_choice
from tgkg.evaluation.calibration import Calibration
from tgkg.evaluation.chunking import chunks, takes_many_times
from tgkg.evaluation.counting import ranks
from tgkg.evaluation.protocol import Protocol
from tgkg.evaluation.queries import AnswerFilter, all_queries, at_random_steps
from tgkg.evaluation.ranking import Ranking
from tgkg.evaluation.targets import EntityScores, Times, target_of

Score = Callable[..., Any]
"""Takes subjects, relations, steps and perhaps a history. Returns ``[queries, entities]`` scores."""


def _takes_history(score: Score) -> bool:
    """Whether it needs a fourth argument."""
    try:
        function = score.forward if isinstance(score, torch.nn.Module) else score
        inspect.signature(function, annotation_format=Format.FORWARDREF).bind(0, 0, 0)
    except TypeError:
        return True
    return False


def require_shape(scores: Any, queries: int, entities: int, device: torch.device) -> Tensor:
    """Scores as a tensor, if they have one row a query and one column an entity."""
    shape = tuple(getattr(scores, "shape", None) or np.shape(scores))
    if shape != (queries, entities):
        raise InputError(f"Scores must be [queries, entities] = {(queries, entities)}, not {shape}.")
    return torch.as_tensor(scores, device=device)


class Evaluator:
    """Asks every fact of a split in both directions, against all entities, or as the protocol says.

    A subject query is an object query on the inverse relation, ``relation + data.num_relations``.

    Args:
        data: The data set.
        split: The split to rank.
        protocol: The rules.
        device: Where queries are handed over and ranks are counted.
        most_queries: If set, an evenly spread sample of at most this many queries is ranked.
        only: A mask of ``data.events``, outside which no fact is asked.

    Attributes:
        readable: The splits whose facts a history may hold.
    """

    def __init__(
        self,
        data: TemporalDataset,
        split: str = "test",
        protocol: Protocol | None = None,
        device: torch.device | str = "cpu",
        most_queries: int | None = None,
        only: np.ndarray | None = None,
    ) -> None:
        require_choice("split", split, SPLITS)
        self.protocol = protocol = protocol or Protocol()
        protocol.check(data)
        self.data = data
        self.device = torch.device(device)
        earlier = SPLITS[: SPLITS.index(split)] if data.task == "forecast" else ("train",)
        self.readable = (*earlier, split) if protocol.reads_own_split(data) else earlier
        self._target = target = target_of(data, split, protocol, self.device)
        known = target.askable(all_queries(data, protocol, SPLITS.index(split)))
        timed = at_random_steps(known) if protocol.intervals == "sampled" else known
        is_asked = known.split == SPLITS.index(split)
        if only is not None:
            is_asked &= only[known.row]
        if protocol.relations is not None:
            is_asked &= np.isin(
                known.relation % data.num_relations, data.relations.find_all(protocol.relations, "relation")
            )
        asked = np.flatnonzero(is_asked)
        # Queries that share their scores stand together. A time that is asked for shares nothing.
        time = np.zeros(len(asked), np.int64) if protocol.target == "time" else timed.time[asked]
        order = np.lexsort((timed.subject[asked], time))
        for most in filter(None, (protocol.sample, most_queries)):
            order = order[np.arange(min(most, len(order))) * len(order) // max(min(most, len(order)), 1)]
        asked = asked[order]
        self.queries = timed[asked]
        posed = target.posed(known)
        self._filter = AnswerFilter(posed, asked, protocol, self.device)
        self.answers = torch.tensor(posed.object[asked], device=device)
        self._asked = [  # each [4, queries]: an interval has two times
            torch.tensor(np.stack([*self.queries.triple, bound]), device=device)
            for bound in self.queries.bounds
        ]
        self._time = time[order]

    def _chunks(self, score: Score, history: History | None) -> list[slice]:
        is_mixed = history is not None and takes_many_times(score)
        return list(chunks(self._time, self._target.width, self.data.task, self.device, is_mixed))

    @cached_property
    def history(self) -> History:
        """The facts of the :attr:`readable` splits."""
        if not self.readable:
            raise InputError("No facts come before train, so it cannot be ranked in several steps.")
        return History.of(self.data, *self.readable, device=self.device).detached()

    def _reading(self, score: Score, history: History | None) -> Callable[[Tensor, Tensor, Tensor], Any]:
        """``score`` with the history that it may read."""
        if history is not None:
            return lambda *query: score(*query, history)
        forecasts = self.data.task == "forecast"
        if _takes_history(score):
            before = lru_cache(1)(self.history.before)
            cuts = self.protocol.reads_own_split(self.data)
            return lambda *query: score(*query, before(int(query[2][0])) if cuts else self.history)
        if forecasts and not self.protocol.reads_own_split(self.data):
            raise InputError(
                "This protocol hides the ranked split, and the evaluator cannot tell what your "
                "function reads. Give it a fourth argument, history, and read facts only from that."
            )
        return score

    def _scorer(
        self, score: Score, history: History | None, calibration: Calibration | None
    ) -> Callable[[slice], Tensor]:
        """Gives the scores of a chunk's candidates."""
        reading = self._reading(score, history)
        priors = cache(lambda: Priors(self.history if history is None else history))

        def of_entities(subject: Tensor, relation: Tensor, time: Tensor) -> Tensor:
            scores = require_shape(
                reading(subject, relation, time), len(subject), self.data.num_entities, self.device
            )
            return scores if calibration is None else calibration(scores, relation)

        return partial(self._scores, of_entities, priors)

    def _scores(self, score: EntityScores, priors: Callable[[], Priors], chunk: slice) -> Tensor:
        parts = [self._target.scores(score, asked[:, chunk], priors) for asked in self._asked]
        return parts[0] if len(parts) == 1 else (parts[0] + parts[1]) / 2

    @torch.no_grad()
    def scores(self, score: Score, history: History | None = None) -> Tensor:
        """The scores of all queries, whose right candidates are ``answers``. Mind the memory."""
        return torch.cat(list(map(self._scorer(score, history, None), self._chunks(score, history))))

    @torch.no_grad()
    def rank(
        self, score: Score, temperature: float | Calibration | None = None, history: History | None = None
    ) -> Ranking:
        """Ranks each answer. Under ``torch.distributed`` every process must call this, and does a share.

        Args:
            score: Called with chunks of queries in time order. A forecast's chunk has one time. If it takes a
                fourth argument, that is a :class:`~tgkg.data.History` of just the facts that it may read.
                If not, it must read no fact at or after that time.
            temperature: One, or a whole calibration. If given, the result can report calibration.
            history: The :attr:`readable` facts, to hand over whole. It spares a function that is known to
                read no later fact from indexing a new history at each time.
        """
        process, processes = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        before = None
        after = temperature if isinstance(temperature, Calibration | None) else Calibration(temperature)
        if after is not None and self.protocol.target != "entity":
            before, after = after, Calibration()  # Bayes' rule needs calibrated chances, and gives such
        scores_of = self._scorer(score, history, before)
        result = torch.zeros(5, len(self.queries), dtype=torch.float64, device=self.device)
        rank, raw, confidence, masked, error = result
        for chunk in self._chunks(score, history)[process::processes]:
            scores = scores_of(chunk)
            answers = self.answers[chunk]
            time = self._asked[0][3, chunk]
            rank[chunk], raw[chunk] = ranks(scores, answers, self._filter(chunk, time))
            masked[chunk] = scores.gather(1, answers.unsqueeze(1))[:, 0].isneginf()
            if after is not None:
                confidence[chunk] = after.top_probability(scores, self._asked[0][1, chunk])
            if isinstance(self._target, Times):
                error[chunk] = self._target.errors(scores, time)
        if processes > 1:
            dist.all_reduce(result)
        return self._ranking(result.cpu().numpy(), calibrated=after is not None)

    def _ranking(self, result: np.ndarray, calibrated: bool) -> Ranking:
        rank, raw, confidence, masked, error = result
        looks_ahead = self.protocol.multi_step and self.readable
        return Ranking(
            self.data,
            self.queries,
            rank,
            raw,
            confidence=confidence if calibrated else None,
            masked=masked > 0,
            error=error if self.protocol.target == "time" else None,
            horizon=self.queries.time - self.data.part(*self.readable).time.max() if looks_ahead else None,
            target=self.protocol.target,
        )
