"""Decides which column holds the subject, the relation, the object and the times."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tgkg.errors import InputError, unknown
from tgkg.io.dates import looks_like_time
from tgkg.io.header import Body, find_body, plain
from tgkg.io.presets import Preset, presets
from tgkg.io.table import Table
from tgkg.io.times import NO_TIME, OPEN_BOUND

if TYPE_CHECKING:
    from tgkg.io.precedent import Precedent

logger = logging.getLogger(__name__)

NAME_ROLES = ("subject", "relation", "object")
ROLES = (*NAME_ROLES, "time")

# The names that need no option. An earlier group wins; two columns of one group need a choice.
OBVIOUS_NAMES = {
    "subject": [
        "subject",
        "head headentity subj subjectname subjectid",
        "source src actor actor1 sender sourcename",
        "s h from item entity1",
    ],
    "relation": [
        "relation",
        "predicate rel relationship relationtype relationname relationid edgetype",
        "action verb eventtype property",
        "event type r p",
    ],
    "object": [
        "object",
        "tail tailentity obj objectname objectid",
        "target dst destination actor2 recipient receiver targetname",
        "o to entity2",
    ],
    "time": [
        "time date timestamp datetime eventdate eventtime",
        "start startdate starttime startyear begin since validfrom",
        "ts t when year month week day from",
    ],
    "end": ["end enddate endtime endyear until validto validuntil"],
}

Choices = dict[str, str | int]


def choices_in(options: Mapping[str, Any]) -> Choices:
    """Those of the reader's options that choose a column."""
    return {
        role: choice
        for role, choice in options.items()
        if role.removesuffix("_label") in (*OBVIOUS_NAMES, "weight")
    }


def option_of(role: str) -> str:
    """The command-line option that chooses a role's column."""
    return "--" + role.replace("_", "-")


@dataclass(frozen=True)
class Layout:
    """Where a table's facts are.

    Args:
        table: The table.
        body: Its header and first rows.
        preset: Its kind of export.
        places: For each role in use, a column's position or a constant text.
    """

    table: Table
    body: Body
    preset: Preset
    places: dict[str, int | str]

    @property
    def record(self) -> dict[str, Any]:
        """The plain values from which a later table is read alike."""
        return {"header": self.body.names, "width": self.body.width, "places": self.places}


def _is_export(preset: Preset, table: Table, body: Body) -> bool:
    if preset.file_pattern:
        return bool(re.search(preset.file_pattern, table.name))
    if preset.cell_pattern:
        return any(re.search(preset.cell_pattern, cell) for _, cells in body.sample for cell in cells)
    if body.names is None:
        return body.width in preset.widths
    names = set(map(plain, body.names))
    found = [any(plain(str(name)) in names for name in options) for options in preset.columns.values()]
    return bool(found) and all(found)


def _could_end(start: str, end: str) -> bool:
    if all(re.fullmatch(r"-?[0-9]{1,18}", bound) for bound in (start, end)):
        return int(end) >= int(start)
    is_number = re.fullmatch(r"-?[\d.]+", end)
    return end.lower() in NO_TIME + OPEN_BOUND or (looks_like_time(end) and not is_number)


