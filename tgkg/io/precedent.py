"""Finds in a later table the columns that an earlier one had, wherever they now stand."""

from collections.abc import Collection, Mapping
from typing import Any

from tgkg.errors import InputError
from tgkg.io.header import Body, plain
from tgkg.io.layout import NAME_ROLES, OBVIOUS_NAMES, ROLES, Choices, Layout, option_of
from tgkg.io.table import Table

_USUAL_ORDER = dict(zip(ROLES, range(len(ROLES)), strict=True))


def _obvious_role(name: str) -> str | None:
    return next((role for role in ROLES if plain(name) in " ".join(OBVIOUS_NAMES[role][:3]).split()), None)


class Precedent:
    """An earlier table's columns.

    Args:
        record: Its :attr:`Layout.record`, or ``None`` if only the options that read it are known.
        given: The options that were given for the later table itself. They stand as they are.
    """

    def __init__(self, record: Mapping[str, Any] | None, given: Collection[str] = ()) -> None:
        record = record or {"header": None, "width": None, "places": {}}
        self.header: list[str] = [plain(name) for name in record["header"] or ()]
        self.names = set(self.header) - {""}
        self.width = record["width"]
        self.given = given
        self.positions: dict[str, int] = {
            role: place
            for role, place in record["places"].items()
            if isinstance(place, int) and role not in given
        }

    def expects_header(self, table: Table, header: bool | None) -> bool | None:
        """``header``, unless that was said of the earlier table and this one plainly differs."""
        if header is None or "header" in self.given:
            return header
        if header:
            return any(self.names <= set(map(plain, cells)) for _, cells in table.head if self.names) or None
        return None if any(set(ROLES) <= set(map(_obvious_role, cells)) for _, cells in table.head) else False

    def choices_for(self, table: Table, body: Body, choices: Choices) -> Choices:
        """``choices``, with the positions at which this table has the earlier columns."""
        if body.names is None:
            return choices | self._without_header(table, body, choices)
        header = [plain(name) for name in body.names]
        if header == self.header:
            return choices | self.positions
        choices = dict(choices)
        for role, position in self.positions.items() if self.header else ():
            name = self.header[position]
            if name and header.count(name) == 1:
                choices[role] = header.index(name)
            elif plain(role) in header:
                choices[role] = header.index(plain(role))
            elif role.endswith("_label"):
                choices.pop(role, None)
        self._require_positions_to_agree(table, body.names, choices)
        return choices

    def _without_header(self, table: Table, body: Body, choices: Choices) -> Choices:
        if not self.header:
            return {role: place for role, place in self.positions.items() if place < body.width}
        if body.width != self.width:
            return {}
        by_name = {
            role: place for role, place in self.positions.items() if not str(choices.get(role)).isdigit()
        }
        is_reordered = any(by_name.get(role, usual) != usual for role, usual in _USUAL_ORDER.items())
        if is_reordered and self.positions.get("time") == _USUAL_ORDER["time"]:
            options = " ".join(f"{option_of(role)} {by_name[role]}" for role in NAME_ROLES if role in by_name)
            raise InputError(
                f"{table.name} has no header, and the earlier table's columns were not in the order subject, "
                f"relation, object. Add a header, or for the earlier order give {options}."
            )
        return dict(self.positions)

    def _require_positions_to_agree(self, table: Table, names: list[str], choices: Choices) -> None:
        """Refuses an earlier table's position if this header gives the column another role."""
        for role in set(ROLES).difference(self.given):
            position = int(choices[role]) if str(choices.get(role)).isdecimal() else len(names)
            if position >= len(names) or plain(names[position]) in self.names:
                continue
            if _obvious_role(names[position]) not in (None, role):
                raise self._conflict(table, role, names[position])

    def require_same_columns(self, layout: Layout) -> None:
        """Refuses a column that the earlier table had too, but not in this role."""
        for role, position in self.positions.items() if self.header and layout.body.names else ():
            if isinstance(place := layout.places.get(role), int) and layout.body.names:
                name = layout.body.names[place]
                if plain(name) in self.names and plain(name) != self.header[position]:
                    raise self._conflict(layout.table, role, name)

    @staticmethod
    def _conflict(table: Table, role: str, name: str) -> InputError:
        return InputError(
            f"{table.name} has other columns than the earlier table, and its {role} would be {name!r}. "
            f"Give {option_of(role)}, and the options of any other column that has moved."
        )
