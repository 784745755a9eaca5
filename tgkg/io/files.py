"""Opens paths, archives and DataFrames as tables. A file's first bytes tell its kind."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from tgkg.errors import InputError
from tgkg.io.delimited import DelimitedTable
from tgkg.io.frames import FrameTable
from tgkg.io.presets import presets
from tgkg.io.table import Table
from tgkg.io.text import Opener, encoding_of
from tgkg.io.typed_files import excel_table, json_table, parquet_table

type Source = str | os.PathLike[str] | pd.DataFrame

_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ": lzma}
_NOT_A_TABLE = re.compile(
    r"^(\.|readme|licen[cs]e|codebook|thumbs\.db)|\.(md|pdf|html?|docx?|xml|png|pkl|pickle|np[yz]|pt)$", re.I
)
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
_DAMAGE = (OSError, UnicodeError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException)
_MAX_NESTING = 3


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns the failure to read a file into a message."""
    try:
        yield
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name}: {reason}. Check that it is whole and readable.") from error


def _paths(source: "str | os.PathLike[str]") -> list[Path]:
    path = Path(source).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (Path raises on a name that is too long)
        raise InputError(f"{path} is a folder. Name the table files in it, as in {path / '*.csv'}.")
    if os.path.exists(path):  # noqa: PTH110
        return [path]
    if matches := sorted(glob.glob(str(path))):  # noqa: PTH207
        return [Path(match) for match in matches]
    raise InputError(f"There is no file {source}. Check the path.")


def are_several(sources: Source | Sequence[Source]) -> bool:
    """Whether ``sources`` name more than one file."""
    listed = sources if isinstance(sources, list | tuple) else [sources]
    return sum(len(_paths(source)) for source in listed if isinstance(source, str | os.PathLike)) > 1


@dataclass(frozen=True)
class FileOptions:
    """How files are opened. An option that is ``None`` is worked out from the file.

    Attributes:
        earlier_encoding: That of the run's first files, which is tried where a file is not Unicode.
        earlier_separator: Theirs, which is used where a file has it.
        opened: The paths that :meth:`tables` has read.
    """

    encoding: str | None = None
    separator: str | None = None
    sheet: str | int | None = None
    skip_bad_rows: bool = False
    multiline: bool = False
    earlier_encoding: str | None = None
    earlier_separator: str | None = None
    opened: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, options: Mapping[str, Any], given: Mapping[str, Any], several: bool) -> "FileOptions":
        """From all the reader's ``options``, and those ``given`` for these files and not for earlier ones.

        Of ``several`` files, any may be Unicode whatever the encoding of the others.
        """
        return cls(
            encoding=None if several else given.get("encoding"),
            separator=given.get("separator"),
            sheet=options.get("sheet"),
            skip_bad_rows=bool(options.get("skip_bad_rows")),
            multiline=bool(options.get("multiline")),
            earlier_encoding=options.get("encoding"),
            earlier_separator=options.get("separator"),
        )

    def tables(self, sources: Source | Sequence[Source]) -> Iterator[Table]:
        """The tables in ``sources``, one by one."""
        for source in sources if isinstance(sources, list | tuple) else [sources]:
            if isinstance(source, pd.DataFrame):
                yield FrameTable("the DataFrame", source, first_number=0)
                continue
            if not isinstance(source, str | os.PathLike):
                raise InputError(
                    f"Cannot read the type {type(source).__name__}. Give paths or a pandas DataFrame."
                )
            for path in _paths(source):
                self.opened.append(path.absolute())
                with reading(str(path)):
                    # A pipe can be read only once.
                    opener: Any = (
                        partial(path.open, "rb") if path.is_file() else partial(io.BytesIO, path.read_bytes())
                    )
                    yield from self._open(str(path), opener)

    def _open(self, name: str, opener: Opener, depth: int = 0) -> Iterator[Table]:
        with opener() as stream:
            start = stream.read(512)
        if depth > _MAX_NESTING or start[257:262] == b"ustar":
            raise InputError(f"{name} is a tar file, or an archive of archives. Unpack it first.")
        if codec := next((codec for magic, codec in _COMPRESSIONS.items() if start.startswith(magic)), None):
            yield from self._open(name, partial(_decompressed, codec, opener), depth + 1)
        elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield from self._open_zip(name, opener, depth)
        elif start.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError(f"{name} is an old or encrypted Excel file. Save it as .xlsx or CSV.")
        elif _PICKLE_START.match(start):
            raise InputError(f"{name} is a pickle, which could run code and is never opened. Give a table.")
        elif start.startswith(b"PAR1\x15"):
            yield parquet_table(name, opener)
        elif _JSON_START.match(start) or re.search(r"\.(json|jsonl|ndjson)(\.\w+)?$", name, re.I):
            with opener() as stream:
                content = stream.read()
            try:
                text = content.decode(encoding_of(name, content, self.encoding, self.earlier_encoding))
            except UnicodeError as error:
                raise InputError(f"Cannot read {name}: {error}. Check --encoding.") from error
            yield json_table(name, text, self.skip_bad_rows)
        else:
            yield DelimitedTable(name, opener, self)

    def _open_zip(self, name: str, opener: Opener, depth: int) -> Iterator[Table]:
        with opener() as stream, zipfile.ZipFile(stream) as archive:
            if "xl/workbook.xml" in archive.namelist():
                yield excel_table(name, stream, self.sheet)
                return
            members = [member for member in archive.infolist() if not member.is_dir()]
        members = [
            member for member in members if not _NOT_A_TABLE.search(PurePosixPath(member.filename).name)
        ]
        members = [member for member in members if _names_an_export(member)] or members
        if not members or any(member.flag_bits & 1 or member.filename == "mimetype" for member in members):
            raise InputError(
                f"{name} holds no table that can be read. Unpack it, or save it as CSV or .xlsx."
            )
        for member in members:
            yield from self._open(f"{name}/{member.filename}", partial(_member, opener, member), depth + 1)


def _names_an_export(member: zipfile.ZipInfo) -> bool:
    """Whether this is the table of a known download, whose other files are then of no use."""
    patterns = filter(None, (preset.file_pattern for preset in presets().values()))
    return any(re.search(pattern, PurePosixPath(member.filename).name) for pattern in patterns)


def _closing_also(inner: Any, outer: IO[bytes]) -> IO[bytes]:
    """``inner``, made to close the stream that it reads from."""
    weakref.finalize(inner, outer.close)
    return inner


def _decompressed(codec: Any, opener: Opener) -> IO[bytes]:
    stream = opener()
    return _closing_also(codec.open(stream), stream)


def _member(opener: Opener, member: zipfile.ZipInfo) -> IO[bytes]:
    stream = opener()
    try:
        return _closing_also(zipfile.ZipFile(stream).open(member), stream)
    except NotImplementedError as error:
        raise zipfile.BadZipFile(f"{error}, so unpack it first") from error
