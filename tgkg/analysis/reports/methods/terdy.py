"""TeRDy's split of each relation into a long-term and a short-term part."""

import math

import numpy as np
import torch
from matplotlib.figure import Figure

from tgkg.analysis.reports.drawing import HALF, WIDE, add_legend, colour, name_rows, new_figure
from tgkg.analysis.reports.methods.common import MAPPED, as_map, common_relations, model_of, tsne
from tgkg.models.embedding.terdy import TeRDy
from tgkg.run.run import Run

_RELATIONS = 20
_PARTS = ("long-term", "short-term")


@torch.no_grad()
def _parts(run: Run, relations: np.ndarray) -> np.ndarray:
    """The low and the high part of each relation's vector: ``[2, relations, dim]``."""
    model = model_of(run, TeRDy)
    return torch.stack(model.split(model.relations[relations.tolist()] * math.pi)).numpy(force=True)


def relation_spectra(run: Run) -> Figure:
    """The mean amplitude at each frequency of the relations' long-term and short-term parts."""
    parts = _parts(run, common_relations(run, MAPPED))
    figure, (axes,) = new_figure(HALF, 3.3)
    for number, amplitudes in enumerate(np.abs(np.fft.rfft(parts)).mean(1)):
        axes.plot(np.fft.rfftfreq(parts.shape[2]), amplitudes, color=colour(number), label=_PARTS[number])
    axes.set(xlabel="frequency, in cycles an entry", ylabel="mean amplitude")
    add_legend(figure)
    return figure


def term_weights(run: Run) -> Figure:
    """The weights of the commonest relations' two parts, and the lengths of the weighted parts."""
    relations = common_relations(run, _RELATIONS)
    long = model_of(run, TeRDy).long_weights.numpy(force=True)[relations, 0].clip(0, 1)
    weights = np.stack([long, 1 - long])
    lengths = weights * np.linalg.norm(_parts(run, relations), axis=2)
    figure, panels = new_figure(WIDE, 1.1 + 0.25 * len(relations), 2, sharey=True)
    for axes, values, title in zip(panels, (weights, lengths), ("weight", "weight × length"), strict=True):
        for number, name in enumerate(_PARTS):
            left = number * values[0]
            axes.barh(range(len(relations)), values[number], 0.7, left, color=colour(number), label=name)
        axes.set_xlabel(title)
        axes.grid(False, axis="y")
    name_rows(panels[0], [run.data.relations[relation] for relation in relations])
    add_legend(figure)
    return figure


def term_map(run: Run) -> Figure:
    """A t-SNE map of the long-term and short-term parts of the commonest relations and their inverses."""
    relations = common_relations(run, MAPPED // 4)
    parts = _parts(run, np.concatenate([relations, relations + run.data.num_relations]))
    figure, (axes,) = new_figure(HALF, 3.3)
    for number, points in enumerate(np.split(tsne(np.concatenate(parts)), 2)):
        axes.scatter(points[:, 0], points[:, 1], 18, colour(number), alpha=0.8, label=_PARTS[number])
    as_map(axes)
    add_legend(figure)
    return figure
