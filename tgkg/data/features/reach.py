"""Entities near a subject: two hops away, or alike in name."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.data.features.names import Likeness, NameWords
from tgkg.data.features.tables import Channels, Met, TraceTables, squash
from tgkg.data.features.walks import Moves, Walks, as_chances
from tgkg.data.history import History
from tgkg.data.index import add_rows, distinct, rank_within

_GAIN = 1000  # the chance of two hops is small
_COSINE, _ITSELF = -2, -1  # the last two columns, before any of peers
_MOST_MIXED = 0.01


def reach_width(channels: Channels, peers: bool = False) -> int:
    """The walks through neighbours and similar names, the cosine, whether o is s, and any through peers."""
    return (2 + peers) * len(channels.walks) + 2


def has_two_sides(history: History) -> bool:
    """Whether few facts have an object that is also a subject. Two hops then end on the side they start."""
    forward = history.relation < history.num_forward_relations
    is_mixed = torch.isin(history.object[forward], history.subject[forward])
    return bool(is_mixed.float().mean() < _MOST_MIXED)


class Reached(NamedTuple):
    """The (source, o) that are near each other."""

    key: Tensor  # [reached]: source * entities + o, in order
    values: Tensor  # [reached, reach_width]


class Reach:
    """Walks s → x → o, where x is a neighbour of s or has a name like s's.

    The arguments are those of :class:`~tgkg.data.HistoryFeatures`.
    """

    def __init__(
        self, history: History, tables: TraceTables, named: int, hops: int, window: int, peers: bool
    ) -> None:
        self.peers = peers
        self.num_entities = history.num_entities
        self.width = reach_width(tables.channels)
        self.num_walks = len(tables.channels.walks)
        self.hops = hops
        sides = 2 if tables.decay.two_sided else 1
        self.walks = Walks(history, tables.decay, tables.walk_channels, window // sides)
        self.words = history.index(NameWords, named) if named else None

    def __call__(self, subject: Tensor, time: Tensor, hidden: Tensor | None, met: Met) -> Reached:
        """What each source reaches: a ``subject`` at a ``time``, without its ``hidden`` entry."""
        sources = len(subject)
        first = self._to_neighbours(met, sources)  # s → x
        alike = Likeness(met.key[:0], met.key[:0], first.chance[:0, 0])
        if self.words is not None:
            alike = self.words.similar(subject)
            first = Moves(*map(torch.cat, zip(first, self._to_namesakes(alike, subject), strict=True)))
        skipped = None if hidden is None else hidden[first.walker]
        second = self.walks.step(first.entity, time[first.walker], skipped)  # x → o, a walker for each s → x

        keys = [
            first.walker.index_select(0, second.walker) * self.num_entities + second.entity,
            alike.owner * self.num_entities + alike.entity,
            torch.arange(sources, device=subject.device) * self.num_entities + subject,
        ]
        key, row = distinct(torch.cat(keys))
        walked_rows, alike_rows, own_rows = row.split([len(part) for part in keys])
        values = self._walked(first, second, walked_rows, len(key))
        values[alike_rows, _COSINE] = alike.cosine
        values[own_rows, _ITSELF] = 1.0
        reached = Reached(key, values)
        return self._through_peers(reached, subject, time, hidden) if self.peers else reached

    def _through_peers(
        self, reached: Reached, subject: Tensor, time: Tensor, hidden: Tensor | None
    ) -> Reached:
        """Adds the walks s → x → p → o, through the peers p that two hops reach most."""
        source, entity = reached.key // self.num_entities, reached.key % self.num_entities
        closeness = reached.values[:, : self.num_walks].sum(1) * (entity != subject[source])  # [reached]
        near = (rank_within(source, closeness) < self.hops).nonzero()[:, 0]  # [peers]
        source = source[near]
        weight = (closeness[near] * 2 / self.num_walks).expm1_().unsqueeze(1)  # as before squashing
        chance = as_chances(weight, source, len(subject))
        third = self.walks.step(entity[near], time[source], None if hidden is None else hidden[source])
        keys = [reached.key, source.index_select(0, third.walker) * self.num_entities + third.entity]
        key, row = distinct(torch.cat(keys))
        own_rows, walked_rows = row.split([len(part) for part in keys])
        walked = add_rows(third.chance.mul_(chance.index_select(0, third.walker)), walked_rows, len(key))
        return Reached(
            key, torch.cat([add_rows(reached.values, own_rows, len(key)), squash(walked, _GAIN)], dim=1)
        )

    def _to_neighbours(self, met: Met, sources: int) -> Moves:
        """First hops to the entities met most. Their chances ``[hops, 2 * walks]`` fill the left half."""
        strength = (met.traces @ self.walks.channels).log1p_()  # [met, walks]
        near = (rank_within(met.source, strength.sum(1)) < self.hops).nonzero()[:, 0]  # [hops]
        source = met.source[near]
        chance = as_chances(strength[near], source, sources)
        return Moves(source, met.entity[near], F.pad(chance, (0, self.num_walks)))

    def _to_namesakes(self, alike: Likeness, subject: Tensor) -> Moves:
        """First hops to the most similar names. Their chances, alike in every walk, fill the right half."""
        weight = alike.cosine.square() * (alike.entity != subject[alike.owner])  # [similar names]
        near = (rank_within(alike.owner, weight) < self.hops // 2).nonzero()[:, 0]  # [hops]
        source = alike.owner[near]
        weight = weight[near]
        chance = weight / add_rows(weight, source, len(subject)).clamp_(min=1)[source]
        chance = chance.unsqueeze(1).expand(-1, self.num_walks)
        return Moves(source, alike.entity[near], F.pad(chance, (self.num_walks, 0)))

    def _walked(self, first: Moves, second: Moves, row: Tensor, rows: int) -> Tensor:
        """``[rows, width]``: the squashed chances of both hops, summed into each second move's ``row``."""
        first_chance = first.chance.T.contiguous()  # [2 * walks, hops]
        second_chance = second.chance.T.contiguous()  # [walks, moves]
        total = first_chance.new_zeros(self.width, rows)
        for walk, chance in enumerate(first_chance):  # one at a time, as a CPU is slow on short rows
            both = chance.index_select(0, second.walker).mul_(second_chance[walk % self.num_walks])
            total[walk].index_add_(0, row, both)
        return squash(total, _GAIN).T.contiguous()
