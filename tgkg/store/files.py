"""Files that users ask for by name."""

import os
from pathlib import Path

from tgkg.errors import InputError


def require_new(path: Path, overwrite: bool) -> None:
    """Refuses a path that is a folder, or is taken and may not be replaced."""
    if os.path.isdir(path):  # noqa: PTH112 (os.path does not raise on an impossible name)
        raise InputError(f"{path} is a folder. Give --out the name of a file.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists. Use another --out, or --overwrite to replace it.")


def write_file(path: Path, content: bytes, overwrite: bool) -> None:
    """Writes a file, but never over another unless asked."""
    require_new(path, overwrite)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb" if overwrite else "xb") as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Use another --out.") from error
