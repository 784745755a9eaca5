"""The published benchmarks: where they come from and where they are kept."""

import hashlib
import logging
import os
import tempfile
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tgkg.errors import InputError

logger = logging.getLogger(__name__)

_FOLDERS = {"forecast": "forecasting", "complete": "completion"}


def data_home() -> Path:
    """``$TGKG_DATA``, or else ``tgkg`` in the user's cache folder."""
    if home := os.environ.get("TGKG_DATA"):
        return Path(home).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("tgkg")


def _has_hash(path: Path, expected: str) -> bool:
    content = path.read_bytes()
    if expected.startswith("git:"):
        return expected == "git:" + hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    return expected == hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Benchmark:
    """One benchmark for one task.

    Args:
        name: Its usual spelling.
        task: ``"forecast"`` or ``"complete"``.
        url: What stands before a file's name in its address.
        files: Each file's hash.
    """

    name: str
    task: str
    url: str
    files: dict[str, str]

    def fetch(self) -> Path:
        """Its folder, after downloading the files that the folder lacks."""
        folder = data_home() / _FOLDERS[self.task] / self.name
        for name in self.files:
            if not (folder / name).exists():
                self._download(name, folder)
        return folder

    def changed_files(self, folder: Path) -> list[str]:
        """The files in its folder that are not the published ones."""
        return [name for name, expected in self.files.items() if not _has_hash(folder / name, expected)]

    def _download(self, name: str, folder: Path) -> None:
        import pooch

        url = self.url + name
        advice = f"Try again, or put {', '.join(self.files)} into {folder} yourself. TGKG_DATA moves it."
        logger.warning("Downloading %s", url)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Only a whole, checked file gets its name.
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                download = Path(scratch) / name
                pooch.HTTPDownloader()(url, str(download), None)
                if not _has_hash(download, self.files[name]):
                    raise InputError(f"The download of {url} does not have the expected hash. {advice}")
                download.replace(folder / name)
        except OSError as error:
            raise InputError(f"Cannot download {url}: {error}. {advice}") from error


@cache
def benchmarks() -> tuple[Benchmark, ...]:
    """All benchmarks, those for forecasting first."""
    sources = tomllib.loads(Path(__file__).with_name("sources.toml").read_text(encoding="utf-8"))
    return tuple(
        Benchmark(name, task, **source)
        for task, folder in _FOLDERS.items()
        for name, source in sources[folder].items()
    )


def find_benchmark(name: str, task: str | None) -> Benchmark | None:
    """The benchmark called ``name`` in any case, or ``None`` if there is none for either task."""
    named = [benchmark for benchmark in benchmarks() if benchmark.name.casefold() == name.casefold()]
    for benchmark in named:
        if task in (None, benchmark.task):
            return benchmark
    if named:
        others = ", ".join(benchmark.name for benchmark in benchmarks() if benchmark.task == task)
        raise InputError(
            f"{named[0].name} is a benchmark for --task {named[0].task} only. "
            f"The benchmarks for --task {task} are {others}."
        )
    return None
