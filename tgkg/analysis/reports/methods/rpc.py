"""RPC's relation correspondence graph, and the choices of its periodic unit."""

from collections import Counter

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tgkg.analysis.reports.drawing import (
    INK,
    WIDE,
    NoPicture,
    add_legend,
    colour,
    label,
    new_figure,
    show_steps,
)
from tgkg.analysis.reports.methods.common import as_map, common_relations, model_of
from tgkg.data.graph import TemporalGraph
from tgkg.data.history import History
from tgkg.models.evolving.model import EvolvingModel
from tgkg.run.run import Run
from tgkg.transforms.relation_correspondence_graph import RelationCorrespondenceGraph

_RELATIONS = 12
_SNAPSHOTS = 20
_FORECASTS = 12
_MEANINGS = ("same subject", "same object", "one leads into the other")


def relation_correspondence(run: Run) -> Figure:
    """Which of the commonest relations meet at an entity, and in how many of the last training snapshots."""
    if not model_of(run, EvolvingModel).settings.rcu:
        raise NoPicture("This run has rcu off, so it reads no graph of relations.")
    data = run.data
    train = run.data.part("train")
    relations = common_relations(run, _RELATIONS).tolist()
    steps = np.unique(train.time)[-_SNAPSHOTS:]
    transform = RelationCorrespondenceGraph(data.num_relations)
    train = train[np.isin(train.relation, relations) & (train.time >= steps[0])]
    meetings = Counter[tuple]()
    for step in np.unique(train.time):
        met = transform(
            TemporalGraph.from_facts(train[train.time == step], data.num_entities, data.num_relations)
        )
        meetings.update(zip(met.edge_type.tolist(), *met.edge_index.tolist(), strict=True))
    figure, (*panels, key) = new_figure(WIDE, 2.9, 4)
    numbers = {relation: number for number, relation in enumerate(relations, start=1)}
    for kind, axes in enumerate(panels):
        graph = nx.empty_graph(relations)
        graph.add_weighted_edges_from((a, b, count) for (of, a, b), count in meetings.items() if of == kind)
        places = nx.circular_layout(graph)
        widths = [2.2 * count / len(steps) for *_, count in graph.edges(data="weight")]
        nx.draw_networkx_edges(graph, places, ax=axes, width=widths, edge_color=colour(kind), alpha=0.55)
        nx.draw_networkx_nodes(graph, places, ax=axes, node_size=230, node_color=INK)
        nx.draw_networkx_labels(graph, places, numbers, 8, "white", ax=axes)
        axes.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
        as_map(axes, f"{transform.KINDS[kind]}: {_MEANINGS[kind]}")
    for relation, number in numbers.items():
        key.text(0.05, 1 - number / _RELATIONS, f"{number}  {label(data.relations[relation])}", fontsize=8.5)
    as_map(key)
    return figure


def periodic_choices(run: Run) -> Figure:
    """The snapshots that PCU chose for forecasts across the test period. The most similar is largest."""
    model = model_of(run, EvolvingModel)
    history = History.of(run.data, device=run.device)
    tested = np.unique(run.data.part("test").time)
    snapshots = history.steps.numpy(force=True)
    points: dict[str, list[tuple[int, int, int]]] = {}
    for time in tested[:: -(-len(tested) // _FORECASTS)].tolist():
        for side, choice in model.periodic_choices(time, history).items():
            back = snapshots.searchsorted(time) - snapshots.searchsorted(choice.steps)
            points.setdefault(side, []).extend((time, lag, rank) for rank, lag in enumerate(back, start=1))
    if not any(points.values()):
        raise NoPicture(
            "PCU does not act in this run. It needs a window of 3 or more, and to be switched on."
        )
    figure, (axes,) = new_figure(WIDE, 2.7)
    for number, (side, chosen) in enumerate(points.items()):
        times, lags, ranks = np.array(chosen).T
        shift = 0.3 * (number - (len(points) - 1) / 2)
        axes.scatter(times, lags + shift, 70 / ranks**1.5, colour(number), label=side)
    axes.set(xlabel="time of the forecast", ylabel="snapshots back", ylim=(0.5, model.settings.window + 0.5))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    show_steps(axes, run.data.calendar)
    add_legend(figure)
    return figure
