"""Trace's network: from the features of history to logits.

A query first gets a *context*. That weighs the inputs which every candidate has, for a *cheap* score. Each
*pair*, a query with a candidate that its subject has met, then gets an MLP's score on top.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tgkg.data.features.history_features import Features
from tgkg.data.features.inputs import Design, widths
from tgkg.data.features.seasons import LIFTS
from tgkg.data.index import add_rows
from tgkg.models.trace.kernels import Asinh, WeighedCells, softmax_within
from tgkg.nn.all_entity import in_candidate_blocks
from tgkg.nn.bit_dropout import BitDropout
from tgkg.nn.products import VaryingLinear, linear, with_spare_rows
from tgkg.torch_private import reshaped

_LINK_KINDS = 3  # a link's relation is another than the query's (0), the same (1), or its inverse (2)
# These bring values to a size near 1.
_MIX_SCALE = 0.3
_GATE_SCALE = 3
_SHARE_SCALE = 3
_LOGIT_UNIT = 4
_LOG_COUNT_UNIT = 3
_LEAST_SHARE = 1e-4
_FIRST_HEED = 0.5  # the weight of a lift before training


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(VaryingLinear(inputs, hidden), nn.SiLU(), VaryingLinear(hidden, outputs))


def small_table(rows: int, width: int) -> nn.Parameter:
    """Vectors with small random entries."""
    return nn.Parameter(torch.randn(rows, width) * 0.1)


class RelationTables(NamedTuple):
    """All that the network knows of particular relations."""

    asked: Tensor  # [relations, dim]: as the query's relation, in the context
    mix: Tensor  # [dim, relations]: as part of the subject's mix
    vectors: Tensor  # [relations, vector_dim]: in the product of entity vectors
    linked: Tensor  # [relations, dim]: as a link's relation


class TraceNetwork(nn.Module):
    """Gives every candidate a cheap score, and adds an MLP's for those that the subject has met.

    Args:
        design: Decides the widths of the features.
        num_relations: The number of relations, with inverses.
        dim: The width of the context and of messages.
        vector_dim: The width of entity vectors.
        dropout: The dropout on those vectors and on the mix of relations.
    """

    def __init__(self, design: Design, num_relations: int, dim: int, vector_dim: int, dropout: float) -> None:
        super().__init__()
        width = widths(design)
        hidden = 2 * dim  # of a pair's state
        self.dropout = BitDropout(dropout)
        # Saved runs depend on these names, and checkpoints on their order.
        # The context.
        self.asked = small_table(num_relations, dim)
        self.mix = nn.Linear(num_relations, dim)
        self.context = _mlp(width.context + dim, 2 * dim, dim)
        # The cheap score.
        self.relations = small_table(num_relations, vector_dim)
        self.query = _mlp(2 * vector_dim + dim, 2 * vector_dim, vector_dim)
        self.weigh = nn.Linear(dim, 2 * width.broad + width.reach + width.cycles)
        # The links of a pair.
        self.link = _mlp(width.link, 2 * dim, dim)
        self.gate = nn.Linear(dim, dim)
        self.linked = small_table(num_relations, dim)
        self.kinds = nn.Parameter(torch.randn(_LINK_KINDS, dim))
        # A pair's state, its rivals and its score.
        self.pair_input = VaryingLinear(dim + width.pair + 1, hidden, bias=False)
        self.pair_context = nn.Linear(dim, hidden)
        self.rival_key = nn.Linear(hidden, 1)
        self.rivals = nn.Linear(hidden + 1, hidden)
        self.standing = small_table(2, hidden)
        self.pair_output = _mlp(hidden, hidden, 1)
        self.cycles = width.cycles

    def relation_tables(self) -> RelationTables:
        """The learned tables. Nothing else in the network depends on which relations there are."""
        return RelationTables(self.asked, self.mix.weight, self.relations, self.linked)

    def forward(self, subject: Tensor, relation: Tensor, inputs: Features, vectors: Tensor | None) -> Tensor:
        """The logits ``[queries, columns]``, and then some spare rows, which would cost a copy to cut off.

        ``subject`` holds columns, and ``vectors`` has a row for each.
        """
        tables = self.relation_tables()
        columns = inputs.activity.size(1)
        context = self._context(relation, inputs, tables)  # [queries, dim]
        logits = self._cheap(subject, relation, context, inputs, vectors, tables)  # [rows * columns]

        place = inputs.pairs.query * columns + inputs.pairs.column  # [pairs]: where each is in the logits
        cheap = logits.index_select(0, place)  # [pairs]
        messages = self._messages(relation, context, inputs, tables)  # [pairs, dim]
        state = self._pair_states(messages, context, cheap, inputs)  # [pairs, hidden]
        state = self._among_rivals(state, cheap, inputs.pairs.query, len(subject)).add_(state)
        extra = self.pair_output(state).float()[:, 0]  # [pairs]
        if self.cycles:  # the lifts over all time, which are a pair's last inputs, count from the start
            extra = extra + _FIRST_HEED * inputs.pairs.values[:, 1 - LIFTS * self.cycles :: LIFTS].sum(1)
        return logits.index_add_(0, place, extra).view(-1, columns)

    def _context(self, relation: Tensor, inputs: Features, tables: RelationTables) -> Tensor:
        """What is asked, and what the subject has done."""
        asked = tables.asked.index_select(0, relation)  # [queries, dim]
        mix = F.linear(self.dropout(inputs.mix), tables.mix, self.mix.bias)  # [queries, dim]
        mixed = asked + _MIX_SCALE * mix
        return asked + self.context(torch.cat([inputs.context, mixed], dim=1))

    def _cheap(
        self,
        subject: Tensor,
        relation: Tensor,
        context: Tensor,
        inputs: Features,
        vectors: Tensor | None,
        tables: RelationTables,
    ) -> Tensor:
        """Flat logits: the inputs that all candidates have, weighted by the context, and a dot product."""
        times, columns, broad = inputs.activity.shape
        weights = self.weigh(context).float()  # for answers, activity, reach and the cycles
        answers, _, reach, cycles = weights.split(
            [broad, broad, inputs.reach.values.size(1), self.cycles], dim=1
        )

        # The dense part is one product for all times: a query's weights stand in the block of its own.
        at_time = F.one_hot(inputs.moment, times).unsqueeze(2)  # [queries, times, 1]
        left = (at_time * weights[:, None, broad : 2 * broad]).flatten(1)  # [queries, times * broad]
        right = inputs.activity.transpose(0, 1).flatten(1)  # [columns, times * broad]
        if vectors is not None:
            subject_x = vectors.index_select(0, subject)
            relation_x = tables.vectors.index_select(0, relation)
            left = torch.cat([left, self._query_vector(subject_x, relation_x, context)], dim=1)
        left = with_spare_rows(left)

        def score(block: slice) -> Tensor:
            candidates = right[block] if vectors is None else torch.cat([right[block], vectors[block]], 1)
            return linear(left, candidates)

        logits = reshaped(in_candidate_blocks(score, right).float(), -1)
        for cells, cell_weights in (
            (inputs.answers, torch.cat([answers, cycles + _FIRST_HEED], dim=1)),
            (inputs.reach, reach),
            (inputs.fixes, weights[:, : 2 * broad]),
        ):
            if cells is not None:
                values = WeighedCells.apply(cell_weights, cells.query, cells.row, cells.values)  # [cells]
                logits.index_add_(0, cells.column.add(cells.query, alpha=columns), values)
        return logits

    def _query_vector(self, subject_x: Tensor, relation_x: Tensor, context: Tensor) -> Tensor:
        """``[queries, vector_dim]``: what the answer's vector should be like."""
        learned = self.query(torch.cat([self.dropout(subject_x), relation_x, context], dim=1))
        return self.dropout(learned + self.dropout(subject_x) * relation_x)

    def _messages(
        self, relation: Tensor, context: Tensor, inputs: Features, tables: RelationTables
    ) -> Tensor:
        """The sum of each pair's links, each gated by the context, its relation and its kind."""
        links = inputs.links
        count = len(tables.linked)
        linked = inputs.link_relation.index_select(0, links.row)  # [links]
        asked = relation.index_select(0, links.query)  # [links]
        kind = (linked == asked) + 2 * (linked == (asked + count // 2) % count)
        gates = (self.gate(context).unsqueeze(1) + self.kinds).flatten(0, 1)  # [queries * kinds, dim]
        by_query = gates.index_select(0, _LINK_KINDS * links.query + kind)  # [links, dim]
        by_relation = (_GATE_SCALE * tables.linked).index_select(0, linked)  # [links, dim]
        gate = by_query + by_relation
        messages = self.link(links.values).float().index_select(0, links.row) * F.silu(gate)
        return Asinh.apply(add_rows(messages, links.column, len(inputs.pairs.query)))

    def _pair_states(self, messages: Tensor, context: Tensor, cheap: Tensor, inputs: Features) -> Tensor:
        """A pair's links, its own inputs and its cheap score, in its query's context."""
        own = self.pair_input(
            torch.cat([messages, inputs.pairs.values, cheap.unsqueeze(1) / _LOGIT_UNIT], dim=1)
        )
        return F.silu(self.pair_context(context).float().index_select(0, inputs.pairs.query).add_(own))

    def _among_rivals(self, state: Tensor, cheap: Tensor, query: Tensor, queries: int) -> Tensor:
        """What a pair learns from its query's others: their weighted mean, their number, and its share."""
        claim = self.rival_key(state).float()[:, 0] + cheap  # [pairs]
        share = softmax_within(claim, query, queries).unsqueeze(1)  # [pairs, 1]
        count = add_rows(torch.ones_like(share), query, queries).log1p() / _LOG_COUNT_UNIT  # [queries, 1]
        mean = add_rows(state * share, query, queries)  # [queries, hidden]
        rivals = self.rivals(torch.cat([mean, count], dim=1))  # [queries, hidden]
        standing = torch.cat([_SHARE_SCALE * share, (share + _LEAST_SHARE).log() / _LOGIT_UNIT], dim=1)
        return rivals.float().index_select(0, query).add_(linear(standing, self.standing.T, varying=True))
