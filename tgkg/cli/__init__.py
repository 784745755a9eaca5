"""The ``tgkg`` command. Commands import what they need when they run, so that ``--help`` is instant."""

import io
import logging
import sys

import typer

from tgkg.cli import data, runs, splime, studies
from tgkg.errors import InputError

app = typer.Typer(
    help="Forecast and complete temporal knowledge graphs: facts of subject, relation, object and time.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    data.describe,
    runs.train,
    runs.evaluate,
    runs.predict,
    data.update,
    runs.average,
    runs.export,
    splime.splime,
    studies.report,
    studies.tune,
):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    """Runs one command. A user's mistake gets one message and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal keeps its encoding; files and pipes get UTF-8
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    logger = logging.getLogger("tgkg")
    notices = logging.StreamHandler()
    logger.addHandler(notices)
    logger.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="tgkg")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        logger.removeHandler(notices)
