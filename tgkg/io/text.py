"""Bytes as text, within the limits on lines."""

import codecs
import io
import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import charset_normalizer
import numpy as np
import pyarrow as pa

from tgkg import limits
from tgkg.errors import InputError

logger = logging.getLogger(__name__)

Opener = Callable[[], IO[bytes]]
"""Opens a file at its start, as often as needed."""

_START_BYTES = 4 * limits.MAX_LINE_BYTES


def _require_short_line(name: str, length: int) -> None:
    advice = "Check that the file is a table with one row a line."
    limits.require_within(length, limits.MAX_LINE_BYTES, f"bytes in one line of {name}", advice)


def _last_line_end(block: bytes) -> int:
    return max(block.rfind(b"\n"), block.rfind(b"\r"))


def _python_name(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"Unknown --encoding {encoding!r}. Try utf-8, cp1252, latin-1 or utf-16.") from None
    return codecs.lookup(encoding).name


def encoding_of(name: str, content: bytes, encoding: str | None, earlier: str | None = None) -> str:
    """Python's name for ``encoding``, or else for Unicode or the ``earlier`` files', as ``content`` fits."""
    if encoding is not None:
        return _python_name(encoding)
    legacy = _python_name(earlier or "cp1252")
    if earlier and content.isascii() and (b"\0" in content) == (b"\0" in "a".encode(legacy)):
        return legacy  # nothing speaks against it
    # With so small a chunk to judge by, the first candidate that decodes all the content wins.
    # By its default measure of how natural a text looks, it takes some UTF-8 for Windows-1252.
    match = charset_normalizer.from_bytes(
        content,
        steps=1,
        chunk_size=1,
        cp_isolation=["utf_8", "utf_16", "utf_32", legacy],
        preemptive_behaviour=False,
        threshold=10,
    ).best()
    if match is None:
        raise InputError(
            f"{name} is not UTF-8, UTF-16 or {earlier or 'Windows-1252'} text. Name its --encoding."
        )
    if match.encoding == "cp1252" and not earlier:
        logger.warning("%s is read as Windows-1252. If names look wrong, give its --encoding.", name)
    return _python_name(match.encoding)


def decoded_start(name: str, opener: Opener, encoding: str | None, earlier: str | None) -> tuple[str, str]:
    """The first lines of a file, and its encoding."""
    with opener() as stream:
        start = stream.read(_START_BYTES)
    _require_short_line(name, max(map(len, start.splitlines()), default=0))
    is_cut = len(start) == _START_BYTES
    if is_cut:  # after two ASCII bytes that end a group of four, no encoding is inside a character
        start = start[
            : next((end for end in range(len(start), 0, -4) if start[end - 2 : end].isascii()), None)
        ]
    encoding = encoding_of(name, start, encoding, earlier)
    text = start.decode(encoding, errors="replace")
    if "\0" in text:
        raise InputError(
            f"{name} holds NUL bytes, so it is not a text table. "
            "Save it as CSV, TSV, Parquet, JSON Lines or .xlsx, or name its --encoding."
        )
    whole_lines = text[: max(text.rfind("\n"), text.rfind("\r"))] if is_cut else text
    return whole_lines.lstrip("\ufeff"), encoding


def count_lines(name: str, blocks: Iterable[bytes]) -> int:
    """Counts lines that end in a line feed, and refuses too many or too long ones."""
    ended = 0
    open_bytes = 0
    for block in blocks:
        ends = [end for end in (block.find(b"\n"), block.find(b"\r")) if end >= 0]
        open_bytes += min(ends, default=len(block))
        _require_short_line(name, open_bytes)
        if ends:
            open_bytes = len(block) - 1 - _last_line_end(block)
        ended += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        limits.require_within(ended, limits.MAX_ROWS, f"rows in {name}", "Read a part of it.")
    return ended + bool(open_bytes)


def utf8_blocks(opener: Opener, encoding: str = "utf-8") -> Iterator[bytes]:
    """A file's content as UTF-8, in blocks no longer than a line may be."""
    with opener() as stream:
        blocks = iter(partial(stream.read, limits.MAX_LINE_BYTES), b"")
        yield from blocks if encoding == "utf-8" else map(str.encode, codecs.iterdecode(blocks, encoding))


@contextmanager
def arrow_file(opener: Opener, encoding: str = "utf-8") -> Iterator[pa.NativeFile]:
    """The file for Arrow to read: itself if it is a plain one in UTF-8, and otherwise a temporary copy.

    Arrow's threads must hold no Python object: one that lets go while Python exits aborts the process.
    """
    with opener() as stream, ExitStack() as stack:
        if isinstance(stream, io.BufferedReader) and encoding == "utf-8":
            path = Path(stream.name)
        else:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table"
            with path.open("wb") as copy:
                copy.writelines(utf8_blocks(opener, encoding))
        yield stack.enter_context(pa.OSFile(str(path)))
