"""Columns of numbers: the weights of rows, and the attributes of entities."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tgkg.errors import InputError
from tgkg.io.table import Column, texts

_PLAIN = r"^\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_GAPS = " '\xa0\u202f"
_NUMERAL = re.compile(rf"-?\d[\d.,{_GAPS}]*")
# The two ways to write a number: its pattern, the marks between thousands, and the decimal mark.
_GROUPED = [
    (rf"^(\d+|[1-9]\d{{0,2}}([{marks}]\d{{3}})+)([{decimal}]\d+)?$", f"[{marks}]", decimal)
    for marks, decimal in (("," + _GAPS, "."), ("." + _GAPS, ","))
]


def _numbers(values: pa.Array, place: str) -> np.ndarray | None:
    """The numbers of 0 or more, if one spelling fits all cells. Two that fit and differ are refused."""
    is_plain = pc.match_substring_regex(values, _PLAIN)
    if pc.all(is_plain).as_py():
        return np.asarray(values.cast(pa.float64()))
    plain = (
        pc.replace_substring(pc.replace_substring_regex(values, thousands, ""), decimal, ".")
        for pattern, thousands, decimal in _GROUPED
        if pc.all(pc.match_substring_regex(values, pattern)).as_py()
    )
    readings = [np.asarray(cells.cast(pa.float64())) for cells in plain]
    if readings and not np.array_equal(readings[0], readings[-1]):
        example = values.filter(pc.invert(is_plain))[0].as_py()
        raise InputError(f"{place}: {example!r} may have a decimal comma or thousands. Write plain numbers.")
    return readings[0] if readings else None


def with_plain_numbers(cells: list[str], place: str) -> list[str]:
    """The cells, with numbers that have no decimal comma and no marks between thousands."""
    unsigned = list(dict.fromkeys(cell.removeprefix("-") for cell in cells if _NUMERAL.fullmatch(cell)))
    is_spelled = any(mark in cell for cell in unsigned for mark in "," + _GAPS)
    numbers = _numbers(texts(unsigned), place) if is_spelled else None
    if numbers is None:
        return cells
    plain = {cell: f"{number:.15g}" for cell, number in zip(unsigned, numbers, strict=True)}
    plain |= {f"-{cell}": f"-{number}" for cell, number in plain.items()}
    return [plain.get(cell, cell) for cell in cells]


def read_weights(column: Column) -> np.ndarray:
    """The number in each cell, with whichever decimal mark all cells allow."""
    cells = column.select(np.ones(len(column), bool))
    numbers = _numbers(cells.values, "--weight")
    if numbers is not None and np.isfinite(numbers).all():
        return numbers[cells.codes]
    unusual = cells.values.filter(pc.invert(pc.match_substring_regex(cells.values, _PLAIN)))
    is_number = pc.match_substring_regex(unusual, "|".join(pattern for pattern, *_ in _GROUPED))
    example = next(
        part[0] for part in (unusual.filter(pc.invert(is_number)), unusual, cells.values) if len(part)
    )
    raise InputError(
        f"--weight needs a number of 0 or more in each row, all spelled alike, and not {example.as_py()!r}."
    )
