"""Files that users ask for by name."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tgkg.errors import InputError
from tgkg.io.sources import require_unread
from tgkg.store.folder import RunFolder, write_through


def require_new(path: Path, overwrite: bool, runs: Iterable[Path | None] = (), option: str = "--out") -> None:
    """Refuses a folder, a path that may not be replaced, any run's file, and a link into ``runs``."""
    if os.path.isdir(path):  # noqa: PTH112 (os.path does not raise on an impossible name)
        raise InputError(f"{path} is a folder. Give {option} the name of a file.")
    require_unread([path], [run / name for run in runs if run for name in RunFolder(run).own_names()])
    target = Path(os.path.realpath(path))
    if target.name in RunFolder(target.parent).own_names():
        raise InputError(f"{path} belongs to the run in {target.parent}. Use another {option}.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists. Use another {option}, or --overwrite to replace it.")


def write_file(path: Path, content: bytes, overwrite: bool) -> None:
    """Writes a whole file or nothing, where :func:`require_new` allows it."""
    require_new(path, overwrite)
    try:
        if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
            path.write_bytes(content)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tgkg-") as staging:
            staged = Path(staging, "partial")
            write_through(staged, content)
            if target.exists():
                shutil.copymode(target, staged)
            staged.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Use another --out.") from error
