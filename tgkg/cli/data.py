"""Commands that read facts."""

from typing import Any

import tgkg
from tgkg.cli.options import Data, Json, RunPath, Task, reads_tables
from tgkg.cli.output import print_summary


@reads_tables
def describe(data: Data, reader: dict[str, Any], task: Task = None, json: Json = False) -> None:
    """Show what was read, dropped and split."""
    print_summary(tgkg.describe(tgkg.load_dataset(*data, task=task, **reader)), json)


@reads_tables
def update(run: RunPath, data: Data, reader: dict[str, Any], json: Json = False) -> None:
    """Add new facts to a forecasting run's history. Files are read as the training data was."""
    added = tgkg.load(run, device="cpu").update(data, **reader)
    print_summary({f"new_{name}": count for name, count in added.items()}, json)
