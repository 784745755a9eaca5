"""Ranks anyone's scores on a split."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS
from tgkg.devices import profile
from tgkg.errors import InputError, require_choice
from tgkg.evaluation.calibration import top_probability
from tgkg.evaluation.counting import ranks
from tgkg.evaluation.protocol import Protocol
from tgkg.evaluation.queries import AnswerFilter, all_queries, at_random_steps
from tgkg.evaluation.ranking import Ranking

# Each chunk reads every entity's vector, so few queries would make the time grow as entities squared.
# To keep this many, a chunk may hold some times the usual number of scores.
_FEWEST_QUERIES = 128
_MOST_OVERDRAFT = 8
_MOST_QUERIES = 4096

Score = Callable[[Tensor, Tensor, Tensor], Any]
"""Takes subjects, relations and steps, and returns ``[queries, entities]`` scores as a tensor or array."""


def chunks(time: np.ndarray, num_entities: int, task: str, device: torch.device) -> Iterator[slice]:
    """Cuts queries, sorted by ``time``, so that their scores fit in memory and a forecast's share a time."""
    cells = profile(device).held_cells
    fewest = min(_FEWEST_QUERIES, _MOST_OVERDRAFT * cells // num_entities)
    size = min(max(cells // num_entities, fewest, 1), _MOST_QUERIES)
    starts = np.unique(time, return_index=True)[1].tolist() if task == "forecast" else [0]
    for first, stop in zip(starts, [*starts[1:], len(time)], strict=False):
        for start in range(first, stop, size):
            yield slice(start, min(start + size, stop))


class Evaluator:
    """Asks every fact of a split in both directions, against all entities.

    A subject query is an object query on the inverse relation, ``relation + data.num_relations``.

    Args:
        data: The data set.
        split: The split to rank.
        protocol: The rules.
        device: Where queries are handed over and ranks are counted.
        most_queries: If set, an evenly spread sample of at most this many queries is ranked.
    """

    def __init__(
        self,
        data: TemporalDataset,
        split: str = "test",
        protocol: Protocol | None = None,
        device: torch.device | str = "cpu",
        most_queries: int | None = None,
    ) -> None:
        require_choice("split", split, SPLITS)
        protocol = protocol or Protocol()
        protocol.check(data)
        self.data = data
        self.device = torch.device(device)
        known = all_queries(data, protocol)
        timed = at_random_steps(known) if protocol.intervals == "sampled" else known
        asked = np.flatnonzero(known.split == SPLITS.index(split))
        asked = asked[np.lexsort((timed.subject[asked], timed.time[asked]))]
        if most_queries is not None and len(asked) > most_queries:
            asked = asked[np.arange(most_queries) * len(asked) // most_queries]
        self.queries = timed[asked]
        self._filter = AnswerFilter(known, asked, protocol, self.device)
        columns = torch.tensor(np.stack([*self.queries.triple, *self.queries.bounds]), device=device)
        self._subject, self._relation, self.answers, *self._times = columns  # an interval has two times
        self._chunks = list(chunks(self.queries.time, data.num_entities, data.task, self.device))

    def _scores(self, score: Score, chunk: slice) -> Tensor:
        asked = self._subject[chunk], self._relation[chunk]
        parts = [torch.as_tensor(score(*asked, time[chunk]), device=self.device) for time in self._times]
        expected = (chunk.stop - chunk.start, self.data.num_entities)
        if parts[0].shape != expected:
            raise InputError(f"Scores must be [queries, entities] = {expected}, not {tuple(parts[0].shape)}.")
        return parts[0] if len(parts) == 1 else (parts[0] + parts[1]) / 2

    @torch.no_grad()
    def scores(self, score: Score) -> Tensor:
        """The scores of all queries, whose right candidates are ``answers``. Mind the memory."""
        return torch.cat([self._scores(score, chunk) for chunk in self._chunks])

    @torch.no_grad()
    def rank(self, score: Score, temperature: float | None = None) -> Ranking:
        """Ranks each answer. Under ``torch.distributed`` every process must call this, and does a share.

        Args:
            score: Called with chunks of queries in time order. A forecast's chunk has one time, and the
                function must read no fact at or after it.
            temperature: If given, the result can report calibration.
        """
        process, processes = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        # The filtered rank, the raw rank and the top probability of each query.
        result = torch.zeros(3, len(self.queries), dtype=torch.float64, device=self.device)
        for chunk in self._chunks[process::processes]:
            scores = self._scores(score, chunk)
            removed = self._filter(chunk, self._times[0][chunk])
            result[0, chunk], result[1, chunk] = ranks(scores, self.answers[chunk], removed)
            if temperature is not None:
                result[2, chunk] = top_probability(scores, temperature)
        if processes > 1:
            dist.all_reduce(result)
        rank, raw, confidence = result.cpu().numpy()
        return Ranking(self.data, self.queries, rank, raw, None if temperature is None else confidence)
