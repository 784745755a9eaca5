"""When to train against a sample of the entities."""

import logging

logger = logging.getLogger(__name__)

MOST_ENTITIES = 100_000
_DRAWS = 2048


def draws_for(negatives: int, num_entities: int) -> int:
    """The entities to draw for each step's softmax, or 0 to use all. ``negatives`` is the setting."""
    draws = negatives or (_DRAWS if num_entities > MOST_ENTITIES else 0)
    return draws if draws < num_entities else 0


def announce_sampling(negatives: int, num_entities: int) -> None:
    """Says so if training has switched by itself."""
    if not negatives and draws_for(negatives, num_entities):
        logger.warning(
            f"With {num_entities:,} entities, training uses a sampled softmax ({_DRAWS} draws a step; see "
            "the setting negatives). Evaluation and prediction still rank all entities."
        )
