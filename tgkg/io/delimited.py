"""Text tables. Arrow reads the columns; the csv module reads odd rows and finds line numbers."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tgkg import limits
from tgkg.errors import InputError
from tgkg.io.quotes import records, stray_quotes, tabs_are_quoted
from tgkg.io.table import HEAD_ROWS, BrokenRow, Column, Row, Table, texts
from tgkg.io.text import Opener, arrow_file, count_lines, decoded_start, utf8_blocks

if TYPE_CHECKING:
    from tgkg.io.files import FileOptions

_SEPARATORS = "\t;|,"  # a tie goes to the one least likely to be part of a cell
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')

csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))


def _find_separator(lines: list[str]) -> str:
    def rows_split(separator: str) -> tuple[int, int]:
        widths = [len(next(records([line], separator, separator != "\t"), [])) for line in lines]
        return sum(width > 2 for width in widths), sum(width > 1 for width in widths)

    best = max(_SEPARATORS, key=rows_split)
    return " " if not any(rows_split(best)) and rows_split(" ")[0] == len(lines) > 1 else best


class DelimitedTable(Table):
    """A CSV or TSV file, or one like them."""

    row_word = "line"

    def __init__(self, name: str, opener: Opener, options: "FileOptions") -> None:
        self.name = name
        self._open = opener
        self._multiline = options.multiline
        text, self.encoding = decoded_start(name, opener, options.encoding, options.earlier_encoding)
        separator = options.separator
        earlier = options.earlier_separator
        if separator is None and earlier and _SEPARATOR_NAMES.get(earlier.lower(), earlier) in text:
            separator = earlier
        if separator is None:
            lines = (line for line in io.StringIO(text, newline="") if line.strip())
            separator = _find_separator(list(itertools.islice(lines, HEAD_ROWS)))
        self.separator = _SEPARATOR_NAMES.get(separator.lower(), separator)
        if len(self.separator.encode()) != 1 or self.separator in '"\r\n':
            raise InputError(f"--separator takes one plain character or 'tab', not {separator!r}.")
        self.quoted = self.separator != "\t" or tabs_are_quoted(text)

    def _unquote(self, cell: str) -> str:
        """Removes quotes that parsing left: after a space, or round a cell that needed them."""
        match = _QUOTED.fullmatch(cell.strip(" "))
        if match and (cell[0] == " " if self.quoted else "," in cell or '""' in cell):
            return match[1].replace('""', '"')
        return cell

    def _lines(self) -> Iterator[str]:
        with io.TextIOWrapper(self._open(), self.encoding, errors="replace", newline="") as lines:
            yield lines.readline().lstrip("\ufeff")
            yield from lines

    def _unclosed_quote(self, number: int) -> BrokenRow:
        return BrokenRow(
            f"{self.place(number)}: a quote opens a cell and is not closed. Close or remove it. "
            'A quote inside a quoted cell is written "".'
        )

    def rows(self) -> Iterator[Row]:
        reader = records(self._lines(), self.separator, self.quoted)
        number = 1
        try:
            for cells in reader:
                yield Row(number, [self._unquote(cell) if '"' in cell else cell for cell in cells])
                number = reader.line_num + 1
        except csv.Error as error:
            raise self._unclosed_quote(number) from error

    def require_closed_quotes(self) -> None:
        """Refuses a stray quote that swallows the following lines."""
        for lines in self._stray_quotes():
            if len(lines) == 1:
                raise self._unclosed_quote(lines[0])
            raise BrokenRow(
                f"{self.place(lines[0])}: a quote opens a cell that runs to line {lines[-1]}, over what look "
                "like whole rows. Remove both quotes; or if it is one cell, give --multiline."
            )

    def _stray_quotes(self) -> Iterable[range]:
        return stray_quotes(self._lines(), self.separator, self.head, self._multiline) if self.quoted else ()

    def _misfits(self, start: int, needed: int, width: int) -> Iterator[tuple[range, str]]:
        """The lines of each row that is too short or too long, and what is wrong with it."""
        for number, cells in self.rows():
            if number < start or _is_blank_or_comment(cells):
                continue
            text = self.separator.join(cells)
            if len(cells) < needed:
                fault = (
                    f"{len(cells)} of the {needed} cells that are needed: {text[:80]!r}. "
                    "Complete or remove it."
                )
            elif "".join(cells[width:]).strip():
                fault = (
                    f"{len(cells)} cells, but the table has {width}. "
                    f"Put quotes round a cell that holds {self.separator!r}, or check --separator."
                )
            else:
                continue
            yield range(number, number + len(re.split(r"\r\n?|\n", text))), fault

    def _empty_lines(self, numbers: set[int]) -> None:
        """Goes on with a copy in which these lines are empty, so that the others keep their numbers."""
        kept = ("\r\n" if number in numbers else line for number, line in enumerate(self._lines(), start=1))
        self._open = partial(io.BytesIO, "".join(kept).encode())
        self.encoding = "utf-8"

    def skip_broken_rows(self, positions: Sequence[int], start: int, width: int) -> bool:
        unclosed = list(itertools.chain(*self._stray_quotes()))
        self._empty_lines(set(unclosed))
        misfits = [lines for lines, _ in self._misfits(start, max(positions) + 1, width)]
        self._empty_lines(set(itertools.chain(*misfits)))
        self.skipped = sorted(unclosed + [lines[0] for lines in misfits])
        return bool(self.skipped)

    def _read_even_rows(self, positions: list[int], start: int, width: int) -> tuple[pa.Table, list[str]]:
        """The rows of ``width`` cells, and the text of the others."""
        names = [str(position) for position in range(width)]
        uneven = []
        wanted = [names[position] for position in positions]

        def set_aside(row: Any) -> str:
            uneven.append(row.text)
            return "skip"

        def read(file: pa.NativeFile, handler: Callable[[Any], str] | None) -> pa.Table:
            return pyarrow.csv.read_csv(
                file.get_stream(0, file.size()),
                pyarrow.csv.ReadOptions(column_names=names, skip_rows=start - 1, use_threads=handler is None),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char='"' if self.quoted else False,
                    newlines_in_values=self.quoted,
                    ignore_empty_lines=False,
                    invalid_row_handler=handler,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
                ),
            )

        try:
            lines = count_lines(self.name, utf8_blocks(self._open, self.encoding))
            with arrow_file(self._open, self.encoding) as file:
                try:
                    table = read(file, None)
                except pa.ArrowInvalid:
                    table = read(file, set_aside)
        except (pa.ArrowInvalid, UnicodeError) as error:
            self.require_closed_quotes()
            raise InputError(
                f"Cannot read {self.name} as {self.encoding} text: {error}. "
                "Name its encoding, such as --encoding cp1252."
            ) from error
        if self.quoted and lines != start - 1 + len(table) + len(uneven):
            self.require_closed_quotes()
        return table, uneven

    def columns(self, positions: Sequence[int], start: int, width: int, ragged: bool) -> list[Column]:
        needed = 0 if ragged else max(positions) + 1
        widths = Counter(len(cells) for number, cells in self.head if number >= start)
        usual = max(widths.most_common(1)[0][0], max(positions) + 1)
        surplus = list(range(width, usual))  # what a separator at the end of each line leaves
        table, uneven = self._read_even_rows([*positions, *surplus], start, usual)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            columns = list(pool.map(Column.of, table.columns))
        del table
        pa.default_memory_pool().release_unused()
        misfit = any("".join(column.values.to_pylist()).strip() for column in columns[len(positions) :])
        odd_cells: list[list[str]] = [[] for _ in positions]  # those of the uneven rows, by column
        for line in uneven:
            cells: list[str] = next(records(io.StringIO(line, newline=""), self.separator, self.quoted), [])
            if _is_blank_or_comment(cells):
                continue
            too_long = bool("".join(cells[width:]).strip())
            misfit = misfit or len(cells) < needed or too_long
            for collected, position in zip(odd_cells, positions, strict=True):
                collected.append(cells[position] if position < len(cells) else "")
        for lines, fault in self._misfits(start, needed, width) if misfit else ():
            raise BrokenRow(f"{self.place(lines[0])}: the row has {fault}")
        columns = [
            Column.concatenate([column, Column.of(texts(odd))]) if odd else column
            for column, odd in zip(columns, odd_cells, strict=False)
        ]
        return [column.rewritten(self._unquote, pc.ends_with(column.values, '"')) for column in columns]


def _is_blank_or_comment(cells: list[str]) -> bool:
    return not "".join(cells).strip(" \t\r\n\x1a\xa0") or cells[0].startswith("# ")
