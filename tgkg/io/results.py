"""Results as CSV."""

import re
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def _inert(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def to_csv(frame: pd.DataFrame) -> str:
    """``frame`` as CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    safe = frame.set_axis(range(frame.shape[1]), axis=1)
    for position, cells in safe.items():
        if cells.dtype.kind not in "biufM":
            safe[position] = pd.Series([_inert(cell) for cell in cells], cells.index, dtype=object)
    text = safe.to_csv(index=False, header=[_inert(name) for name in frame.columns], lineterminator="\r\n")
    # The writer quotes a cell with a lone carriage return only if lines end in one.
    return re.sub(r'("[^"]*")|\r\n', lambda match: match[1] or "\n", text)
