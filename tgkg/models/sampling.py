"""When and how to train against a sample of the entities."""

import logging

import torch
from torch import Tensor

from tgkg.nn.products import rounded_up
from tgkg.nn.shares import with_other_shares

logger = logging.getLogger(__name__)

_MOST_ENTITIES = 100_000
_DRAWS = 2048
_ENTITIES_PER_DRAW = 12


def usual_draws(num_entities: int) -> int:
    """The size of a sample that nobody has set."""
    return min(_DRAWS, num_entities // _ENTITIES_PER_DRAW)


def draws_for(negatives: int, num_entities: int) -> int:
    """The entities to draw for each step's softmax, or 0 to use all.

    ``negatives`` is the setting. If it is 0, sampling starts above 100,000 entities.
    """
    draws = negatives or (usual_draws(num_entities) if num_entities > _MOST_ENTITIES else 0)
    return draws if draws < num_entities else 0


def announce_sampling(negatives: int, num_entities: int) -> None:
    """Says so if training takes the sample that a default gives."""
    if 0 < (draws := draws_for(negatives, num_entities)) == usual_draws(num_entities):
        logger.warning(
            f"With {num_entities:,} entities, training uses a sampled softmax ({draws} draws a step; see "
            "the setting negatives). Evaluation and prediction still rank all entities."
        )


def sample_entities(required: Tensor, num_entities: int, draws: int) -> tuple[Tensor, Tensor]:
    """The ``required`` entities and at least ``draws`` others, in order; and the number that each stands for.

    A sum with those weights is an unbiased estimate of the sum over all entities. The others are evenly
    spaced from a random start, and bring the total to one of few sizes.
    """
    device = required.device
    required = with_other_shares(required, num_entities).unique()
    others = num_entities - len(required)
    count = min(rounded_up(len(required) + draws) - len(required), others)
    start = torch.randint(max(others, 1), ())
    place = (torch.arange(count, device=device) * others + start) // max(count, 1)  # among the others
    others_before = required - torch.arange(len(required), device=device)  # [required]
    drawn = place + torch.searchsorted(others_before, place, right=True)  # [count]: their ids
    entities, order = torch.cat([required, drawn]).sort()
    return entities, torch.where(order < len(required), 1.0, others / max(count, 1))
