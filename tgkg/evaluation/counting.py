"""The rank of an answer among all candidates."""

import torch
from torch import Tensor

from tgkg.devices import profile
from tgkg.errors import InputError

_NARROWEST_BLOCK = 256


def candidate_blocks(scores: Tensor) -> tuple[Tensor, ...]:
    """``scores`` in blocks of candidates, so that temporaries stay in a CPU's cache."""
    cells = profile(scores.device).compared_cells
    return scores.split(max(cells // max(len(scores), 1), _NARROWEST_BLOCK), dim=1)


def require_numbers(scores: Tensor) -> None:
    """Refuses scores that hold a NaN."""
    if scores.amax().isnan():
        raise InputError("A score is NaN, so the candidates cannot be ranked. Train with a lower lr.")


def with_finite_best(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Scores with a softmax, and the best ``[queries, 1]``. Where that is infinite, its equals share all."""
    top = scores.amax(1, keepdim=True)
    is_infinite = top.isinf()
    if not is_infinite.any():
        return scores, top
    shared = torch.zeros_like(scores).masked_fill_(scores != top, -torch.inf)
    return torch.where(is_infinite, shared, scores), top.masked_fill(is_infinite, 0)


def ranks(scores: Tensor, answers: Tensor, removed: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The filtered and the raw rank of each answer, from 1. Ties get the mean rank.

    Args:
        scores: ``[queries, candidates]``; higher is better. A NaN is an error.
        answers: The right candidate of each query.
        removed: Distinct pairs ``[2, pairs]`` of a query and a candidate that the filter removes.
            A query's own answer is never removed.
    """
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    require_numbers(scores)
    target = scores.gather(1, answers.unsqueeze(1))  # [queries, 1]
    # Each sign is +1 for a candidate above the answer, 0 for a tie and -1 for one below.
    signs = torch.stack([(block - target).sign_().sum(1) for block in candidate_blocks(scores)]).sum(0)
    raw = (signs.double() + scores.size(1) + 1) / 2
    if removed is None:
        return raw, raw
    query, candidate = removed
    removed_signs = (scores[query, candidate] - target[query, 0]).sign()  # [pairs]
    half_places = (removed_signs + 1) * (candidate != answers[query])  # what each cost the answer
    return raw.index_add(0, query, half_places.double(), alpha=-0.5), raw
