"""Trace's network: from the features of history to logits."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tgkg.data.features.inputs import Features
from tgkg.data.features.tables import BROAD, WALKS, decay_for
from tgkg.data.index import add_rows
from tgkg.nn.all_entity import in_candidate_blocks
from tgkg.nn.bit_dropout import BitDropout
from tgkg.nn.products import VaryingLinear, linear, with_spare_rows
from tgkg.torch_private import reshaped


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(VaryingLinear(inputs, hidden), nn.SiLU(), VaryingLinear(hidden, outputs))


def small_table(rows: int, width: int) -> nn.Parameter:
    """Vectors with small random entries."""
    return nn.Parameter(torch.randn(rows, width) * 0.1)


def _shares(logits: Tensor, group: Tensor, groups: int) -> Tensor:
    """A softmax within each group. PyG has one, but importing PyG would double a prediction's start-up."""
    top = logits.new_zeros(groups).scatter_reduce_(0, group, logits.detach(), "amax", include_self=False)
    odds = (logits - top.index_select(0, group)).clamp(min=-60).exp()
    return odds / add_rows(odds, group, groups).index_select(0, group)


class _Asinh(torch.autograd.Function):
    """``asinh``, for which torch has no vectorised CPU kernel."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        root = (x * x).add_(1).sqrt_()
        ctx.save_for_backward(root)
        return x.abs().add_(root).log_().copysign_(x)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> Tensor:
        return slope / ctx.saved_tensors[0]


class _WeighedCells(torch.autograd.Function):
    """``weights[query] · values[row]`` for cells sorted by query. It keeps no gathered rows."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, query: Tensor, row: Tensor, values: Tensor) -> Tensor:
        first = torch.searchsorted(query, torch.arange(len(weights), device=query.device))
        ctx.save_for_backward(first, row, values)
        total = weights.new_zeros(len(row))
        for weight, value in zip(weights.T.contiguous(), values.T.contiguous(), strict=True):
            total.addcmul_(weight.index_select(0, query), value.index_select(0, row))
        return total

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        first, row, values = ctx.saved_tensors
        return F.embedding_bag(row, values, first, mode="sum", per_sample_weights=slope), None, None, None


