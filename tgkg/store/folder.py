"""A run folder: a JSON manifest, and the files that it names by their content's hash.

A save writes new files, replaces the manifest in one step, and only then deletes the files that no manifest
names. So a kill or a full disk at any point leaves the last complete state.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from tgkg.errors import InputError

FORMAT_VERSION = 1
FINISHED = "run.json"
UNFINISHED = "checkpoint.json"
_OWN_FILE = re.compile(r"[a-z]+-[0-9a-f]{16}\.(json|safetensors)")
_TEMPORARY = ".tgkg-partial"


def _file_name(part: str, content: bytes) -> str:
    stem, suffix = part.split(".")
    return f"{stem}-{hashlib.sha256(content).hexdigest()[:16]}.{suffix}"


class RunFolder:
    """Reads and writes the finished run in a folder, and the checkpoint of an unfinished one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def has(self, manifest: str) -> bool:
        """Whether the folder holds this manifest."""
        return (self.path / manifest).is_file()

    def damaged(self, cause: object) -> InputError:
        """The error for a folder that cannot be read."""
        return InputError(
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
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        with self._writing():
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def record(self, manifest: str = FINISHED) -> dict[str, Any]:
        """The content of a manifest."""
        if not self.has(manifest):
            if self.has(UNFINISHED):
                raise InputError(f"The run in {self.path} is unfinished. Repeat its command with --resume.")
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

    def read(self, manifest: str = FINISHED) -> tuple[dict[str, Any], dict[str, bytes]]:
        """A manifest and the checked content of each part that it names."""
        record = self.record(manifest)
        parts = {}
        for part, name in record["files"].items():
            try:
                parts[part] = (self.path / name).read_bytes()
            except OSError as error:
                if self.record(manifest) != record:  # a writer has just replaced this state
                    return self.read(manifest)
                raise self.damaged(f"{name} cannot be read") from error
            if _file_name(part, parts[part]) != name:
                raise self.damaged(f"{name} does not match its hash")
        return record, parts

    def _replace(self, name: str, content: bytes) -> None:
        temporary = self.path / _TEMPORARY
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(self.path / name)

    def write(self, manifest: str, record: Mapping[str, Any], parts: Mapping[str, bytes]) -> dict[str, Any]:
        """Saves ``record`` with new ``parts``, such as ``weights.safetensors``, and returns it as saved.

        Parts that ``record`` already lists under ``files`` are kept. The caller holds the lock.
        """
        names = {part: _file_name(part, content) for part, content in parts.items()}
        saved = {**record, "format_version": FORMAT_VERSION, "files": record.get("files", {}) | names}
        with self._writing():
            try:
                for part, content in parts.items():
                    self._replace(names[part], content)
                self._replace(manifest, json.dumps(saved, indent=1, ensure_ascii=False).encode())
            finally:
                self._delete_unlisted()
        return saved

    def discard_checkpoint(self) -> None:
        """Deletes the state of unfinished training."""
        (self.path / UNFINISHED).unlink(missing_ok=True)
        self._delete_unlisted()

    def _delete_unlisted(self) -> None:
        (self.path / _TEMPORARY).unlink(missing_ok=True)
        with suppress(InputError):  # files of a manifest that cannot be read are left alone
            records = [self.record(manifest) for manifest in (FINISHED, UNFINISHED) if self.has(manifest)]
            listed = {name for record in records for name in record["files"].values()}
            for file in self.path.iterdir():
                if _OWN_FILE.fullmatch(file.name) and file.name not in listed:
                    file.unlink()
