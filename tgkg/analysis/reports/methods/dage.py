"""DAGE's paths."""

from itertools import pairwise

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

from tgkg.analysis.reports.drawing import (
    FAINT,
    GREY,
    INK,
    WIDE,
    NoPicture,
    colour,
    label,
    new_figure,
    time_label,
)
from tgkg.analysis.reports.methods.common import as_map, model_of
from tgkg.analysis.reports.samples import Sample, sample_predictions
from tgkg.data.calendar import Calendar
from tgkg.models.dage.model import DAGE
from tgkg.run.run import Run

_FAN = 0.11  # the share of the width in which paths fan out to their rows, and in again


def _path_graph(sample: Sample, calendar: Calendar) -> nx.DiGraph:
    """One row for each path. A node is its own place, and one without a text is a bend."""
    graph = nx.DiGraph()
    row = 0
    start = (0, -(sum(len(answer.reasons) for answer in sample.answers) - 1) / 2)
    graph.add_node(start, text=label(sample.fact["subject"], 20))
    for answer in (answer for answer in sample.answers if answer.reasons):
        end = (1, -row - (len(answer.reasons) - 1) / 2)
        graph.add_node(end, text=f"{label(answer.name, 20)}\n{answer.probability:.1%}")
        for facts in (reason["facts"] for reason in answer.reasons):
            nodes = [(x, -row) for x in np.linspace(_FAN, 1 - _FAN, len(facts) + 1)]
            nx.add_path(graph, [start, *nodes, end])
            name = sample.fact["subject"]
            row += 1
            for fact, (left, right) in zip(facts, pairwise(nodes), strict=True):
                mark, name = ("", fact["object"]) if fact["subject"] == name else ("⁻¹", fact["subject"])
                when = "" if fact["time"] is None else time_label(fact["time"], calendar)
                graph.edges[left, right]["text"] = f"{label(fact['relation'], 20)}{mark}\n{when}"
                if right != nodes[-1]:
                    graph.nodes[right]["text"] = label(name, 20)
    return graph


def reasoning_paths(run: Run) -> Figure:
    """The strongest paths from the subject of a test query to its top answers."""
    model_of(run, DAGE)
    samples = sample_predictions(run, count=6, top=3, reasons=3)
    graphs = [_path_graph(sample, run.data.calendar) for sample in samples]
    graph, sample = max(zip(graphs, samples, strict=True), key=lambda pair: len(pair[0]))
    if not graph.edges:
        raise NoPicture("No path reaches an answer of the sample queries.")
    places = {node: node for node in graph}
    rows = np.ptp([y for _, y in graph]) + 1
    figure, (axes,) = new_figure(WIDE, 1.0 + 0.45 * rows)
    nx.draw_networkx_edges(graph, places, ax=axes, edge_color=GREY, arrows=False)
    texts = nx.get_edge_attributes(graph, "text")
    plain = {"color": "white", "pad": 0.5}
    nx.draw_networkx_edge_labels(graph, places, texts, ax=axes, font_size=7.5, font_color=INK, bbox=plain)
    for node, text in nx.get_node_attributes(graph, "text").items():
        is_end = node[0] in (0, 1)
        box = {"boxstyle": "round,pad=0.4", "color": colour(0) if is_end else FAINT}
        ink = "white" if is_end else INK
        nx.draw_networkx_labels(graph, places, {node: text}, 8, ink, bbox=box, ax=axes, clip_on=False)
    axes.set_xlim(-0.08, 1.08)
    subject, relation = (label(sample.fact[part]) for part in ("subject", "relation"))
    as_map(axes, f"{subject} · {relation} · ? · {sample.fact['time']}")
    return figure