class _Chooser:
    """Looks columns up in one table."""

    def __init__(self, table: Table, body: Body, preset: Preset) -> None:
        self.table = table
        self.body = body
        self.preset = preset
        by_position = {position: name for name, position in preset.positions.items()}
        self.names = body.names or [by_position.get(position, "") for position in range(body.width)]
        self.places: dict[str, int | str] = {}

    def place_roles(self, choices: Choices) -> None:
        """Places what the user chose, and then each other role that a fact needs."""
        self.places |= {role: self.given(role, choice) for role, choice in choices.items()}
        for role in ROLES:
            if role not in self.places and (position := self.obvious(role)) is not None:
                self.places[role] = position
        if lacking := [role for role in ROLES if role not in self.places]:
            raise self.missing(lacking)

    def place_end(self, time_was_given: bool) -> None:
        """Takes an obvious end, unless the user named the time alone."""
        if "end" in self.places or self.preset.columns or not isinstance(self.places["time"], int):
            return
        if (time_was_given and not self.body.names) or (end := self.obvious("end")) is None:
            return
        if time_was_given and not self.preset.interval_step:
            logger.warning(
                "The column %r is not read. If facts last until then, give --end.", self.names[end]
            )
        else:
            self.places["end"] = end

    def place_labels(self) -> None:
        """Takes the columns that the preset knows as labels."""
        for role in NAME_ROLES if self.preset.label_suffix else ():
            if isinstance(place := self.places[role], int) and f"{role}_label" not in self.places:
                label = self.named(role, f"{self.names[place]}{self.preset.label_suffix}")
                if label is not None:
                    self.places[f"{role}_label"] = label

    def _only(self, role: str, positions: list[int]) -> int | None:
        if len(positions) > 1:
            listed = " and ".join(f"{self.names[position]!r} (position {position})" for position in positions)
            raise InputError(
                f"In {self.table.name}, the {role} could be {listed}. Choose with {option_of(role)}."
            )
        return positions[0] if positions else None

    def named(self, role: str, choice: str | int) -> int | None:
        """The position of a column that is given by its name or position."""
        if isinstance(choice, str):
            exact = [position for position, name in enumerate(self.names) if name and name == choice]
            loose = [
                position for position, name in enumerate(self.names) if name and plain(name) == plain(choice)
            ]
            if exact or loose:
                return self._only(role, exact or loose)
        return (
            int(choice) if re.fullmatch("[0-9]{1,9}", str(choice)) and int(choice) < self.body.width else None
        )

    def given(self, role: str, choice: str | int) -> int | str:
        """The place that an option names."""
        if isinstance(choice, str) and choice.startswith("="):
            return choice[1:]
        if (position := self.named(role, choice)) is not None:
            return position
        if str(choice).lstrip("-").isdigit() or not any(self.names):
            header = "" if self.body.names else " and no header"
            raise InputError(
                f"{option_of(role)} {choice}: {self.table.name} has {self.body.width} columns{header}. "
                f"Give a position from 0 to {self.body.width - 1}."
            )
        error = unknown("column", str(choice), filter(None, self.names))
        raise InputError(f"{option_of(role)}, in {self.table.name}: {error} For a constant, write ={choice}.")

    def obvious(self, role: str) -> int | None:
        """The column whose name, or else whose position, says that it has ``role``."""
        for choice in self.preset.columns.get(role, []):
            if (position := self.named(role, choice)) is not None:
                return position
        if role in self.preset.columns:
            return None
        if self.body.names is None:
            return self._by_position(role)
        free = [position for position in range(self.body.width) if position not in self.places.values()]
        if role == "time":
            free = [position for position in free if not self._holds_clocks(position)]
        groups = OBVIOUS_NAMES[role]
        if role == "end" and plain(self.names[int(self.places["time"])]) in ("from", "since", "start"):
            groups = [*groups, "to"]
        for group in groups:
            found = [position for position in free if plain(self.names[position]) in group.split()]
            if found:
                return self._only(role, found)
        return None

    def _holds_clocks(self, position: int) -> bool:
        cells = self.body.cells(position)
        return bool(cells) and all(re.match(r"\d{1,2}:\d\d", cell) for cell in cells)

    def _by_position(self, role: str) -> int | None:
        """Without a header, the order is subject, relation, object, time and perhaps end."""
        position = (*ROLES, "end").index(role)
        if position >= self.body.width or self.body.width > 5 or position in self.places.values():
            return None
        return position if role != "end" or self._fifth_holds_ends() else None

    def _fifth_holds_ends(self) -> bool:
        """Tells ends from the filler in RE-GCN's files, and from a weight or a note."""
        pairs = [(cells[3], cells[4]) for _, cells in self.body.sample if len(cells) > 4 and cells[4]]
        if {end for _, end in pairs} in (set(), {"0"}, {"-1"}):
            return False
        if 2 * sum(_could_end(start, end) for start, end in pairs) > len(pairs):
            return True
        logger.warning("The fifth column of %s is not read. If it holds ends, give --end 4.", self.table.name)
        return False

    def missing(self, roles: list[str]) -> InputError:
        """The error for roles that have no column."""
        if self.body.names:
            columns = f"Its columns are {', '.join(map(repr, self.body.names[:60]))}"
        else:
            columns = f"It has no header, and its first row is {self.body.sample[0].cells[:8]}"
        wanted = [str(self.preset.columns[role][0]) for role in roles if role in self.preset.columns]
        expected = f" (--format {self.preset.name} expects {', '.join(wanted)})" if wanted else ""
        options = ", ".join(map(option_of, roles))
        return InputError(
            f"Cannot tell which column of {self.table.name} is the {' or the '.join(roles)}{expected}. "
            f"{columns}. Give {options}: a name, a position from 0, or =text for a constant."
        )


def _expected_names(choices: Choices) -> set[str]:
    """The names that mark a row as the header: the obvious ones, the presets' and the user's."""
    names = {name for groups in OBVIOUS_NAMES.values() for group in groups for name in group.split()}
    of_presets = [
        name for preset in presets().values() for options in preset.columns.values() for name in options
    ]
    for choice in (*of_presets, *choices.values()):
        if isinstance(choice, str) and not re.match(r"=|\d+$", choice):  # not a constant or a position
            names.add(plain(choice))
    return names - {""}


def find_layout(
    table: Table,
    choices: Choices,
    preset: Preset | None,
    header: bool | None,
    earlier: "Precedent | None" = None,
) -> Layout | None:
    """The layout of ``table``, or ``None`` if it has no rows of data."""
    expected = _expected_names(choices) | (set() if earlier is None else earlier.names)
    body = find_body(table, expected, header if earlier is None else earlier.expects_header(table, header))
    if not body.sample:
        return None
    if preset is None:
        preset = next((known for known in presets().values() if _is_export(known, table, body)), Preset())
    chooser = _Chooser(table, body, preset)
    chooser.place_roles(choices if earlier is None else earlier.choices_for(table, body, choices))
    chooser.place_end(time_was_given="time" in choices)
    chooser.place_labels()
    layout = Layout(table, body, preset, chooser.places)
    if earlier is not None:
        earlier.require_same_columns(layout)
    return layout
