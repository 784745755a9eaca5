"""PyG's static models, scored for many queries against many candidates at once.

PyG's ``forward`` scores one triple a row. Each of its four models is also a product or a distance between a
query vector and an entity vector, which is what :class:`StaticScorer` computes, from the same weights.
"""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.nn import kge

from tgkg.nn.all_entity import all_entity_scores

StaticName = Literal["transe", "distmult", "complex", "rotate"]

_L1_TERMS = 2**27  # the backward pass of an L1 cdist holds queries × candidates × width numbers


def _rows(tables: list[torch.nn.Embedding], index: Tensor | None) -> Tensor:
    return torch.cat([t.weight if index is None else t.weight.index_select(0, index) for t in tables], dim=1)


class StaticScorer(torch.nn.Module):
    """A model of :mod:`torch_geometric.nn.kge`, whose scores it gives up to a constant.

    Args:
        name: ``transe``, ``distmult``, ``complex`` or ``rotate``.
        num_entities: The number of entities.
        num_predicates: The number of static relations, without inverses.
        dim: PyG's ``hidden_channels``.
        p_norm: The norm of TransE.

    Attributes:
        kge: The PyG model.
    """

    def __init__(self, name: str, num_entities: int, num_predicates: int, dim: int, p_norm: int = 2) -> None:
        super().__init__()
        classes = {
            "transe": kge.TransE,
            "distmult": kge.DistMult,
            "complex": kge.ComplEx,
            "rotate": kge.RotatE,
        }
        self.name = name
        self.is_product = name in ("distmult", "complex")
        self.p_norm = p_norm if name == "transe" else 2
        options = {"p_norm": float(p_norm)} if name == "transe" else {}
        self.kge = classes[name](num_entities, num_predicates, dim, **options)

    def entities(self, index: Tensor | None = None) -> Tensor:
        """The vectors of the given entities, or of all. Real parts come before imaginary ones."""
        if self.name in ("complex", "rotate"):
            return _rows([self.kge.node_emb, self.kge.node_emb_im], index)
        vectors = _rows([self.kge.node_emb], index)
        return normalize(vectors, p=self.p_norm) if self.name == "transe" else vectors

    def predicates(self, index: Tensor, inverse: Tensor) -> Tensor:
        """The vectors of predicates, negated or conjugated where ``inverse`` asks for the subject."""
        vectors = self.kge.rel_emb.weight.index_select(0, index)
        sign = 1 - 2 * inverse.unsqueeze(1).to(vectors.dtype)
        if self.name == "complex":
            return torch.cat([vectors, sign * self.kge.rel_emb_im.weight.index_select(0, index)], dim=1)
        if self.name == "rotate":
            return torch.cat([vectors.cos(), sign * vectors.sin()], dim=1)
        return sign * vectors if self.name == "transe" else vectors

    def query(self, entity: Tensor, predicate: Tensor) -> Tensor:
        """The vector that the answers to each (entity, predicate) should match."""
        if self.name == "transe":
            return entity + predicate
        if self.name == "distmult":
            return entity * predicate
        (a, b), (c, d) = entity.chunk(2, dim=1), predicate.chunk(2, dim=1)
        return torch.cat([a * c - b * d, a * d + b * c], dim=1)

    def paired(self, query: Tensor, candidates: Tensor) -> Tensor:
        """The score of each query with the candidate in its own row."""
        if self.is_product:
            return (query * candidates).sum(dim=1)
        return -torch.linalg.vector_norm(query - candidates, self.p_norm, dim=1)

    def forward(self, query: Tensor, candidates: Tensor) -> Tensor:
        """The scores ``[queries, candidates]``. Distances stay in float32 under autocast."""
        if self.is_product:
            return all_entity_scores(query, candidates)
        with torch.autocast(query.device.type, enabled=False):
            if self.p_norm == 2:
                return -torch.cdist(query, candidates, compute_mode="use_mm_for_euclid_dist")
            parts = query.split(math.ceil(_L1_TERMS / candidates.numel()))
            return -torch.cat([torch.cdist(part, candidates, p=1) for part in parts])
