"""One step of a random walk over the facts nearest in time."""

from typing import NamedTuple

import torch
from torch import Tensor

from tgkg.data.features.traces import Decay
from tgkg.data.history import History
from tgkg.data.index import TimeIndex, add_rows, inverted, spans

_SMOOTHING = 0.1  # the weight of going nowhere, so that a walk along faint facts stays faint


def as_chances(weights: Tensor, walker: Tensor, walkers: int) -> Tensor:
    """Divides ``weights [moves, walks]`` in place by the sum over each ``walker``'s moves."""
    total = add_rows(weights, walker, walkers) + _SMOOTHING  # [walkers, walks]
    return weights.div_(total.index_select(0, walker))


class Moves(NamedTuple):
    """Where some walkers can go. There are several walks, each with its own decay."""

    walker: Tensor  # [moves]
    entity: Tensor  # [moves]
    chance: Tensor  # [moves, walks]


class Walks:
    """Steps from an entity along its facts. Only the nearest count, so a hub costs no more than others.

    Args:
        history: The facts.
        decay: Weighs each fact.
        channels: ``[decay.channels, walks]``: the decay of each walk, as a sum of those channels.
        width: The facts to follow before the time, and as many from it on if the decay is two-sided.
    """

    def __init__(self, history: History, decay: Decay, channels: Tensor, width: int) -> None:
        self.decay = decay
        self.channels = channels
        self.width = width
        self.twin = history.twin
        self.index = TimeIndex(history.subject, history.bounds[0])
        order = self.index.take_order()
        self.object = history.object.index_select(0, order)
        self.start = history.bounds[0].index_select(0, order)
        self.end = self.start if history.end is None else history.bounds[1].index_select(0, order)
        self.position = inverted(order)  # [entries]: where each entry of the history stands here

    def step(self, entity: Tensor, time: Tensor, hidden: Tensor | None) -> Moves:
        """The moves of a walker at each ``entity`` and ``time``, with its ``hidden`` entry left out."""
        skipped = [] if hidden is None else [self.position[hidden], self.position[self.twin[hidden]]]
        walker, fact = spans(*self._window(entity, time, skipped))  # each [moves]
        start, end = self.start.index_select(0, fact), self.end.index_select(0, fact)
        weights = self.decay(start, end, time.index_select(0, walker)) @ self.channels  # [moves, walks]
        if skipped:
            weights *= ((fact != skipped[0][walker]) & (fact != skipped[1][walker])).unsqueeze(1)
        return Moves(walker, self.object.index_select(0, fact), as_chances(weights, walker, len(entity)))

    def _window(self, entity: Tensor, time: Tensor, skipped: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The range of each entity's nearest facts. It grows by each position in it that is ``skipped``."""
        middle = self.index.position(entity, time)
        low = middle - self.width
        high = middle + self.width * self.decay.two_sided
        if skipped:
            early, late = torch.minimum(*skipped), torch.maximum(*skipped)
            for below, above in ((late, early), (early, late)):  # the nearer one first, on each side
                low = low - ((low <= below) & (below < middle)).long()
                high = high + ((middle <= above) & (above < high)).long()
        return low.clamp(min=self.index.start(entity)), high.clamp(max=self.index.start(entity + 1))
