"""One hop of DAGE, eager or compiled."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg import torch_private
from tgkg.nn.decay_attention_conv import DecayAttentionConv
from tgkg.nn.gru import gru_gates
from tgkg.nn.lookup import look_up
from tgkg.nn.products import linear

Advance = Callable[..., tuple[Tensor, Tensor]]


def advance(
    conv: DecayAttentionConv,
    cell: torch.nn.GRUCell,
    dropout: float,
    ages: Tensor,
    state: Tensor,
    asked: Tensor,
    edge_index: Tensor,
    edge_type: Tensor,
    edge_age: Tensor,
    targets: Tensor,
) -> tuple[Tensor, Tensor]:
    """The states ``[targets, dim]`` after a hop, and the weights ``[edges]``.

    Args:
        conv: The hop's layer.
        cell: The weights that blend a node's messages with its state.
        dropout: The rate on the messages' sum.
        ages: The table that ``edge_age`` indexes.
        state: ``[sources, dim]``.
        asked: The relation of each source's query.
        edge_index: The facts, and then a self-loop for each source.
        edge_type: The relation of each edge.
        edge_age: The age of each.
        targets: One entry for each target. Only its length is read, which the compiler then lets vary.
    """
    num_sources = state.size(0)
    num_targets = targets.size(0)
    query = look_up(conv.relation, asked)  # [sources, dim]
    size = num_sources, num_targets
    incoming, (_, weights) = conv((state, None), edge_index, edge_type, edge_age, query, ages, size, True)
    # A node that was a source keeps its state, along its self-loop. A new one starts from zeros.
    loop_targets = edge_index[1].narrow(0, edge_index.size(1) - num_sources, num_sources)
    before = state.new_zeros(num_targets, state.size(1)).index_copy_(0, loop_targets, state)
    incoming = F.dropout(incoming, dropout, conv.training)  # [targets, dim]
    from_input = linear(incoming, cell.weight_ih, cell.bias_ih, varying=True).to(state.dtype)
    from_state = linear(before, cell.weight_hh, cell.bias_hh, varying=True).to(state.dtype)
    candidate, keep = gru_gates(from_input, from_state)
    return candidate.addcmul(keep, before - candidate), weights.detach().squeeze(1)


def compiled_advance() -> Advance:
    """:func:`advance`, compiled for graphs of any size: once for the first hop, once for the rest."""
    compiled = torch.compile(advance, dynamic=False, options=torch_private.options_for_varying_sizes())

    def for_any_size(
        conv: Any, cell: Any, dropout: float, ages: Tensor, *graph: Tensor
    ) -> tuple[Tensor, Tensor]:
        state, *indices = graph
        if len(state) < 2:  # a size of 1 would get code of its own; no other size is below this one
            return advance(conv, cell, dropout, ages, *graph)
        torch_private.mark_varying(state, 0)
        for index in indices:
            torch_private.mark_varying(index, index.dim() - 1)
        with torch_private.backward_without_autocast():  # the small tables stay in float32
            return compiled(conv, cell, dropout, ages, *graph)

    return for_any_size
