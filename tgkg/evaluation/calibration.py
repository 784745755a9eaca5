"""Turning scores into probabilities."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tgkg.devices import profile
from tgkg.evaluation.counting import candidate_blocks, with_finite_best
from tgkg.limits import LEAST_EXPONENT

_FLOOR = -1e4  # stands in for a score of minus infinity
_MASKED = -9e3  # an answer this low, and this far below the best, was ruled out and not scored
_PRIOR = 1e-3  # a weak pull towards the start, which keeps weights finite when every answer is ranked first
_LEAST_WEIGHT = 1e-3  # of a lone model, whose temperature must be finite


def top_probability(scores: Tensor, temperature: float) -> Tensor:
    """The largest entry of each row of ``softmax(scores / temperature)``."""
    scores, top = with_finite_best(scores)
    blocks = candidate_blocks(scores)
    sums = [(block - top).div_(temperature).clamp_(min=LEAST_EXPONENT).exp_().sum(1) for block in blocks]
    return 1 / torch.stack(sums).sum(0)


def is_masked(scores: Tensor, answers: Tensor) -> Tensor:
    """Whether each answer was ruled out, by minus infinity or by a stand-in such as -1e9."""
    own = scores.gather(1, answers.unsqueeze(1))[:, 0]
    return own.isneginf() | (own < scores.amax(1).clamp(max=0) + _MASKED)


def fit_weights(scores: Sequence[Tensor], answers: Tensor) -> list[float]:
    """The weights w ≥ 0 for which ``softmax(Σ w · scores)`` gives the answers the highest likelihood.

    With one matrix of scores ``[queries, candidates]``, its weight is one over the best temperature. No
    weight would make a masked answer likely, so those are left out.
    """
    from scipy.optimize import minimize

    is_scored = ~torch.stack([is_masked(part, answers) for part in scores]).any(0)  # [queries]
    if not is_scored.any():
        return [1 / len(scores)] * len(scores)
    if not is_scored.all():
        scores = [part[is_scored] for part in scores]
        answers = answers[is_scored]
    rows = max(min(profile(answers.device).calibrated_cells // scores[0].size(1), len(answers)), 1)
    centred = (torch.sub(*with_finite_best(part)).clamp_(min=_FLOOR) for part in scores)
    stacked = torch.stack(list(centred))  # [models, queries, candidates]
    target = (
        stacked[:, torch.arange(len(answers), device=answers.device), answers].sum(1).double()
    )  # [models]
    start = 1 / len(scores)

    def objective(values: Sequence[float]) -> tuple[float, list[float]]:
        weights = stacked.new_tensor(values)
        loss = -(weights * target).sum()
        gradient = -target
        for block in stacked.split(rows, dim=1):
            logits = torch.tensordot(weights, block, dims=1)  # [queries, candidates]
            top = logits.amax(1, keepdim=True)
            odds = logits.sub_(top).clamp_(min=LEAST_EXPONENT).exp_()
            total = odds.sum(1, keepdim=True)
            loss = loss + (total.log() + top).double().sum()
            gradient = gradient + (block * odds.div_(total)).sum(2).double().sum(1)
        pull = weights - start
        loss = loss / len(answers) + _PRIOR * pull.square().sum() / 2
        return float(loss), (gradient / len(answers) + _PRIOR * pull).tolist()

    bounds = [(_LEAST_WEIGHT if len(scores) == 1 else 0, None)] * len(scores)
    return minimize(objective, [start] * len(scores), jac=True, bounds=bounds, tol=1e-5).x.tolist()
