"""Turning scores into probabilities."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.devices import profile
from tgkg.evaluation.counting import candidate_blocks, with_finite_best
from tgkg.limits import LEAST_EXPONENT

_FLOOR = -1e4  # stands in for a score of minus infinity
_MASKED = -9e3  # an answer this low, and this far below the best, was ruled out and not scored
_PRIOR = 1e-3  # a weak pull towards the start, which keeps weights finite when every answer is ranked first
_LEAST_WEIGHT = 1e-3  # of a lone model, whose temperature must be finite
_FEWEST_FOR_LINKS = 200  # validation queries
_BINS = 80
_BIN_WIDTH = 0.5  # of a log-probability
_LINK_PRIOR = 3.0
_STRETCH_UNIT = 0.3
_OFFSET_UNIT = 3.0
_FIRST_OFFSET = -1.0
_MOST_OFFSET = 8.0  # past this, rounding would make the best answers tie


class Calibration(NamedTuple):
    """Turns scores into logits whose softmax is each candidate's share. It keeps their order.

    With ``p = softmax(scores / temperature)``, a candidate is true with the chance ``σ(slope · log p +
    offset)``, and its share is in proportion to that. So several answers that are all but sure get equal
    shares.

    Args:
        temperature: Divides the scores.
        links: The slope and the offset of each relation, with inverses. Without them the share is ``p``.
    """

    temperature: float = 1.0
    links: Sequence[Sequence[float]] = ()

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> "Calibration":
        """That of a run's record."""
        return cls(record["temperature"], record.get("links", ()))

    def _link(self, relation: Tensor) -> tuple[Tensor, ...]:
        return torch.tensor(self.links, device=relation.device)[relation].split(1, dim=1)

    def __call__(self, scores: Tensor, relation: Tensor) -> Tensor:
        logits = with_finite_best(scores.float())[0] / self.temperature
        if not self.links:
            return logits
        slope, offset = self._link(relation)
        return F.logsigmoid(logits.log_softmax(1).mul_(slope).add_(offset))

    def top_probability(self, scores: Tensor, relation: Tensor) -> Tensor:
        """The share of each query's best candidate."""
        scores, top = with_finite_best(scores)
        blocks = candidate_blocks(scores)

        def scaled(factor: Tensor | float) -> Iterator[Tensor]:
            return (
                (block - top).mul_(factor / self.temperature).clamp_(min=LEAST_EXPONENT) for block in blocks
            )

        best = 1 / torch.stack([block.exp_().sum(1) for block in scaled(1.0)]).sum(0)
        if not self.links:
            return best
        slope, offset = self._link(relation)
        odds = best.log().unsqueeze(1) * slope + offset  # [queries, 1]: of the best
        total = torch.stack([block.add_(odds).sigmoid_().sum(1) for block in scaled(slope)]).sum(0)
        return odds[:, 0].sigmoid() / total


def _histograms(scores: Tensor, answers: Tensor, temperature: float) -> tuple[Tensor, Tensor, Tensor]:
    """The count and the mean of each query's log-probabilities in some bins, and its answer's own."""
    logs = (with_finite_best(scores)[0] / temperature).log_softmax(1).clamp_(min=-_BINS * _BIN_WIDTH)
    place = (logs / -_BIN_WIDTH).long()
    empty = logs.new_zeros(len(logs), _BINS + 1)
    counts = empty.scatter_add(1, place, logs.new_ones(()).expand_as(logs))
    return (
        counts,
        empty.scatter_add(1, place, logs) / counts.clamp(min=1),
        logs.gather(1, answers.unsqueeze(1)),
    )


def fit_calibration(scores: Tensor, relation: Tensor, answers: Tensor, num_relations: int) -> Calibration:
    """The calibration under which the ``answers`` are most likely. Rare relations follow the others."""
    from scipy.optimize import minimize

    temperature = 1 / fit_weights([scores], answers)[0]
    is_scored = ~is_masked(scores, answers).cpu()
    if is_scored.sum() < _FEWEST_FOR_LINKS:
        return Calibration(temperature)
    rows = max(min(profile(answers.device).calibrated_cells // scores.size(1), len(answers)), 1)
    chunks = zip(scores.split(rows), answers.split(rows), strict=True)
    parts = (_histograms(*chunk, temperature=temperature) for chunk in chunks)
    counts, means, own = (torch.cat(part).cpu()[is_scored] for part in zip(*parts, strict=True))
    relation = relation.cpu()[is_scored]
    # In these units each parameter bends the loss about equally, so few steps find the best.
    units = (torch.bincount(relation, minlength=num_relations + 1) + _LINK_PRIOR).rsqrt().unsqueeze(1)
    units[-1] = len(relation) ** -0.5

    def parts_of(values: Tensor) -> Tensor:
        """``[relations + 1, 2]``: how each relation departs from the shared part, and then that part."""
        return values.view(-1, 2).float() * units

    def links_of(parts: Tensor) -> Tensor:
        stretch, shift = (parts[:-1] + parts[-1]).T
        offset = (_OFFSET_UNIT * shift + _FIRST_OFFSET).clamp(-_MOST_OFFSET, _MOST_OFFSET)
        return torch.stack([(_STRETCH_UNIT * stretch).clamp(-2, 2).exp(), offset], dim=1)

    @torch.enable_grad()
    def objective(values: Sequence[float]) -> tuple[float, list[float]]:
        free = torch.tensor(values, requires_grad=True)
        parts = parts_of(free)
        slope, offset = links_of(parts)[relation].split(1, dim=1)
        total = ((means * slope + offset).clamp(min=LEAST_EXPONENT).sigmoid() * counts).sum(1, keepdim=True)
        loss = (total.log() - F.logsigmoid(own * slope + offset)).double().sum()
        loss = loss + _LINK_PRIOR * parts.square().sum() / 2
        return loss.item(), torch.autograd.grad(loss, free)[0].tolist()

    with torch.inference_mode(False):
        best = minimize(objective, [0.0] * 2 * len(units), jac=True, method="L-BFGS-B", tol=1e-5).x
    return Calibration(temperature, links_of(parts_of(torch.tensor(best))).tolist())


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
