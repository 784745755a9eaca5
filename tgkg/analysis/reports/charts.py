"""Figures that apply to every model. They read a run's stored metrics, and evaluate nothing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tgkg.analysis.reports import drawing
from tgkg.analysis.reports.drawing import GREY, HALF, WIDE, NoPicture, add_legend, colour, label, new_figure
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS
from tgkg.errors import InputError
from tgkg.run.run import Run

_BARS = 120
_RELATIONS = 20
_SPLIT_COLOURS = ("#94a3b8", "#fbbf24", "#0f766e")


def run_names(runs: Sequence[Run]) -> list[str]:
    """Each run's folder name, or else its model's. Names that repeat are numbered."""
    names = [run.path.name if run.path else run.name for run in runs]
    counts = Counter(names)
    return [
        name if counts[name] == 1 else f"{name} ({names[: position + 1].count(name)})"
        for position, name in enumerate(names)
    ]


def _styled(runs: Sequence[Run]) -> Iterator[tuple[Run, dict[str, Any]]]:
    for number, (run, name) in enumerate(zip(runs, run_names(runs), strict=True)):
        yield run, {"label": label(name, 24), "color": colour(number)}


def _test_results(runs: Sequence[Run]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """The results on test of each run and of their one baseline, with a style for each."""
    if len({run.data.fingerprint for run in runs}) != 1:
        raise InputError("This figure compares one or more runs on the same data and task.")
    results = [(run.metrics["test"], style) for run, style in _styled(runs)]
    return [*results, (runs[0].metrics["baseline"], {"label": "baseline", "color": GREY})]


def _main_span(steps: np.ndarray) -> tuple[int, int]:
    """The first and the last step, or those of the middle 98% if the rest would take most of an axis."""
    first, low, high, last = np.quantile(steps, [0, 0.01, 0.99, 1], method="nearest").tolist()
    return (low, high) if 0 < 2 * (high - low) < last - first else (first, last)


def facts_over_time(data: TemporalDataset) -> Figure:
    """The number of facts in each period, by split. An interval to be completed counts at its start."""
    figure, (axes,) = new_figure(WIDE, 2.2)
    time = data.events.time.clip(*_main_span(data.events.time))
    if outliers := int((time != data.events.time).sum()):
        axes.set_xlabel(f"The outer bars include {outliers:,} earlier and later facts.")
    gap = max(round(data.unit), 1)
    width = gap * (int(np.ptp(time)) // (gap * _BARS) + 1)
    bar = (time - time.min()) // width
    below = np.zeros(bar.max() + 1)
    centres = time.min() + np.arange(len(below)) * width + (width - gap) / 2
    for number, name in enumerate(SPLITS):
        counts = np.bincount(bar[data.split == number], minlength=len(below))
        on = counts > 0
        axes.bar(centres[on], counts[on], 0.86 * width, below[on], color=_SPLIT_COLOURS[number], label=name)
        below += counts
    axes.set(ylabel="facts", ylim=(0, 1.05 * below.max()), xmargin=0.01)
    axes.grid(False, axis="x")
    drawing.show_steps(axes, data.calendar)
    add_legend(figure)
    return figure


def learning_curves(runs: Sequence[Run]) -> Figure:
    """The training loss and the validation MRR by epoch. A ring marks the epoch that was kept."""
    if not any(run.record["log"] for run in runs):
        raise NoPicture("None of these runs was trained in epochs.")
    figure, (losses, rates) = new_figure(WIDE, 2.7, 2, sharex=True)
    for run, style in _styled(runs):
        log = run.record["log"]
        validated = {entry["epoch"]: entry["valid_mrr"] for entry in log if "valid_mrr" in entry}
        if log:
            losses.plot(
                [entry["epoch"] for entry in log], [entry["loss"] for entry in log], marker=".", **style
            )
        if validated:
            rates.plot(list(validated), list(validated.values()), marker=".", **style)
        if (kept := run.record["best_epoch"]) in validated:
            rates.plot(kept, validated[kept], "o", markersize=10, fillstyle="none", color=style["color"])
    losses.set(xlabel="epoch", ylabel="training loss")
    rates.set(xlabel="epoch", ylabel="validation MRR", ymargin=0.1)
    rates.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    add_legend(figure)
    return figure


def mrr_by_relation(runs: Sequence[Run]) -> Figure:
    """The test MRR of the 20 most frequent relations, beside the baseline's."""
    results = _test_results(runs)
    names = list(results[0][0]["by_relation"])[:_RELATIONS]
    figure, (axes,) = new_figure(WIDE, 1.0 + len(names) * max(0.3, 0.09 * len(results)))
    height = 0.76 / len(results)
    for number, (result, style) in enumerate(results):
        rates = [result["by_relation"][name]["mrr"] for name in names]
        axes.barh(np.arange(len(names)) - 0.38 + (number + 0.5) * height, rates, height, **style)
    drawing.name_rows(axes, names)
    axes.set(xlabel="test MRR", xlim=(0, 1))
    axes.grid(False, axis="y")
    add_legend(figure)
    return figure


def mrr_over_time(runs: Sequence[Run]) -> Figure:
    """The MRR in up to 40 periods of the test facts, beside the baseline's."""
    results = _test_results(runs)
    figure, (axes,) = new_figure(HALF, 3.3)
    for result, style in results:
        axes.plot([period["mrr"] for period in result["by_time"]], marker=".", **style)
    times = [drawing.time_label(period["time"], runs[0].data.calendar) for period in results[0][0]["by_time"]]
    ticks = range(0, len(times), -(-len(times) // min(7, 44 // len(max(times, key=len).split()[0]))))
    axes.set_xticks(ticks, [times[tick] for tick in ticks])
    axes.set(xlabel="start of the period", ylabel="test MRR", ymargin=0.1)
    axes.set_ylim(bottom=0)
    add_legend(figure)
    return figure


def calibration(runs: Sequence[Run]) -> Figure:
    """How often the top answer is right on test, against its probability. Areas show shares of queries."""
    figure, (axes,) = new_figure(HALF, 3.3)
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    for run, style in _styled(runs):
        bins = run.metrics["test"]["calibration"]["bins"]
        stated, right, queries = (
            np.array([part[key] for part in bins]) for key in ("confidence", "accuracy", "queries")
        )
        axes.plot(stated, right, **style)
        axes.scatter(
            stated, right, 6 + 300 * queries / queries.sum(), style["color"], alpha=0.6, linewidths=0
        )
    axes.set(xlabel="probability of the top answer", ylabel="share that is right")
    add_legend(figure)
    return figure
