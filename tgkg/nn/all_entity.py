"""Scores and cross-entropy of query vectors against a whole table of candidates."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.devices import profile
from tgkg.limits import LEAST_EXPONENT
from tgkg.nn.products import linear

Gate = tuple[Tensor, Tensor]
"""Two tables ``a [queries, k]`` and ``b [candidates, k]``. Each score is multiplied by ``σ(a · b)``."""

_EXCLUDED = -1e4  # a bias that takes a candidate out of the softmax


def in_candidate_blocks(score: Callable[[slice], Tensor], candidates: Tensor) -> Tensor:
    """``score(block)`` for blocks of ``candidates``, side by side, so that a CPU's temporaries stay small."""
    size = len(candidates)
    width = profile(candidates.device).candidate_block
    if size <= 4 * width or torch.is_grad_enabled():
        return score(slice(None))
    first = score(slice(width))
    scores = first.new_empty(len(first), size)
    for start in range(0, size, width):
        block = slice(start, start + width)
        scores[:, block] = score(block) if start else first
    return scores


def all_entity_scores(query: Tensor, candidates: Tensor, gate: Gate | None = None) -> Tensor:
    """The scores ``[queries, candidates]``: dot products, times the ``gate``."""

    def score(block: slice) -> Tensor:
        scores = linear(query, candidates[block])
        return scores if gate is None else scores * linear(gate[0], gate[1][block]).sigmoid_()

    return in_candidate_blocks(score, candidates)


def _chunk_slopes(
    products: list[Tensor], answer: Tensor, bias: Tensor | None, columns: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """A chunk's summed loss, and its gradient for each of the ``products [queries, candidates]``."""
    logits = products[0]
    gate = products[1].sigmoid_() if len(products) > 1 else None
    if gate is not None:
        logits = logits * gate
    log_chances = (logits if bias is None else logits + bias).log_softmax(1)
    loss = -log_chances.gather(1, answer).sum()
    slope = log_chances.clamp_(min=LEAST_EXPONENT).exp_().add_(columns == answer, alpha=-1)
    return loss, [slope] if gate is None else [slope * gate, slope * logits * (1 - gate)]


class _CrossEntropy(torch.autograd.Function):
    """Works out the gradients along with the loss, a chunk of queries at a time, and keeps no logits.

    ``tables`` holds the two sides of each product: the queries and the candidates, then those of any gate.
    """

    @staticmethod
    def forward(ctx: Any, target: Tensor, bias: Tensor | None, dtype: torch.dtype, *tables: Tensor) -> Tensor:
        size = len(tables[1])
        padding = -size % profile(target.device).alignment
        columns = torch.arange(size + padding, device=target.device)
        lefts = [table.to(dtype) for table in tables[::2]]  # each [queries, width]
        rights = [table.to(dtype) for table in tables[1::2]]  # each [candidates, width]
        if padding:
            bias = F.pad(tables[1].new_zeros(size) if bias is None else bias, (0, padding), value=_EXCLUDED)
            rights = [F.pad(right, (0, 0, 0, padding)) for right in rights]
        exact = torch.promote_types(dtype, torch.float32)
        loss = torch.zeros((), dtype=exact, device=target.device)
        left_parts: list[list[Tensor]] = [[] for _ in lefts]  # the gradient of each chunk
        right_sums: list[Any] = [None] * len(rights)  # the gradient so far
        rows = max(profile(target.device).held_cells // size, 1)
        for start in range(0, len(target), rows):
            answer = target[start : start + rows].unsqueeze(1)  # [rows, 1]
            chunks = [left[start : start + rows] for left in lefts]
            products = [(chunk @ right.T).to(exact) for chunk, right in zip(chunks, rights, strict=True)]
            chunk_loss, slopes = _chunk_slopes(products, answer, bias, columns)
            loss = loss + chunk_loss
            for number, slope in enumerate(slopes):
                slope = slope.to(dtype)
                left_parts[number].append(slope @ rights[number])
                part = (slope.T @ chunks[number])[:size]
                right_sums[number] = part if start == 0 else right_sums[number].to(exact).add_(part)
        gradients = []
        for parts, right_sum in zip(left_parts, right_sums, strict=True):
            gradients += [parts[0] if len(parts) == 1 else torch.cat(parts), right_sum]
        ctx.save_for_backward(*gradients)
        return loss / len(target)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        scale = slope.view(1, 1) / len(ctx.saved_tensors[0])
        return None, None, None, *(gradient * scale for gradient in ctx.saved_tensors)


def all_entity_loss(
    query: Tensor, candidates: Tensor, target: Tensor, gate: Gate | None = None, bias: Tensor | None = None
) -> Tensor:
    """The mean cross-entropy of :func:`all_entity_scores`, in bounded memory.

    Under autocast the products are in its dtype, and the softmax in float32.

    Args:
        query: ``[queries, width]``.
        candidates: ``[candidates, width]``.
        target: The right candidate of each query.
        gate: Scales each score.
        bias: A constant added to each candidate's logits, as :func:`sample_candidates` gives it.
    """
    device = query.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else query.dtype
    with torch.autocast(device, enabled=False):
        return _CrossEntropy.apply(target, bias, dtype, query, candidates, *(gate or ()))


def sample_candidates(required: Tensor, num_entities: int, count: int) -> tuple[Tensor, Tensor]:
    """Candidates for a sampled softmax: ``required``, then ``count`` uniform draws; and a bias for each.

    With the biases, their sum of ``exp(logit)`` is an unbiased estimate of the sum over all entities.
    """
    drawn = torch.randint(num_entities, (count,), device=required.device)
    columns = torch.cat([required, drawn])
    ordered = required.sort().values
    # How often each column is required. Such copies share one weight, and a draw of one is left out.
    copies = torch.searchsorted(ordered, columns, right=True) - torch.searchsorted(ordered, columns)
    stand_ins = torch.where(copies[len(required) :] > 0, _EXCLUDED, math.log(num_entities / count))
    return columns, torch.cat([-copies[: len(required)].log(), stand_ins])
