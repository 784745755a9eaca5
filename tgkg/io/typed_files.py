"""JSON, Parquet and Excel files as tables."""

import json
import re
import warnings
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from tgkg.errors import InputError, unknown
from tgkg.io.dates import looks_like_time
from tgkg.io.frames import FrameTable
from tgkg.io.table import BrokenRow, Table
from tgkg.io.text import Opener, arrow_file


def _json_values(name: str, text: str, skip_bad_rows: bool) -> tuple[list[Any], list[int]]:
    """The values in ``text``, and the numbers of the lines that were skipped."""
    decode = json.JSONDecoder().raw_decode
    skip = re.compile(r"[\s\ufeff]*").match
    values = []
    skipped = []
    position = 0
    while (position := skip(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, position = decode(text, position)
            values.append(value)
        except (ValueError, RecursionError) as error:
            message = f"{name} is not valid JSON: {error}. Repair or remove that line."
            if not re.match(r'[\s\ufeff]*\{".*\n\s*\{', text):  # not one record a line
                raise InputError(message) from error
            if not skip_bad_rows:
                raise BrokenRow(message) from error
            skipped.append(text.count("\n", 0, position) + 1)
            position = text.find("\n", position) + 1 or len(text)
    return values, skipped


def json_table(name: str, text: str, skip_bad_rows: bool) -> Table:
    """Reads one record a line, a list of records, or an object that holds one such list."""
    values, skipped = _json_values(name, text, skip_bad_rows)
    records = [record for value in values for record in (value if isinstance(value, list) else [value])]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{name} must hold JSON objects, one for each fact.")
    if len(records) == 1:
        lists = [value for value in records[0].values() if isinstance(value, list) and value]
        lists = [values for values in lists if all(isinstance(value, dict) for value in values)]
        records = lists[0] if len(lists) == 1 else records
    nested = records and any(isinstance(value, dict) for value in records[0].values())
    table = FrameTable(name, pd.json_normalize(records) if nested else pd.DataFrame(records, dtype=object))
    table.skipped = skipped
    return table


def parquet_table(name: str, opener: Opener) -> Table:
    """Reads a Parquet file."""
    import pyarrow.parquet

    with arrow_file(opener) as file:
        fields = pyarrow.parquet.read_schema(file)
        text_columns = [field.name for field in fields if field.type in (pa.string(), pa.large_string())]
        table = pyarrow.parquet.ParquetFile(file, read_dictionary=text_columns).read()
    # Text becomes categories, which are small. Other types stay Arrow's, so integers with gaps stay exact.
    types = {field.type: pd.ArrowDtype(field.type) for field in fields if field.name not in text_columns}
    types = {kind: dtype for kind, dtype in types.items() if not pa.types.is_dictionary(kind)}
    return FrameTable(name, table.to_pandas(types_mapper=types.get, ignore_metadata=True, use_threads=False))


def excel_table(name: str, stream: IO[bytes], sheet: str | int | None) -> Table:
    """Reads ``sheet``, or else the only sheet that holds facts."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            frames = pd.read_excel(
                stream, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
            )
    except (ValueError, KeyError, SyntaxError) as error:
        raise InputError(f"Cannot read the workbook {name}: {error}. Save it again, or as CSV.") from error
    sheets = {title: FrameTable(f"{name}, sheet {title}", frame) for title, frame in frames.items()}
    if sheet is not None:
        by_position = {str(position): table for position, table in enumerate(sheets.values())}
        if (table := (by_position | sheets).get(str(sheet))) is None:
            raise unknown(f"--sheet of {name}", str(sheet), sheets)
        return table
    candidates = [title for title, table in sheets.items() if table.head] or list(sheets)[:1]
    with_facts = [
        title
        for title in candidates
        if any(
            sum(map(bool, cells)) > 2 and any(map(looks_like_time, cells)) for _, cells in sheets[title].head
        )
    ]
    if len(candidates := with_facts or candidates) > 1:
        raise InputError(f"{name} has several sheets: {', '.join(candidates)}. Choose one with --sheet.")
    return sheets[candidates[0]]
