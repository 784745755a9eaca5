"""A run folder: a JSON manifest, and the files that it names by their content's hash.

A save writes new files, replaces the manifest in one step, and only then deletes the old ones. So a kill or a
full disk at any point leaves the last complete state. It first notes the names of both, so that the next save
can tidy up after a kill. No other file is ever deleted or replaced, whatever its name.
"""

import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from tgkg.errors import InputError

FORMAT_VERSION = 2
FINISHED = "run.json"
UNFINISHED = "checkpoint.json"
_OWN_FILE = re.compile(r"[a-z]+-[0-9a-f]{16}\.(json|safetensors)")
_MANIFESTS = (FINISHED, UNFINISHED)
_LOCK = ".lock"
_TEMPORARY = ".tgkg-partial"
_PENDING = ".tgkg-pending"


def _ending(part: str, content: bytes) -> str:
    """How the name of a part's file ends."""
    return f"-{hashlib.sha256(content).hexdigest()[:16]}{Path(part).suffix}"


def write_through(path: Path, content: bytes) -> None:
    """Makes a new file, and waits until it is on the disk."""
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise InputError(f"A run cannot store {value!r}. Settings and sizes must be numbers, text or lists.")
    return value.tolist()


def as_json(record: Any) -> str:
    """A record as a manifest holds it. NumPy's and torch's numbers become plain ones."""
    return json.dumps(record, indent=1, ensure_ascii=False, default=_plain)


class DamagedRun(InputError):
    """A run that cannot be read."""


class RunFolder:
    """Reads and writes the finished run in a folder, and the checkpoint of an unfinished one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def has(self, manifest: str) -> bool:
        """Whether the folder holds this manifest."""
        return (self.path / manifest).is_file()

    def _is_foreign(self, name: str) -> bool:
        """Whether someone else's file has this name. A damaged manifest has a run's files beside it."""
        path = self.path / name
        if name == _LOCK or not path.is_file():
            return path.is_dir() or (path.is_file() and path.stat().st_size > 0)
        try:
            record = json.loads(path.read_bytes())
        except ValueError:
            return not any(_OWN_FILE.fullmatch(file.name) for file in self.path.iterdir())
        return not (isinstance(record, dict) and {"format_version", "files"} <= record.keys())

    def _listed(self) -> set[str]:
        """The files that the manifests name. Those of one that cannot be read are left out."""
        names = set()
        for manifest in _MANIFESTS:
            with suppress(InputError, OSError):
                names.update(self.record(manifest)["files"].values())
        return names

    def own_names(self) -> set[str]:
        """The names that a run in this folder uses or may need. Without a run there are none."""
        listed = self._listed()
        return listed and listed | {*_MANIFESTS, _LOCK, _TEMPORARY, _PENDING}

    def damaged(self, cause: object) -> InputError:
        """The error for a folder that cannot be read."""
        return DamagedRun(
            f"The run in {self.path} is damaged: {cause}. Restore it from a copy, or train again."
        )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except filelock.Timeout:
            raise InputError(
                f"Another process is writing to {self.path}. Wait, or use another folder."
            ) from None
        except OSError as error:
            cause = error.strerror or error
            raise InputError(
                f"Cannot write to {self.path}: {cause}. Its last saved state is kept."
            ) from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other writers out. The lock ends with the process, even after a kill."""
        lock = filelock.FileLock(self.path / _LOCK, timeout=0)
        with self._writing():
            self.path.mkdir(parents=True, exist_ok=True)
            if foreign := next(filter(self._is_foreign, (*_MANIFESTS, _LOCK)), None):
                raise InputError(
                    f"{self.path / foreign} was not made by tgkg. Move it, or use another folder."
                )
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def record(self, manifest: str = FINISHED) -> dict[str, Any]:
        """The content of a manifest."""
        if not self.has(manifest):
            if self.has(UNFINISHED):
                raise InputError(
                    f"The run in {self.path} is unfinished. Repeat its command with --resume, "
                    "or evaluate its best epoch so far with --unfinished."
                )
            raise InputError(f"There is no run in {self.path}: it has no {manifest}. Train with --out first.")
        try:
            record = json.loads((self.path / manifest).read_bytes())
            version = int(record["format_version"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise self.damaged(f"{manifest} cannot be read") from error
        if version > FORMAT_VERSION:
            raise InputError(
                f"The run in {self.path} has format version {version}, which is newer than this tgkg "
                f"reads ({FORMAT_VERSION}). Upgrade tgkg."
            )
        files = record.get("files")
        if not isinstance(files, dict) or not all(_OWN_FILE.fullmatch(str(name)) for name in files.values()):
            raise self.damaged(f"{manifest} does not list its files")
        return record

    def read(self, manifest: str = FINISHED, skipping: str = "") -> tuple[dict[str, Any], dict[str, bytes]]:
        """A manifest and the checked content of each part that it names, but for the one to skip."""
        record = self.record(manifest)
        parts = {}
        for part, name in record["files"].items():
            if part == skipping:
                continue
            try:
                parts[part] = (self.path / name).read_bytes()
            except OSError as error:
                if self.record(manifest) != record:  # a writer has just replaced this state
                    return self.read(manifest, skipping)
                raise self.damaged(f"{name} cannot be read") from error
            if not name.endswith(_ending(part, parts[part])):
                raise self.damaged(f"{name} does not match its hash")
        return record, parts

    def _replace(self, name: str, content: bytes) -> None:
        write_through(self.path / _TEMPORARY, content)
        (self.path / _TEMPORARY).replace(self.path / name)

    def _name_for(self, part: str, content: bytes, listed: set[str]) -> str:
        """A file name for a part, which nobody else's file has."""
        ending = _ending(part, content)
        names = (Path(part).stem + "x" * taken + ending for taken in itertools.count())
        return next(name for name in names if name in listed or not os.path.lexists(self.path / name))

    @contextmanager
    def _replacing(self, names: set[str]) -> Iterator[None]:
        """Afterwards, deletes those of the files ``names`` that no manifest lists."""
        try:
            self._replace(_PENDING, "\n".join(sorted(names)).encode())
            yield
        finally:
            self._tidy()

    def _tidy(self) -> None:
        (self.path / _TEMPORARY).unlink(missing_ok=True)
        if (pending := self.path / _PENDING).is_file():
            with suppress(InputError):  # a manifest that cannot be read may still need them
                for manifest in filter(self.has, _MANIFESTS):
                    self.record(manifest)
                for name in set(pending.read_text("latin-1").split()) - self._listed():
                    if _OWN_FILE.fullmatch(name):
                        (self.path / name).unlink(missing_ok=True)
            pending.unlink()

    def write(self, manifest: str, record: Mapping[str, Any], parts: Mapping[str, bytes]) -> dict[str, Any]:
        """Saves ``record`` with new ``parts``, such as ``weights.safetensors``, and returns it as saved.

        Parts that ``record`` already lists under ``files`` are kept. The caller holds the lock.
        """
        with self._writing():
            self._tidy()
            listed = self._listed()
            names = {part: self._name_for(part, content, listed) for part, content in parts.items()}
            saved = {**record, "format_version": FORMAT_VERSION, "files": record.get("files", {}) | names}
            text = as_json(saved)
            with self._replacing(listed.union(names.values())):
                for part, content in parts.items():
                    self._replace(names[part], content)
                self._replace(manifest, text.encode())
        return saved

    def discard_checkpoint(self) -> None:
        """Deletes the state of unfinished training."""
        if self.has(UNFINISHED):
            with self._writing():
                self._tidy()
                with self._replacing(self._listed()):
                    (self.path / UNFINISHED).unlink()
