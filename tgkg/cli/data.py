"""Commands that read and change facts."""

import logging
from typing import Annotated, Any

from typer import Argument, Option

import tgkg
from tgkg.cli.options import Data, Json, OwnModel, RunPath, Task, reads_tables
from tgkg.cli.output import print_changes, print_summary
from tgkg.errors import InputError

logger = logging.getLogger(__name__)


@reads_tables
def describe(data: Data, reader: dict[str, Any], task: Task = None, json: Json = False) -> None:
    """Show what was read, dropped and split."""
    print_summary(tgkg.describe(tgkg.load_dataset(*data, task=task, **reader)), json)


@reads_tables
def update(
    run: RunPath,
    reader: dict[str, Any],
    data: Annotated[list[str] | None, Argument(metavar="DATA", help="Tables of facts to add.")] = None,
    remove: Annotated[list[str] | None, Option(metavar="FILE", help="A table of facts to take out.")] = None,
    undo: Annotated[bool, Option("--undo", help="Take back the last change.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would change, and change nothing.")] = False,
    show: Annotated[bool, Option("--list", help="Print the changes so far.")] = False,
    model: OwnModel = None,
    json: Json = False,
) -> None:
    """Add facts to a forecasting run's history, or correct it. Files are read as the training data was."""
    if show and (data or remove or undo):
        raise InputError("--list only prints, so give it alone.")
    loaded = tgkg.load(run, model, "cpu")
    if show:
        return print_changes(loaded.changes, json)
    outcome = loaded.update(data or None, remove=remove or None, undo=undo, dry_run=dry_run, **reader)
    if dry_run:
        logger.info("This was a dry run. Nothing was changed.")
    return print_summary(outcome.summary, json)
