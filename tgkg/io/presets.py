"""What is known about the usual exports. The facts are in ``presets.toml``."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from tgkg.errors import require_choice


@dataclass(frozen=True)
class Preset:
    """One kind of export. The defaults describe a plain table.

    Args:
        name: What ``--format`` calls it.
        columns: For each role, the names or positions that it may have.
        positions: Names for the columns of a file with no header.
        widths: The column counts by which such a file is recognised.
        cell_pattern: Recognises the export by a cell.
        file_pattern: Recognises the export by the file's name, and picks it out of a zip file.
        label_suffix: Turns a column's name into that of its labels.
        missing: Names that stand for an empty cell.
        joiner: What stands between several subjects or objects in one cell.
        rewrites: Patterns and their replacements, applied to each cell in turn.
        date_format: The default ``--date-format``.
        interval_step: The default ``--step`` for dated facts with an end.
        unix_midnights: Whether large integers are midnights of some time zone, in Unix seconds.
        quantiles: Where train and valid end, by a part of the file's name.
    """

    name: str | None = None
    columns: dict[str, list[str | int]] = field(default_factory=dict)
    positions: dict[str, int] = field(default_factory=dict)
    widths: list[int] = field(default_factory=list)
    cell_pattern: str | None = None
    file_pattern: str | None = None
    label_suffix: str | None = None
    missing: list[str] = field(default_factory=list)
    joiner: str | None = None
    rewrites: list[list[str]] = field(default_factory=list)
    date_format: str | None = None
    interval_step: str | None = None
    unix_midnights: bool = False
    quantiles: dict[str, list[float]] = field(default_factory=dict)

    def rewrite(self, cell: str) -> str:
        """``cell`` after the :attr:`rewrites`."""
        for pattern, replacement in self.rewrites:
            cell = re.sub(pattern, replacement, cell)
        return cell


@cache
def presets() -> dict[str, Preset]:
    """All presets by name. ``plain`` switches recognition off."""
    entries = tomllib.loads(Path(__file__).with_name("presets.toml").read_text(encoding="utf-8"))
    return {name: Preset(name, **entry) for name, entry in entries.items()} | {"plain": Preset("plain")}


def preset_named(name: str) -> Preset:
    """The preset that ``--format`` names, in any case."""
    require_choice("--format", name.lower(), presets())
    return presets()[name.lower()]
