"""The look that all figures share. None of it uses pyplot or a display."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from tgkg.data.calendar import Calendar
from tgkg.errors import InputError

_COLOURS = ("#2563eb", "#ea580c", "#059669", "#c026d3", "#ca8a04", "#0891b2", "#dc2626", "#4c1d95")
INK = "#1f2937"
GREY = "#8b93a1"
FAINT = "#e5e7eb"
WIDE, HALF = 10.4, 5.0  # in inches: a report's whole width, and one of its two columns


class NoPicture(InputError):
    """The run lacks what a picture shows."""


def colour(number: int) -> str:
    """The colour of a series."""
    return _COLOURS[number % len(_COLOURS)]


def label(name: object, most: int = 32) -> str:
    """A user's text as matplotlib shows it literally, on one line of at most ``most`` characters."""
    text = "".join(sign if sign.isprintable() else " " for sign in str(name))
    if len(text) > most:  # long names often differ only at their end
        text = f"{text[: most - 1 - most // 3]}…{text[-(most // 3) :]}"
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def new_figure(width: float, height: float, columns: int = 1, **grid: Any) -> tuple[Figure, list[Axes]]:
    """A figure with one row of styled axes."""
    figure = Figure((width, height), layout="constrained")
    row = list(figure.subplots(1, columns, squeeze=False, **grid)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=INK, labelsize=8.5)
        axes.grid(color=FAINT, linewidth=0.6)
        axes.set_axisbelow(True)
        for text in (axes.xaxis.label, axes.yaxis.label):
            text.set(fontsize=9, color=INK)
    return figure, row


def add_legend(figure: Figure, beside: bool = False) -> None:
    """Names the series of the first axes, above the figure or beside it."""
    handles, names = figure.axes[0].get_legend_handles_labels()
    place = "outside right upper" if beside else "outside upper left"
    columns = 1 if beside else int(figure.get_figwidth() // (0.7 + 0.08 * max(map(len, names))))
    figure.legend(handles, names, loc=place, ncols=max(columns, 1), frameon=False, fontsize=8.5)  # type: ignore[call-overload]


def name_rows(axes: Axes, names: list[str]) -> None:
    """Puts one name on each whole number of the y axis, from the top down."""
    axes.set_yticks(range(len(names)), [label(name, 40) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)


def time_label(time: object, calendar: Calendar) -> str:
    """A calendar's label, without the parts of a date that its step makes the same for all."""
    same = 0 if calendar.unit != "month" else len("-01") if calendar.length % 12 else len("-01-01")
    return str(time)[: -same or None].replace("T", "\n")


def show_steps(axes: Axes, calendar: Calendar) -> None:
    """Labels an x axis of steps with their dates, which may lie outside the range of matplotlib's own."""
    axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda step, _: time_label(calendar.label(round(step)), calendar))
    )


def commonest(ids: np.ndarray, most: int) -> np.ndarray:
    """The ``most`` most frequent ids, the commonest first."""
    values, counts = np.unique(ids, return_counts=True)
    return values[np.argsort(-counts, kind="stable")[:most]]
