"""Commands that say what will happen."""

from pathlib import Path
from typing import Annotated

from typer import Option

import tgkg
from tgkg.cli import options, output
from tgkg.errors import counted

Within = Annotated[str | None, Option(help="A number of steps, or a length such as 7d. By default one step.")]
_MEASURES = (
    "average_precision",
    "average_precision_new",
    "precision@10",
    "precision@100",
    "calibration_error",
)


def forecast(
    run: options.RunPath,
    subject: Annotated[str | None, Option(help="An entity's name.")] = None,
    relation: Annotated[str | None, Option(help="A relation's name.")] = None,
    object: Annotated[str | None, Option(help="An entity's name.")] = None,
    within: Within = None,
    time: Annotated[str | None, Option(help="The start of the window. By default the next step.")] = None,
    new: Annotated[bool, Option("--new", help="Only facts that never occurred.")] = False,
    ending: Annotated[bool, Option("--ending", help="Open intervals, by their chance to end.")] = False,
    candidates: Annotated[Path | None, Option(help="A table of facts to rank, in place of all.")] = None,
    top: Annotated[int | None, Option(help="The number of facts. By default 10, or all candidates.")] = None,
    explain: Annotated[bool, Option("--explain", help="Show the facts behind each.")] = False,
    by_step: Annotated[bool, Option("--by-step", help="Give a chance for each step too.")] = False,
    counts: Annotated[bool, Option("--counts", help="Give the expected number, with an 80% range.")] = False,
    what_if: Annotated[Path | None, Option(help="A table of facts to suppose. Nothing is saved.")] = None,
    csv: options.Csv = False,
    json: options.Json = False,
    model: options.OwnModel = None,
    device: options.Device = None,
) -> None:
    """List the likeliest facts, each with its chance to happen. Any of the three names narrows them."""
    from tgkg.chances.asking import Ask
    from tgkg.run.foresight import forecast_rows

    names = {"subject": subject, "relation": relation, "object": object}
    ask = Ask(names, within, time, new, ending, candidates, top, explain, by_step)
    output.print_predictions(forecast_rows(tgkg.load(run, model, device), ask, counts, what_if), json, csv)


def backtest(
    run: options.RunPath,
    within: Within = None,
    json: options.Json = False,
    model: options.OwnModel = None,
    device: options.Device = None,
) -> None:
    """Show how such forecasts fared on the test period, and on the facts added since."""
    results = tgkg.load(run, model, device).backtest(within)
    if json:
        return output.print_json(results)
    for title, period in (("Test period", results), ("Since training", results["since"])):
        if period is not None:
            print(
                f"{title}: {period['time']} to {period['until']}, "
                f"{counted(period['origins'], 'window')} of {counted(period['within'], 'step')}"
            )
            rows = [(name, *(period[name][key] for key in _MEASURES)) for name in ("forecast", "baseline")]
            output.print_table(["", *(key.replace("_", " ") for key in _MEASURES)], rows)
            counts = period["counts"]
            print(
                f"Counts were {counts['error']:.0%} off, "
                f"and {counts['range_holds']:.0%} lay in their 80% range.\n"
            )
    return print(results["verdict"])


def surprises(
    run: options.RunPath,
    time: Annotated[str | None, Option(help="The start of a past window. By default the last step.")] = None,
    within: Within = None,
    top: Annotated[int, Option(help="The most facts of each kind.")] = 10,
    csv: options.Csv = False,
    json: options.Json = False,
    model: options.OwnModel = None,
    device: options.Device = None,
) -> None:
    """List what happened against the odds, and what was due and did not."""
    from tgkg.run.foresight import surprise_rows

    output.print_predictions(surprise_rows(tgkg.load(run, model, device), time, within, top), json, csv)
