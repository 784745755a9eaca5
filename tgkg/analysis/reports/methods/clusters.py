"""Maps of entity vectors, coloured by k-means."""

import numpy as np
import torch
from matplotlib.figure import Figure

from tgkg.analysis.reports.drawing import WIDE, NoPicture, add_legend, colour, commonest, label, new_figure
from tgkg.analysis.reports.methods.common import MAPPED, as_map, model_of, tsne
from tgkg.models.embedding.ttemp import TTemp
from tgkg.run.run import Run

_CLUSTERS = 8
_EXAMPLES = 3


def _cluster_map(run: Run, table: np.ndarray) -> Figure:
    """The legend names each cluster by its commonest members."""
    from sklearn.cluster import KMeans

    train = run.data.part("train")
    entities = commonest(np.concatenate([train.subject, train.object]), MAPPED)
    vectors = table[entities]
    points = tsne(vectors)
    count = min(_CLUSTERS, len(np.unique(vectors, axis=0)) // 2)
    clusters = KMeans(count, n_init=3, random_state=0).fit_predict(vectors)
    figure, (axes,) = new_figure(WIDE, 3.6)
    for number, cluster in enumerate(commonest(clusters, count)):
        inside = clusters == cluster
        names = ", ".join(label(run.data.entities[entity], 20) for entity in entities[inside][:_EXAMPLES])
        axes.scatter(points[inside, 0], points[inside, 1], 14, colour(number), linewidths=0, label=names)
    as_map(axes)
    add_legend(figure, beside=True)
    return figure


def entity_clusters(run: Run) -> Figure:
    """K-means and t-SNE of the 500 commonest entities' vectors, for any model that learns some."""
    return _cluster_map(run, run.embeddings("entities").to_numpy())


def type_clusters(run: Run) -> Figure:
    """K-means and t-SNE of T-Temp's type vectors, as head and as tail, of the 500 commonest entities."""
    model = model_of(run, TTemp)
    if not model.settings.types:
        raise NoPicture("This run has types off, so it has no type vectors.")
    types = torch.cat([model.head_types.entity_types, model.tail_types.entity_types], dim=1)
    return _cluster_map(run, types.numpy(force=True))
