"""When and how to train against a sample of the entities."""

import logging

import torch
from torch import Tensor

from tgkg.nn.products import rounded_up

logger = logging.getLogger(__name__)

_MOST_ENTITIES = 100_000
_DRAWS = 2048


def draws_for(negatives: int, num_entities: int, most: int | None = None) -> int:
    """The entities to draw for each step's softmax, or 0 to use all.

    ``negatives`` is the setting. If it is 0, sampling starts above ``most`` entities, by default 100,000.
    """
    draws = negatives or (min(_DRAWS, num_entities // 12) if num_entities > (most or _MOST_ENTITIES) else 0)
    return draws if draws < num_entities else 0


def announce_sampling(negatives: int, num_entities: int, most: int | None = None) -> None:
    """Says so if training has switched by itself."""
    if not negatives and (draws := draws_for(negatives, num_entities, most)):
        logger.warning(
            f"With {num_entities:,} entities, training uses a sampled softmax ({draws} draws a step; see "
            "the setting negatives). Evaluation and prediction still rank all entities."
        )


def sample_entities(required: Tensor, num_entities: int, draws: int) -> tuple[Tensor, Tensor]:
    """The ``required`` entities and at least ``draws`` others, in order; and the number that each stands for.

    A sum with those weights is an unbiased estimate of the sum over all entities. The others are evenly
    spaced from a random start, and bring the total to one of few sizes.
    """
    required, device = required.unique(), required.device
    others = num_entities - len(required)
    count = min(rounded_up(len(required) + draws) - len(required), others)
    start = torch.randint(max(others, 1), ())
    place = (torch.arange(count, device=device) * others + start) // max(count, 1)
    others_before = required - torch.arange(len(required), device=device)
    drawn = place + torch.searchsorted(others_before, place, right=True)
    entities, order = torch.cat([required, drawn]).sort()
    return entities, torch.where(order < len(required), 1.0, others / max(count, 1))
