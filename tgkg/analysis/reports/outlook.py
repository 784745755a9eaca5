"""The opening of a report: what will happen, what has changed, and how far to trust it."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from tgkg.analysis.gallery import Picture
from tgkg.analysis.reports.drawing import GREY, HALF, INK, add_legend, colour, new_figure, time_label
from tgkg.chances.asking import Ask
from tgkg.data.calendar import DAY
from tgkg.errors import InputError
from tgkg.run.foresight import forecast_rows, surprise_rows
from tgkg.run.run import Run

_LIKELIEST = 10
_SURPRISES = 5


def chance_against_frequency(backtest: dict[str, Any]) -> Figure:
    """How often facts happened, by the chance that they were given."""
    figure, (axes,) = new_figure(HALF, 3.4)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    for key, name, tint in (("forecast", "forecast", colour(0)), ("baseline", "repeating the past", GREY)):
        chance, frequency, facts = (
            np.array([part[of] for part in backtest[key]["bins"]]) for of in ("chance", "frequency", "facts")
        )
        axes.plot(chance, frequency, color=tint, linewidth=1.2, label=name)
        axes.scatter(
            chance, frequency, 10 + 120 * np.sqrt(facts / max(facts.sum(), 1)), color=tint, clip_on=False
        )
    axes.set(xlabel="chance given", ylabel="share that happened", xlim=(0, 1), ylim=(0, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    add_legend(figure)
    return figure


def expected_against_actual(backtest: dict[str, Any], run: Run) -> Figure:
    """The number of facts in each replayed window."""
    figure, (axes,) = new_figure(HALF, 3.4)
    windows = backtest["counts"]["windows"]
    expected, low, high, actual = (
        [window[key] for window in windows] for key in ("expected", "low", "high", "actual")
    )
    places = np.arange(len(windows))
    axes.vlines(places, low, high, color=colour(0), alpha=0.25, linewidth=9, label="80% range")
    axes.plot(places, expected, "_", color=colour(0), markersize=9, markeredgewidth=2, label="expected")
    axes.plot(places, actual, "o", color=INK, markersize=4, label="actual")
    labels = {place: time_label(window["time"], run.data.calendar) for place, window in enumerate(windows)}
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda place, _: labels.get(place, "")))
    axes.set(ylabel="facts in the window", ylim=(0, None), xlim=(-0.6, len(windows) - 0.4))
    add_legend(figure)
    return figure


def _usual_window(run: Run) -> int:
    """A week of daily data, or else the usual gap between snapshots, if the data can check twice that."""
    foresight = run.foresight
    calendar = run.data.calendar
    wanted = max(round(foresight.ticks.gap), 7 if calendar.dated and calendar.seconds == DAY else 1)
    return wanted if 2 * wanted <= foresight.fitted.longest else 1


def opening(run: Run, within: str | int | None) -> dict[str, Any]:
    """What the page shows first of a forecasting run, or under ``lacking`` why it cannot."""
    try:
        length = _usual_window(run) if within is None else within
        backtest = run.backtest(length)
        forecaster = run.foresight.forecaster
        start = run.data.calendar.label(forecaster.ticks.step(forecaster.present + 1))
        ask = Ask({}, length, start, top=_LIKELIEST)
        likeliest = forecast_rows(run, ask)
    except InputError as error:
        if within is not None:
            raise
        return {"lacking": str(error)}
    return {
        "lacking": None,
        "backtest": backtest,
        "likeliest": likeliest,
        "new": forecast_rows(run, replace(ask, new=True)),
        "count": forecast_rows(run, ask, counts=True)[0],
        "surprises": surprise_rows(run, None, length, _SURPRISES, explain=False),
        "pictures": [
            Picture(
                "Can the chances be trusted?",
                "Of the facts with a 30% chance, 30% should have happened. The dashed line is ideal.",
                chance_against_frequency(backtest),
            ),
            Picture(
                "Were the totals right?",
                "Eight times in ten, the actual number should lie in the range.",
                expected_against_actual(backtest, run),
            ),
        ],
    }
