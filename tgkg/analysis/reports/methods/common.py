"""What the methods' pictures share."""

import numpy as np
from matplotlib.axes import Axes

from tgkg.analysis.reports.drawing import NoPicture, commonest
from tgkg.models.base import Model
from tgkg.run.run import Run

MAPPED = 500
"""The most vectors that t-SNE is given."""


def model_of[Kind: Model](run: Run, kind: type[Kind]) -> Kind:
    """The run's model, which must be of this ``kind``."""
    if not isinstance(run.model, kind):
        raise NoPicture(f"This picture shows a {kind.__name__}, but the run's model is {run.name}.")
    return run.model


def common_relations(run: Run, most: int) -> np.ndarray:
    """The relations with the most training facts."""
    return commonest(run.data.part("train").relation, most)


def tsne(vectors: np.ndarray) -> np.ndarray:
    """A point in the plane for each vector."""
    from sklearn.manifold import TSNE

    if len(np.unique(vectors, axis=0)) < 3:
        raise NoPicture("There are too few different vectors for t-SNE.")
    perplexity = min(30, max((len(vectors) - 1) / 3, 1))
    return TSNE(perplexity=perplexity, init="random", max_iter=500, random_state=0).fit_transform(vectors)


def as_map(axes: Axes, title: str = "") -> None:
    """Hides the axes of a picture whose coordinates mean nothing."""
    axes.set_axis_off()
    axes.set_title(title, fontsize=9.5)
