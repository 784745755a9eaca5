"""How alike two entities have behaved so far."""

import torch
from torch import Tensor

from tgkg.data.index import TimeIndex

_SKETCH_WIDTH = 16


class Resemblance:
    """The cosine, cut at 0, between two entities' counts of each relation before a time.

    Counts are sketched with fixed random signs and summed as integers, so later facts change nothing.

    Args:
        index: The facts by subject and time.
        relation: The relation at each position of the index.
        num_relations: The number of relations.
    """

    def __init__(self, index: TimeIndex, relation: Tensor, num_relations: int) -> None:
        bits = torch.randint(2, (_SKETCH_WIDTH, num_relations), generator=torch.Generator().manual_seed(0))
        signs = (2 * bits - 1).to(relation.device, torch.int32)
        totals = signs.index_select(1, relation).cumsum(1, dtype=torch.int32)
        self.index, self.totals = index, torch.nn.functional.pad(totals, (1, 0)).T.contiguous()

    def _profile(self, entity: Tensor, time: Tensor) -> Tensor:
        return (
            self.totals[self.index.position(entity, time)] - self.totals[self.index.start(entity)]
        ).double()

    def __call__(self, entity: Tensor, other: Tensor, time: Tensor) -> Tensor:
        """A value from 0 to 1 for each pair."""
        first, second = self._profile(entity, time), self._profile(other, time)
        norms = (first.square().sum(1) * second.square().sum(1)).sqrt()
        return ((first * second).sum(1) / norms.clamp(min=1)).clamp(0, 1)
