"""Types commands and writes tables, as a user does."""

import json
import shlex
from pathlib import Path

import pytest

from tgkg.cli import main

HEADER = "subject,relation,object,time"
SHIPS = [
    row
    for day in range(1, 21)
    for row in (
        f"Acme,ships to,Oslo,2024-03-{day:02}",
        f"Borea,ships to,{'Gdansk' if day % 4 else 'Riga'},2024-03-{day:02}",
    )
]
NEW = "Cobalt,ships to,Riga,2024-03-21"


def write(name, *rows, header=HEADER, encoding="utf-8"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes("\n".join([*filter(None, [header]), *rows, ""]).encode(encoding))
    return str(name)


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


class User:
    """``out`` and ``err`` hold what the last command printed."""

    def __init__(self, capsys):
        self.capsys = capsys

    def runs(self, line, status=0):
        self.capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        self.out, self.err = self.capsys.readouterr()
        assert stop.value.code == status, self.err
        return json.loads(self.out) if "--json" in line and not status else self.out

    def is_refused(self, line):
        """The message of a command that must fail and change nothing."""
        before = contents()
        self.runs(line, status=2)
        assert contents() == before
        assert self.err.count("Error: ") == 1
        return self.err.splitlines()[-1]

    def trains(self, *rows, options="", **table):
        """The baseline, on ``rows`` or else on the ships, into the folder ``run``."""
        write("ships.csv", *(rows or SHIPS), **table)
        return self.runs(f"train ships.csv --model recurrence --out run {options}")

    def updates(self, *rows, options="", **table):
        return self.runs(f"update run {write('new.csv', *rows, **table)} --json {options}")

    def cannot_update(self, *rows, options="", **table):
        return self.is_refused(f"update run {write('new.csv', *rows, **table)} {options}")

    def asks(self, subject, options="", relation="ships to"):
        return self.runs(f"predict run --subject '{subject}' --relation '{relation}' --json {options}")

    def chances(self, subject, options="", relation="ships to"):
        return {row["object"]: row["probability"] for row in self.asks(subject, options, relation)}
