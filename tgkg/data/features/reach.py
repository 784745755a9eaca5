"""Entities near a subject: two hops away, or alike in name."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.data.features.names import NameWords
from tgkg.data.features.tables import TraceTables, squash
from tgkg.data.features.walks import Walks
from tgkg.data.history import History
from tgkg.data.index import add_rows, distinct, rank_within


class Reach:
    """Walks s → x → o, where x is a neighbour of s or has a name like s's.

    The arguments are those of :class:`~tgkg.data.HistoryFeatures`.
    """

    def __init__(self, history: History, tables: TraceTables, named: int, hops: int, window: int) -> None:
        self.size, self.hops = history.num_entities, hops
        self.walks = Walks(history, tables.decay, tables.walks, window // (1 + tables.decay.two_sided))
        self.words = history.index(NameWords, named) if named else None

    def __call__(
        self, subject: Tensor, time: Tensor, hidden: Tensor | None, met: Tensor, met_traces: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The pairs that are reached, and their inputs. A pair's key is ``subject's number * entities + o``.

        Args:
            subject: The subjects.
            time: The step of each.
            hidden: An entry to leave out for each.
            met: The sorted keys of the pairs that have a fact.
            met_traces: Their traces.

        Returns:
            Sorted keys; and the walks through neighbours, those through names, the cosine, and o = s.
        """
        size, count, walks = self.size, len(subject), self.walks.channels.size(1)
        first = (met_traces @ self.walks.channels).log1p_()
        near = (rank_within(met // size, first.sum(1)) < self.hops).nonzero()[:, 0]
        owner, via, first = met[near] // size, met[near] % size, first[near]
        first = F.pad(first / (add_rows(first, owner, count) + 0.1)[owner], (0, walks))
        alike, cosine = met[:0], first[:0, 0]
        if self.words is not None:
            named, other, cosine = self.words.similar(subject)
            alike, weight = named * size + other, cosine.square() * (other != subject[named])
            near = (rank_within(named, weight) < self.hops // 2).nonzero()[:, 0]
            named, other, weight = named[near], other[near], weight[near]
            weight = weight / add_rows(weight, named, count).clamp_(min=1)[named]
            owner, via = torch.cat([owner, named]), torch.cat([via, other])
            first = torch.cat([first, F.pad(weight.unsqueeze(1).expand(-1, walks), (walks, 0))])
        walker, destination, second = self.walks.step(
            via, time[owner], None if hidden is None else hidden[owner]
        )
        itself = torch.arange(count, device=subject.device) * size + subject
        parts = [owner.index_select(0, walker) * size + destination, alike, itself]
        keys, position = distinct(torch.cat(parts))
        walked, named, itself = position.split([len(part) for part in parts])
        first, second = first.T.contiguous(), second.T.contiguous()
        chances = first.new_zeros(2 * walks + 2, len(keys))
        for walk in range(2 * walks):  # one at a time, as a CPU is slow on short rows
            chances[walk].index_add_(
                0, walked, first[walk].index_select(0, walker).mul_(second[walk % walks])
            )
        values = squash(chances, 1000).T.contiguous()
        values[named, -2], values[itself, -1] = cosine, 1.0
        return keys, values
