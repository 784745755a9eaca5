"""SpliMe's cuts."""

import numpy as np
from matplotlib.figure import Figure

from tgkg.analysis.reports.drawing import WIDE, colour, name_rows, new_figure, show_steps
from tgkg.analysis.reports.methods.common import common_relations, model_of
from tgkg.models.splime.model import SpliMe
from tgkg.run.run import Run

_RELATIONS = 20


def cuts_timeline(run: Run) -> Figure:
    """The stretches of time into which the commonest relations are cut. Each is one predicate."""
    segments = model_of(run, SpliMe).segments
    relations = common_relations(run, _RELATIONS)
    cuts = segments.cuts()
    first, last = segments.bins.span
    figure, (axes,) = new_figure(WIDE, 0.8 + 0.28 * len(relations))
    for row, relation in enumerate(relations):
        edges = np.concatenate([[first], cuts[relation], [last + 1]])
        stretches = list(zip(edges[:-1], np.diff(edges), strict=True))
        axes.broken_barh(stretches, (row - 0.35, 0.7), facecolors=[colour(0), "#a9c4f8"])
    name_rows(axes, [run.data.relations[relation] for relation in relations])
    shown = np.concatenate([cuts[relation] for relation in relations])
    if len(np.unique(shown)) > 1:  # a few stray dates must not squeeze the cuts together
        margin = int(np.ptp(shown)) // 4 + 1
        first, last = max(first, shown.min() - margin), min(last, shown.max() + margin)
    axes.set_xlim(first, last + 1)
    axes.grid(False)
    show_steps(axes, run.data.calendar)
    return figure
