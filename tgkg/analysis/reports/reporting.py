"""Writes a report, and never over a user's file unless asked."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from tgkg.analysis.reports.page import render
from tgkg.errors import InputError
from tgkg.run.loading import load_among
from tgkg.run.run import Run
from tgkg.store.files import require_new, write_file
from tgkg.training import memory


def _signed(page: bytes) -> bytes:
    """The page with its hash as a last line, by which a later report knows that nobody has changed it."""
    return page + f"\n<!-- tgkg report {hashlib.sha256(page).hexdigest()} -->".encode()


def _is_free(path: Path) -> bool:
    """Whether there is nothing at ``path``, or only an unchanged report."""
    if path.is_symlink() or not path.is_file():
        return not os.path.lexists(path)
    content = path.read_bytes()
    return content == _signed(content.rpartition(b"\n")[0])


def _default_path(folder: Path) -> Path:
    names = itertools.chain(["report.html"], (f"report-{number}.html" for number in itertools.count(2)))
    return next(folder / name for name in names if _is_free(folder / name))


def report(
    runs: Run | str | os.PathLike[str] | Sequence[Run | str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    *,
    within: str | int | None = None,
    overwrite: bool = False,
    models: Iterable[Any] = (),
    device: str | torch.device | None = None,
) -> Path:
    """Writes one HTML page about one or more runs, which needs no network, and returns its path.

    Args:
        runs: Runs or their folders. They may be on different data.
        out: The file to write. By default ``report.html`` in the first run's folder, or in the working
            folder if that run has none. There it replaces an unchanged report, and else takes a new name.
        within: The window of the opening forecast. By default a week of daily data, or the usual gap.
        overwrite: Whether to replace an existing ``out``.
        models: Your own classes among the folders, or their places.
        device: Where to load the runs. By default a GPU, if there is one.
    """
    given = [runs] if isinstance(runs, Run | str | os.PathLike) else list(runs)
    if not given:
        raise InputError("A report needs at least one run.")
    folders = [run.path if isinstance(run, Run) else Path(run) for run in given]
    if out is not None:
        require_new(Path(out), overwrite, folders)
    loaded = [run if isinstance(run, Run) else load_among(run, models, device) for run in given]
    with memory.explaining_memory_errors():
        page = _signed(render(loaded, within).encode(errors="replace"))
    path = _default_path(loaded[0].path or Path()) if out is None else Path(out)
    write_file(path, page, overwrite or out is None)
    return path
