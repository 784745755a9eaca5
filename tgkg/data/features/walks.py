"""One step of a random walk over the facts nearest in time."""

import torch
from torch import Tensor

from tgkg.data.features.traces import Decay
from tgkg.data.history import History
from tgkg.data.index import TimeIndex, add_rows, inverted, spans


class Walks:
    """Steps from an entity along its facts. Only the nearest count, so a hub costs no more than others.

    Args:
        history: The facts.
        decay: Weighs each fact.
        channels: ``[decay.channels, walks]``: the decay of each walk, as a sum of those channels.
        width: The facts to follow before the time, and as many from it on if the decay is two-sided.
    """

    def __init__(self, history: History, decay: Decay, channels: Tensor, width: int) -> None:
        self.decay, self.channels, self.width, self.twin = decay, channels, width, history.twin
        self.index = TimeIndex(history.subject, history.bounds[0])
        order = self.index.order
        self.object, self.start, self.end = (
            column.index_select(0, order) for column in (history.object, *history.bounds)
        )
        self.position = inverted(order)

    def step(self, entity: Tensor, time: Tensor, hidden: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Each step's walker, destination and chance in each walk, with ``hidden`` entries left out."""
        middle = self.index.position(entity, time)
        low, high = middle - self.width, middle + self.width * self.decay.two_sided
        skipped = [] if hidden is None else [self.position[hidden], self.position[self.twin[hidden]]]
        if skipped:  # the window grows by each entry that it skips
            early, late = torch.minimum(*skipped), torch.maximum(*skipped)
            for below, above in ((late, early), (early, late)):
                low = low - ((low <= below) & (below < middle)).long()
                high = high + ((middle <= above) & (above < high)).long()
        walker, fact = spans(
            low.clamp(min=self.index.start(entity)), high.clamp(max=self.index.start(entity + 1))
        )
        start, end, destination = (
            column.index_select(0, fact) for column in (self.start, self.end, self.object)
        )
        weights = self.decay(start, end, time.index_select(0, walker)) @ self.channels
        if skipped:
            weights *= ((fact != skipped[0][walker]) & (fact != skipped[1][walker])).unsqueeze(1)
        return (
            walker,
            destination,
            weights.div_((add_rows(weights, walker, len(entity)) + 0.1).index_select(0, walker)),
        )
