"""Bytes as text, within the limits on lines."""

import codecs
import io
import logging
from collections.abc import Callable
from typing import IO

import charset_normalizer
import numpy as np

from tgkg import limits
from tgkg.errors import InputError

logger = logging.getLogger(__name__)

_START_BYTES = 4 * limits.MAX_LINE_BYTES


def _require_short_line(name: str, length: int) -> None:
    advice = "Check that the file is a table with one row a line."
    limits.require_within(length, limits.MAX_LINE_BYTES, f"bytes in one line of {name}", advice)


def _last_line_end(block: bytes) -> int:
    return max(block.rfind(b"\n"), block.rfind(b"\r"))


def encoding_of(name: str, content: bytes, encoding: str | None) -> str:
    """Python's name for ``encoding``, or else for the one that ``content`` is in."""
    if encoding is None:
        # With so small a chunk to judge by, the first candidate that decodes all the content wins.
        match = charset_normalizer.from_bytes(
            content,
            steps=1,
            chunk_size=1,
            cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
            preemptive_behaviour=False,
            threshold=10,
        ).best()
        if match is None:
            raise InputError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text. Name its --encoding.")
        if (encoding := match.encoding) == "cp1252":
            logger.warning("%s is read as Windows-1252. If names look wrong, give its --encoding.", name)
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"Unknown --encoding {encoding!r}. Try utf-8, cp1252, latin-1 or utf-16.") from None
    return codecs.lookup(encoding).name


def decoded_start(name: str, opener: Callable[[], IO[bytes]], encoding: str | None) -> tuple[str, str]:
    """The first lines of a file, and its encoding."""
    with opener() as stream:
        start = stream.read(_START_BYTES)
    _require_short_line(name, max(map(len, start.splitlines()), default=0))
    if len(start) == _START_BYTES:
        start = start[: _last_line_end(start)]
    encoding = encoding_of(name, start, encoding)
    text = start.decode(encoding, errors="replace")
    if "\0" in text:
        raise InputError(
            f"{name} is not a text table. Save it as CSV, TSV, Parquet, JSON Lines or .xlsx, or name its --encoding."
        )
    return text.lstrip("\ufeff"), encoding


class CountedLines(io.RawIOBase):
    """A stream that counts the lines that pass, and refuses too many or too long ones."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self._name, self._stream = name, stream
        self._ended, self._open_bytes = 0, 0

    @property
    def count(self) -> int:
        """The lines read so far."""
        return self._ended + bool(self._open_bytes)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        block = self._stream.read(size)
        first = min((end for end in (block.find(b"\n"), block.find(b"\r")) if end >= 0), default=len(block))
        _require_short_line(self._name, self._open_bytes + first)
        self._open_bytes = (
            len(block) - 1 - _last_line_end(block) + (self._open_bytes if first == len(block) else 0)
        )
        self._ended += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        limits.require_within(self._ended, limits.MAX_ROWS, f"rows in {self._name}", "Read a part of it.")
        return block
