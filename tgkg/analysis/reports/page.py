"""The HTML of a report."""

import base64
import io
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

import tgkg
from tgkg.analysis.gallery import Picture, pictures
from tgkg.analysis.reports import charts
from tgkg.analysis.reports.drawing import HALF, NoPicture, colour
from tgkg.analysis.reports.outlook import opening
from tgkg.analysis.reports.samples import sample_predictions
from tgkg.data.summary import describe
from tgkg.errors import counted
from tgkg.run.run import Run

_CHARTS = (
    ("Learning curves", "A ring marks the epoch that was kept.", charts.learning_curves),
    (
        "MRR by relation",
        "The most frequent relations on test, both directions together.",
        charts.mrr_by_relation,
    ),
    ("MRR over the test period", "Consecutive periods of the test facts.", charts.mrr_over_time),
    (
        "Calibration",
        "The diagonal is ideal. Larger dots hold more queries.",
        charts.calibration,
    ),
)


def _data_uri(figure: Figure) -> str:
    """The figure as an SVG image whose text stays text, so that the browser's fonts draw every script."""
    image = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tgkg"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _percent(chance: float) -> str:
    """A chance in whole percent. Only a certain one reads as 0% or 100%."""
    return "<1%" if 0 < chance < 0.01 else ">99%" if 0.99 < chance < 1 else f"{chance:.0%}"


def _column(run: Run, name: str, number: int) -> dict[str, Any]:
    """What the page shows of one run."""
    return {
        "name": name,
        "colour": colour(number),
        "metrics": run.metrics,
        "settings": asdict(run.model.settings) if run.record["log"] else {},
        "epochs": len(run.record["log"]),
        "updated": run.known is not run.data,
        "samples": sample_predictions(run),
        "pictures": pictures(run),
    }


def _section(runs: Sequence[Run], within: str | int | None) -> dict[str, Any]:
    """What the page shows of the runs on one data set."""
    data = runs[0].data
    figures = []
    for title, caption, draw in _CHARTS:
        with suppress(NoPicture):
            figures.append(Picture(title, caption, draw(runs)))
    return {
        "name": data.name,
        "data": describe(data),
        "opening": opening(runs[0], within) if data.task == "forecast" else None,
        "timeline": Picture(
            "The data over time", "Facts in each period, by split.", charts.facts_over_time(data)
        ),
        "charts": figures,
        "baseline": runs[0].metrics["baseline"],
        "runs": list(map(_column, runs, charts.run_names(runs), range(len(runs)), strict=True)),
    }


def render(runs: Sequence[Run], within: str | int | None = None) -> str:
    """One self-contained page, with a section for each data set and task."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.data.fingerprint, []).append(run)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tgkg.analysis.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "data_uri": _data_uri,
        "rate": lambda value: "–" if value is None else f"{value:.3f}",
        "percent": _percent,
        "counted": counted,
        "number": "{:,}".format,
    }
    environment.tests["narrow"] = lambda figure: figure.get_figwidth() <= HALF
    with matplotlib.rc_context():
        matplotlib.rcdefaults()  # a user's style, such as a dark one or TeX, does not suit the page
        sections = [_section(group, within) for group in groups.values()]
        return environment.get_template("page.html").render(sections=sections, version=tgkg.__version__)
