"""The strongest paths through the layers of one query's graph."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from tgkg.data.index import matches
from tgkg.models.base import Evidence
from tgkg.transforms.expansion import Hop


class PathSearch:
    """Finds the paths from the subject whose product of edge weights is greatest.

    It walks back from an answer. The best weight from the subject to every node is known, so a beam of
    ``k`` partial paths holds exactly the ``k`` best.

    Args:
        hops: The graph of one query.
        weights: The weight of each edge, for each hop.
        entry: The position in the history of each position that the hops name.
    """

    def __init__(self, hops: Sequence[Hop], weights: Sequence[Tensor], entry: Tensor) -> None:
        self.entity = hops[-1].entity
        self.layers = []
        best = weights[0].new_ones(1)
        for hop, weight in zip(hops, weights, strict=True):
            source, target = hop.edge_index
            entries = torch.cat([entry[hop.position], source.new_full((len(best),), -1)])
            through = best[source] * weight
            best = best.new_zeros(len(hop.entity)).scatter_reduce(0, target, through, "amax")
            target, order = target.sort(stable=True)
            self.layers.append((target, source[order], entries[order], weight[order], through[order]))

    def strongest(self, answer: int, top: int) -> list[Evidence]:
        """Up to ``top`` distinct chains of facts that end at ``answer``, strongest first."""
        # A chain recurs once for each way to place self-loops in it, and one path may be all self-loops.
        beam = top * math.comb(len(self.layers), len(self.layers) // 2) + 1
        node = (self.entity == answer).nonzero().flatten()
        strength, chains = torch.ones(len(node), device=node.device), node.new_empty(len(node), 0)
        for target, source, entries, weight, through in reversed(self.layers):
            path, edge = matches(target, node)
            kept = (strength[path] * through[edge]).argsort(descending=True, stable=True)[:beam]
            path, edge = path[kept], edge[kept]
            node, strength = source[edge], strength[path] * weight[edge]
            chains = torch.cat([entries[edge].unsqueeze(1), chains[path]], dim=1)

        distinct: dict[tuple[int, ...], float] = {}
        for value, chain in sorted(zip(strength.tolist(), chains.tolist(), strict=True), reverse=True):
            distinct.setdefault(tuple(entry for entry in chain if entry >= 0), value)
        return [Evidence(value, list(facts)) for facts, value in distinct.items() if facts][:top]
