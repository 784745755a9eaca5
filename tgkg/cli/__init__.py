"""The ``tgkg`` command. Commands import what they need when they run, so that ``--help`` is instant."""

import io
import logging
import sys
import warnings
from contextlib import suppress
from typing import Annotated

import typer

from tgkg import __version__
from tgkg.cli import data, forecasts, research, runs, splime, studies
from tgkg.errors import InputError, printable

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
    forecasts.forecast,
    forecasts.backtest,
    forecasts.surprises,
    research.evaluate,
    runs.predict,
    data.update,
    runs.retrain,
    runs.average,
    runs.export,
    splime.splime,
    studies.report,
    studies.tune,
    research.compare,
    research.check,
):
    app.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"tgkg {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


class _Notices(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(record.getMessage())


def _run(arguments: list[str] | None) -> None:
    try:
        try:
            app(arguments, prog_name="tgkg")
        finally:
            sys.stdout.flush()
    except MemoryError:
        raise InputError("There is too little memory. Use less data, or a longer --step.") from None
    except OSError as error:
        cause = error.strerror or error
        if error.filename is not None:
            raise InputError(f"Cannot use {error.filename}: {cause}.") from error
        with suppress(OSError):
            sys.stdout.close()  # or Python would try to flush it again on exit
        raise InputError(f"Cannot print the result: {cause}. Any change to a run is saved.") from error


def main(arguments: list[str] | None = None) -> None:
    """Runs one command. A user's mistake gets one message and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal keeps its encoding; files and pipes get UTF-8
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    warnings.filterwarnings("ignore", "`torch.jit.script` is")  # importing PyG calls it
    logger = logging.getLogger("tgkg")
    notices = logging.StreamHandler()
    notices.setFormatter(_Notices())
    logger.addHandler(notices)
    logger.setLevel(logging.INFO)
    try:
        _run(arguments)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        logger.removeHandler(notices)
