"""The strongest paths through the layers of one query's graph."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tgkg.data.index import matches
from tgkg.models.base import Evidence
from tgkg.transforms.expansion import Hop

_BEAM_PER_REASON = 16  # many paths are one chain of facts with other self-loops
_BEAM_GROWTH = 4


class _Layer(NamedTuple):
    """A hop's edges, sorted by target. Each field is ``[edges]``."""

    target: Tensor
    source: Tensor
    entry: Tensor  # in the history, or -1 for a self-loop
    weight: Tensor
    through: Tensor  # the weight of the best path from the subject that ends with this edge


class PathSearch:
    """Finds the paths from the subject whose product of edge weights is greatest.

    It walks back from an answer. The best weight from the subject to every node is known, so a beam of
    ``k`` partial paths holds exactly the ``k`` best.

    Args:
        hops: The graph of one query.
        weights: The weight of each edge, for each hop.
        entry: The position in the history of each position that the hops name.
        row: For each position in the history, an id that it shares with its inverse.
    """

    def __init__(self, hops: Sequence[Hop], weights: Sequence[Tensor], entry: Tensor, row: Tensor) -> None:
        self.entity = hops[-1].entity
        self.row = row
        self.layers = []
        best = weights[0].new_ones(1)  # [nodes]: the weight of the best path to each
        for hop, weight in zip(hops, weights, strict=True):
            source, target = hop.edge_index
            entries = torch.cat([entry[hop.position], source.new_full((len(best),), -1)])
            through = best[source] * weight
            best = best.new_zeros(len(hop.entity)).scatter_reduce(0, target, through, "amax")
            target, order = target.sort(stable=True)
            self.layers.append(_Layer(target, source[order], entries[order], weight[order], through[order]))

    def strongest(self, answer: int, top: int) -> list[Evidence]:
        """Up to ``top`` chains of facts that end at ``answer``, strongest first.

        A chain counts once, wherever its self-loops are. One that goes back along a fact says no more than
        its shortcut, and is left out.
        """
        beam = _BEAM_PER_REASON * top
        while True:
            strength, chains = self._best_paths(answer, beam)
            found: dict[tuple[int, ...], float] = {}
            columns = strength.tolist(), chains.tolist(), self.row[chains].tolist()
            for value, chain, rows in zip(*columns, strict=True):
                facts = {row: entry for row, entry in zip(rows, chain, strict=True) if entry >= 0}
                steps = len(chain) - chain.count(-1)
                if 0 < len(facts) == steps:  # no fact is used twice
                    found.setdefault(tuple(facts.values()), value)
            if len(found) >= top or len(chains) < beam:
                return [Evidence(value, list(facts)) for facts, value in found.items()][:top]
            beam *= _BEAM_GROWTH

    def _best_paths(self, answer: int, beam: int) -> tuple[Tensor, Tensor]:
        """The weights of the ``beam`` best paths, in order, and their entries, with -1 for a self-loop."""
        node = (self.entity == answer).nonzero().flatten()
        strength = torch.ones(len(node), device=node.device)
        chains = node.new_empty(len(node), 0)  # [paths, hops walked back]
        for target, source, entries, weight, through in reversed(self.layers):
            path, edge = matches(target, node)
            kept = (strength[path] * through[edge]).argsort(descending=True, stable=True)[:beam]
            path = path[kept]
            edge = edge[kept]
            node = source[edge]
            strength = strength[path] * weight[edge]
            chains = torch.cat([entries[edge].unsqueeze(1), chains[path]], dim=1)
        return strength, chains
