"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tgkg.errors import InputError, listed
from tgkg.models.catalogue import DEFAULT_MODEL, MODELS

Data = Annotated[
    list[str],
    Argument(metavar="DATA...", help="Table files, a benchmark's name or folder, or the sample: baseball."),
]
RunPath = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]
RunPaths = Annotated[list[Path], Argument(metavar="RUN...", help="Runs' folders.")]
Task = Annotated[str | None, Option(help="forecast (the default, where it applies) or complete.")]
_OWN = "FILE.py:Class, package.module:Class or an installed name"
ModelName = Annotated[
    str | None, Option(help=f"{listed(list(MODELS))}; or your own: {_OWN}. By default {DEFAULT_MODEL}.")
]
OwnModel = Annotated[str | None, Option(help=f"The run's class, if it is your own: {_OWN}.")]
OwnModels = Annotated[
    list[str] | None, Option("--model", help=f"A class of your own among the runs: {_OWN}.")
]
Candidates = Annotated[Path | None, Option(help="A file with the entities to rank among, one a row.")]
Preset = Annotated[str | None, Option(help="One of the model's presets. A benchmark selects its own.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a model's setting.")]
Epochs = Annotated[int | None, Option(help="The most passes over the training facts.")]
Minutes = Annotated[
    float | None, Option(help="Finish in about this time, with the best model that it allows.")
]
Seed = Annotated[int, Option(help="The seed of all random draws.")]
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. By default a GPU, if there is one.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out holds.")]
DiscardChanges = Annotated[
    bool, Option("--discard-changes", help="With --overwrite: even if that run's updates are lost.")
]
Csv = Annotated[bool, Option("--csv", help="Print CSV.")]
Json = Annotated[bool, Option("--json", help="Print one JSON value.")]

_COLUMN = "The {}'s column: a name, a position from 0, or =text for a constant."
_READER = {
    **{part: _COLUMN.format(part) for part in ("subject", "relation", "object", "time", "end")},
    **{
        f"{part}_label": f"The column of names, if --{part} holds ids."
        for part in ("subject", "relation", "object")
    },
    "weight": "The column of each row's amount, by which predict shares its probabilities.",
    "entities": "A table with the entities' kinds, attributes and other names.",
    "format": "An export's layout: icews, polecat, gdelt, acled, wikidata or tgb.",
    "date_format": "How dates are written, such as %d/%m/%Y.",
    "step": "day, week, month, year, or a length such as 15min.",
    "as_of": "The present, at which open intervals stop.",
    "encoding": "The files' text encoding.",
    "separator": "The character between cells.",
    "sheet": "The Excel sheet.",
    "last_year": "The latest year that a two-digit year can stand for.",
}
_READER_SWITCHES = {
    "header": Option(help="Whether the first row names the columns."),
    "separate_ids": Option(help="Whether subjects and objects are different things, even with the same id."),
    "multiline": Option("--multiline", help="A quoted cell may span lines that look like whole rows."),
    "skip_bad_rows": Option(
        "--skip-bad-rows", help="Leave out rows that cannot be read, and name their lines."
    ),
    "accept_jump": Option(
        "--accept-jump", help="Take times long after the others as true: they move the present."
    ),
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the table reader's options. It receives those that were given as ``reader``."""
    options: dict[str, Any] = {
        name: Annotated[str | None, Option(help=text)] for name, text in _READER.items()
    }
    options["symmetric"] = Annotated[
        list[str] | None, Option(help="A relation with no direction. Repeatable.")
    ]
    options |= {name: Annotated[bool | None, option] for name, option in _READER_SWITCHES.items()}

    @functools.wraps(command)
    def with_reader(**given: Any) -> None:
        reader = {name: value for name in options if (value := given.pop(name)) is not None}
        command(**given, reader=reader)

    kind = inspect.Parameter.KEYWORD_ONLY
    own = [p.replace(kind=kind) for p in inspect.signature(command).parameters.values() if p.name != "reader"]
    added = [inspect.Parameter(name, kind, default=None, annotation=hint) for name, hint in options.items()]
    with_reader.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    with_reader.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return with_reader


def parse_changes(changes: list[str] | None) -> dict[str, Any]:
    """The settings that ``--set`` gives."""
    pairs = [change.partition("=") for change in changes or []]
    for name, equals, _ in pairs:
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {name!r}.")
    return {name.strip().replace("-", "_"): value.strip() for name, _, value in pairs}
