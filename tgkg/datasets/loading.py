"""Finds out what kind of source a user named, and loads it."""

import inspect
import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from tgkg.data.dataset import CHANGED, TASKS, TemporalDataset
from tgkg.datasets.benchmarks import benchmarks, find_benchmark
from tgkg.datasets.folders import read_folder, split_files
from tgkg.errors import InputError, require_choice, unknown
from tgkg.io.files import Source
from tgkg.io.layout import option_of
from tgkg.io.reader import give_notices, read_table

logger = logging.getLogger(__name__)

READER_OPTIONS = tuple(inspect.signature(read_table).parameters)[1:]
_SAMPLE = "baseball"
_FOR_TABLES = {"weight", "entities", "symmetric"}


def _load_named(name: str, task: str | None, options: dict[str, Any]) -> TemporalDataset | None:
    benchmark = find_benchmark(name, task)
    if benchmark is None and name.casefold() != _SAMPLE:
        return None
    if needless := [option_of(option) for option in options if option not in ("step", "as_of")]:
        raise InputError(f"{name} is built in, so it takes no {', '.join(needless)}.")
    if benchmark is not None:
        folder = benchmark.fetch()
        if changed := benchmark.changed_files(folder):
            logger.warning(
                f"In {folder}, {' and '.join(changed)} is not the published file, so figures on it "
                "are labelled as changed. Delete it to download it again."
            )
        data = read_folder(folder, benchmark.task, **options)
        return replace(data, name=benchmark.name + CHANGED * bool(changed))
    table = Path(__file__).with_name(_SAMPLE) / f"{_SAMPLE}.csv.gz"
    return replace(read_table(table, task=task or "forecast", **options), name=_SAMPLE)


def load_dataset(*sources: Source, task: str | None = None, **reader_options: Any) -> TemporalDataset:
    """Loads a benchmark, the bundled sample, a folder of splits, or tables.

    Args:
        *sources: A benchmark's name in any case, ``"baseball"``, a folder with train, valid and test files,
            or what :func:`~tgkg.read_table` reads. A file or such a folder wins over a built-in name.
        task: ``"forecast"`` or ``"complete"``. By default to forecast, if the splits allow it.
        **reader_options: The options of :func:`~tgkg.read_table`.
    """
    if task is not None:
        require_choice("task", task, TASKS)
    options = {name: value for name, value in reader_options.items() if value is not None}
    for name in options:
        require_choice("option", name, READER_OPTIONS)
    listed = [
        part for source in sources for part in (source if isinstance(source, list | tuple) else [source])
    ]
    if len(listed) == 1 and isinstance(listed[0], str | os.PathLike):
        name = os.fspath(listed[0])
        path = os.path.expanduser(name)  # noqa: PTH111 (os.path does not raise on an impossible name)
        if os.path.isdir(path) and split_files(Path(path))["train"]:  # noqa: PTH112
            if option := min(options.keys() & _FOR_TABLES, default=None):
                raise InputError(f"A folder of splits is read as it is, so it takes no {option_of(option)}.")
            folder = read_folder(Path(path), task, **options)
            give_notices(folder)
            return folder
        if not os.path.isfile(path) and (data := _load_named(name, task, options)):  # noqa: PTH113
            return data
        if not os.path.exists(path) and not set(name) & set("./\\*?"):  # noqa: PTH110
            known = dict.fromkeys([_SAMPLE, *(benchmark.name for benchmark in benchmarks())])
            raise unknown("file or data set", name, known)
    return read_table(listed, task=task or "forecast", **options)