class TraceNetwork(nn.Module):
    """Gives every candidate a cheap score, and adds an MLP's for those that the subject has met.

    Args:
        task: Decides the widths of the features.
        num_relations: The number of relations, with inverses.
        dim: The width of the context and of messages.
        vector_dim: The width of entity vectors.
        dropout: The dropout on those vectors and on the mix of relations.
    """

    def __init__(self, task: str, num_relations: int, dim: int, vector_dim: int, dropout: float) -> None:
        super().__init__()
        full, broad, reach = decay_for(task).channels, len(BROAD[task]), 2 * len(WALKS[task]) + 2
        self.dropout = BitDropout(dropout)
        self.asked, self.mix = small_table(num_relations, dim), nn.Linear(num_relations, dim)
        self.context = _mlp(2 * full + dim, 2 * dim, dim)
        self.relations = small_table(num_relations, vector_dim)
        self.query = _mlp(2 * vector_dim + dim, 2 * vector_dim, vector_dim)
        self.weigh = nn.Linear(dim, 2 * broad + reach)
        self.link, self.gate = _mlp(full, 2 * dim, dim), nn.Linear(dim, dim)
        self.linked, self.kinds = small_table(num_relations, dim), nn.Parameter(torch.randn(3, dim))
        self.pair_input = VaryingLinear(dim + 4 * full + reach + 1, 2 * dim, bias=False)
        self.pair_context = nn.Linear(dim, 2 * dim)
        self.rival_key, self.rivals = nn.Linear(2 * dim, 1), nn.Linear(2 * dim + 1, 2 * dim)
        self.standing, self.pair_output = small_table(2, 2 * dim), _mlp(2 * dim, 2 * dim, 1)

    def forward(self, subject: Tensor, relation: Tensor, inputs: Features, vectors: Tensor | None) -> Tensor:
        """The logits ``[queries, columns]``, and then some spare rows, which would cost a copy to cut off.

        ``subject`` holds columns, and ``vectors`` has a row for each.
        """
        asked = self.asked.index_select(0, relation)
        mixed = asked + 0.3 * self.mix(self.dropout(inputs.mix))
        context = asked + self.context(torch.cat([inputs.context, mixed], dim=1))
        logits, columns = self._cheap(subject, relation, context, inputs, vectors), inputs.activity.size(1)
        met = inputs.pairs.query * columns + inputs.pairs.column
        cheap = logits.index_select(0, met)
        pairs = self._pairs(relation, context, cheap, inputs)
        extra = self.pair_output(
            self._among_rivals(pairs, cheap, inputs.pairs.query, len(subject)).add_(pairs)
        )
        return logits.index_add_(0, met, extra.float()[:, 0]).view(-1, columns)

    def _cheap(
        self, subject: Tensor, relation: Tensor, context: Tensor, inputs: Features, vectors: Tensor | None
    ) -> Tensor:
        """Flat logits: the inputs that all candidates have, weighted by the context, and a dot product."""
        weights, (times, columns, broad) = self.weigh(context).float(), inputs.activity.shape
        # Each query's weights stand in the block of its own time, so one product serves all times.
        left = (F.one_hot(inputs.moment, times).unsqueeze(2) * weights[:, None, broad : 2 * broad]).flatten(1)
        right = inputs.activity.transpose(0, 1).flatten(1)
        if vectors is not None:
            drop, source, by = (
                self.dropout,
                vectors.index_select(0, subject),
                self.relations.index_select(0, relation),
            )
            query = drop(self.query(torch.cat([drop(source), by, context], dim=1)) + drop(source) * by)
            left = torch.cat([left, query], dim=1)
        left = with_spare_rows(left)

        def score(block: slice) -> Tensor:
            return linear(
                left, right[block] if vectors is None else torch.cat([right[block], vectors[block]], 1)
            )

        logits = reshaped(in_candidate_blocks(score, right).float(), -1)
        for cells, part in (
            (inputs.answers, weights[:, :broad]),
            (inputs.reach, weights[:, 2 * broad :]),
            (inputs.fixes, weights[:, : 2 * broad]),
        ):
            if cells is not None:
                values = _WeighedCells.apply(part, cells.query, cells.row, cells.values)
                logits.index_add_(0, cells.column.add(cells.query, alpha=columns), values)
        return logits

    def _pairs(self, relation: Tensor, context: Tensor, cheap: Tensor, inputs: Features) -> Tensor:
        """A state for each entity met. Each link is gated by the context, its relation, and how that is
        related to the query's: the same, its inverse, or neither."""
        links, count = inputs.links, len(self.linked)
        linked, asked = inputs.link_relation.index_select(0, links.row), relation.index_select(0, links.query)
        kind = (linked == asked) + 2 * (linked == (asked + count // 2) % count)
        by_kind = (self.gate(context).unsqueeze(1) + self.kinds).flatten(0, 1)
        gate = by_kind.index_select(0, 3 * links.query + kind) + (3 * self.linked).index_select(0, linked)
        messages = self.link(links.values).float().index_select(0, links.row) * F.silu(gate)
        summed = _Asinh.apply(add_rows(messages, links.column, len(cheap)))
        own = self.pair_input(torch.cat([summed, inputs.pairs.values, cheap.unsqueeze(1) / 4], dim=1))
        return F.silu(self.pair_context(context).float().index_select(0, inputs.pairs.query).add_(own))

    def _among_rivals(self, pairs: Tensor, cheap: Tensor, query: Tensor, queries: int) -> Tensor:
        """What a pair learns from its query's others: their weighted mean, their number, and its share."""
        share = _shares(self.rival_key(pairs).float()[:, 0] + cheap, query, queries).unsqueeze(1)
        count = add_rows(torch.ones_like(share), query, queries).log1p() / 3
        rivals = self.rivals(torch.cat([add_rows(pairs * share, query, queries), count], dim=1))
        standing = torch.cat([3 * share, (share + 1e-4).log() / 4], dim=1)
        return rivals.float().index_select(0, query).add_(linear(standing, self.standing.T, varying=True))
