"""Prints results on standard output."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tgkg.errors import printable, some_of

if TYPE_CHECKING:
    from tgkg.analysis.comparing.comparison import Comparison

_RATES = ("mrr", "hits@1", "hits@3", "hits@10", "queries")
_LISTED_NAMES = 20
_CHANGE_COLUMNS = (
    "change",
    "made",
    "facts",
    "removed",
    "closed",
    "corrected",
    "present",
    "trained",
    "source",
)


def is_first_process() -> bool:
    """Whether this process is the one that prints and writes."""
    return os.environ.get("RANK", "0") == "0"


def _text(value: Any) -> str:
    return printable(f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value))


def print_json(value: Any) -> None:
    """One JSON value."""
    if is_first_process():
        print(json.dumps(value))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], notes: Sequence[Sequence[str]] = ()
) -> None:
    """Aligned columns, never cut short. ``notes`` holds lines to print under each row."""
    lines = [[_text(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines, start=-1):
        if any(line):
            print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
        for note in notes[number] if 0 <= number < len(notes) else ():
            print(f"      {_text(note)}")


def print_summary(summary: Mapping[str, Any], as_json: bool) -> None:
    """Named values, one a line."""
    if as_json:
        return print_json(summary)

    def shown(value: Any) -> Any:
        if isinstance(value, Mapping):
            parts = {
                name: " to ".join(map(str, part)) if isinstance(part, list) else part
                for name, part in value.items()
            }
            return ", ".join(f"{name}: {_text(part)}" for name, part in parts.items()) or "none"
        if isinstance(value, list):
            texts = [" and ".join(map(repr, part)) if isinstance(part, list) else part for part in value]
            return some_of(texts, _LISTED_NAMES) or "none"
        return value

    return print_table(["", ""], [(name.replace("_", " "), shown(value)) for name, value in summary.items()])


def print_changes(changes: Sequence[Mapping[str, Any]], as_json: bool) -> None:
    """A run's list of changes."""
    if as_json:
        return print_json(changes)
    return print_table(
        _CHANGE_COLUMNS, [[change.get(name) for name in _CHANGE_COLUMNS] for change in changes]
    )


def print_metrics(
    results: Mapping[str, Any], as_json: bool, by_relation: bool = False, after_training: bool = False
) -> None:
    """What ``Run.evaluate`` returns. ``after_training``, a terminal already shows the verdict."""
    if as_json or not is_first_process():
        return print_json(results)
    test = results["test"]
    baseline = results["baseline"]
    groups = {
        "valid": results["valid"],
        "test": test,
        "test, baseline (recurrence)": baseline,
        **{f"test, {side} asked for": test[side] for side in ("objects", "subjects") if side in test},
        "test, raw": test["raw"],
        "test, repeated facts": test["repeated"],
        "test, new facts": test["new"],
        "test, unseen entities": test["unseen"],
    }
    print(f"{results['model']}: {results['protocol']}")
    for period in test.get("by_horizon", ()):
        groups[f"test, horizon {period['horizon']}"] = period
    rates = [*_RATES, "mean_error"] if "mean_error" in test else _RATES
    print_table(["", *rates], [(name, *map(group.get, rates)) for name, group in groups.items()])
    if masked := test.get("masked"):
        print(f"The model gave {masked:,} of the test answers a score of minus infinity.")
    print(
        f"Calibration error {test['calibration']['error']:.4f} at temperature {results['temperature']:.3f}."
    )
    if not (after_training and sys.stdout.isatty() and sys.stderr.isatty()):
        print(results["verdict"])
    if by_relation:
        rows = [
            (name, *(group[rate] for rate in _RATES), baseline["by_relation"][name]["mrr"])
            for name, group in test["by_relation"].items()
        ]
        print()
        print_table(["relation", *_RATES, "baseline mrr"], rows)
    return None


def print_comparison(result: "Comparison", form: str) -> None:
    """What ``tgkg.compare`` returns, as ``text``, ``markdown``, ``latex`` or ``json``."""
    from tgkg.analysis.comparing.tables import cells_of

    if not is_first_process():
        return
    if form == "json":
        rows = [{"model": name, **row} for name, row in result.rows.items()]
        summary = {
            "against": result.against,
            "metric": result.metric,
            "caption": result.caption,
            "models": rows,
        }
        print_json(json.loads(json.dumps(summary), parse_constant=lambda _: None))  # NaN is no JSON
    elif form == "text":
        print_table(result.header, [[name, *cells_of(row)] for name, row in result.rows.items()])
        print(_text(result.caption))
    else:
        print(result.to_latex() if form == "latex" else result.to_markdown(), end="")


def evidence_lines(row: Mapping[str, Any]) -> list[str]:
    """One line for each reason of a prediction."""

    def fact(parts: Mapping[str, Any]) -> str:
        when = " to ".join(
            "?" if parts[key] is None else str(parts[key]) for key in ("time", "end") if key in parts
        )
        return f"{parts['subject']} | {parts['relation']} | {parts['object']} ({when})"

    return [
        f"{reason['weight']:.3f}  {'; '.join(map(fact, reason['facts']))}"
        for reason in row.get("evidence", ())
    ]


def _step_lines(row: Mapping[str, Any]) -> list[str]:
    return [f"{step['time']}  {step['chance']:.4f}" for step in row.get("by_step", ())]


def print_predictions(rows: list[dict[str, Any]], as_json: bool, as_csv: bool) -> None:
    """Predictions or forecasts. Lists stand under their row, or in CSV on the lines of one cell."""
    header = list(dict.fromkeys(name for row in rows for name in row))
    if as_json:
        print_json(rows)
    elif not rows:
        print("There is nothing to list.", file=sys.stderr)
    elif as_csv:
        import pandas as pd

        from tgkg.io import to_csv

        flat = [
            row | {"evidence": "\n".join(evidence_lines(row)), "by_step": "\n".join(_step_lines(row))}
            for row in rows
        ]
        print(to_csv(pd.DataFrame(flat, columns=header, dtype=object)), end="")
    else:
        header = [name for name in header if name not in ("evidence", "by_step")]
        notes = [_step_lines(row) + evidence_lines(row) for row in rows]
        print_table(header, [[row.get(name) for name in header] for row in rows], notes)
