"""Drives a run through random commands and failures, beside a plain set of facts."""

import errno
import itertools
import os
import shutil
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import tgkg
from tgkg.store import RunFolder

STRANGERS = ["notes.txt", "known-0123456789abcdef.json", "weights-0123456789abcdef.safetensors"]
NAMES = st.sampled_from("abcd")
FAILURES = st.none() | st.tuples(st.sampled_from(["full disk", "Ctrl-C", "kill"]), st.integers(0, 9))


@pytest.fixture(autouse=True)
def no_chances(monkeypatch):
    """They are a second save after each training, which may fail without the command failing."""
    monkeypatch.setattr("tgkg.chances.fitting.FEWEST_TRAINING_TICKS", 100)


class Killed(BaseException):
    pass


@contextmanager
def failing(how, after):
    """Lets ``after`` files be written. A killed process then does nothing more, not even tidy up."""
    writes, tidy, dead = itertools.count(), RunFolder._tidy, []

    def fsync(descriptor):
        if next(writes) >= after:
            dead.extend([True] * (how == "kill"))
            raise {
                "full disk": OSError(errno.ENOSPC, "full"),
                "Ctrl-C": KeyboardInterrupt(),
                "kill": Killed(),
            }[how]

    with (
        mock.patch.object(os, "fsync", fsync),
        mock.patch.object(RunFolder, "_tidy", lambda self: dead or tidy(self)),
    ):
        yield


class Points(RuleBasedStateMachine):
    """A fact is a tuple. ``past`` holds the set of facts before each change that can be undone."""

    columns = ("subject", "relation", "object", "time")
    base = frozenset(("x", "r", "y", time) for time in range(8))
    rows = st.tuples(NAMES, st.sampled_from("rs"), NAMES, st.integers(5, 9))

    def added(self, facts, rows):
        return facts | rows

    def table(self, rows):
        return pd.DataFrame(sorted(rows, key=repr), columns=self.columns, dtype=object)

    def draw(self, data, known=0):
        """Some rows, of which up to ``known`` are the run's own."""
        own = sorted(self.facts - self.base, key=repr)
        chosen = data.draw(st.sets(st.sampled_from(own), max_size=known)) if own else set()
        return frozenset(chosen | data.draw(st.sets(self.rows, min_size=0 if chosen else 1, max_size=2)))

    def succeeds(self, command, failure):
        try:
            with failing(*failure) if failure else nullcontext():
                command()
        except KeyboardInterrupt, Killed:
            return False
        except tgkg.InputError as error:
            assert failure and "full" in str(error)
            return False
        return True

    def train(self, facts, **options):
        return tgkg.train(
            self.table(facts), "recurrence", out=self.folder, progress=False, device="cpu", **options
        )

    def load(self):
        return tgkg.load(self.folder, device="cpu")

    def change(self, facts, failure, *new, **options):
        if self.succeeds(lambda: self.load().update(*new, **options), failure) and facts != self.facts:
            self.past.append(self.facts)
            self.facts = facts

    @initialize(data=st.data())
    def start(self, data):
        self.folder = Path(tempfile.mkdtemp())
        for name in STRANGERS:
            (self.folder / name).write_text(name)
        self.facts, self.past = self.added(self.base, {data.draw(self.rows)}), []
        self.train(self.facts)

    @rule(data=st.data(), failure=FAILURES)
    def add(self, data, failure):
        rows = self.draw(data, known=1)
        self.change(self.added(self.facts, rows), failure, self.table(rows))

    @rule(data=st.data(), failure=FAILURES)
    def remove(self, data, failure):
        rows = self.added(frozenset(), self.draw(data, known=3))
        self.change(self.facts - rows, failure, remove=self.table(rows))

    @rule(data=st.data())
    def only_try(self, data):
        table, run = self.table(self.draw(data)), self.load()
        run.update(table, dry_run=True)
        run.what_if(table)

    @rule(failure=FAILURES)
    def undo(self, failure):
        if self.past and self.succeeds(lambda: self.load().update(undo=True), failure):
            self.facts = self.past.pop()

    @rule(failure=FAILURES)
    def retrain(self, failure):
        if self.succeeds(lambda: self.load().retrain(progress=False), failure):
            assert self.named(self.load().data) == self.facts

    @rule(data=st.data(), failure=FAILURES, discard=st.booleans())
    def overwrite(self, data, failure, discard):
        """With all known facts it must work. With the first ones it must refuse if it would lose a change."""
        facts = data.draw(st.sampled_from([self.facts, *self.past[:1]]))
        changed = set().union(*(one ^ other for one, other in itertools.pairwise([*self.past, self.facts])))
        if not discard and self.loses(facts, changed):
            try:
                self.train(facts, overwrite=True)
            except tgkg.InputError as error:
                assert "would lose" in str(error)
            else:
                raise AssertionError("a change was lost")
        elif self.succeeds(lambda: self.train(facts, overwrite=True, discard_changes=discard), failure):
            self.facts, self.past = facts, []

    def loses(self, facts, changed):
        return self.added(facts - (changed - self.facts), changed & self.facts) != facts

    def named(self, data):
        return {tuple(data.named(row).values()) for row in range(len(data.facts))}

    @invariant()
    def agrees(self):
        run = self.load()
        assert self.named(run.known) == self.facts
        assert len(run.known.facts) == len(self.facts)
        assert len(run.changes) == len(self.past)
        assert run.known.present == max(fact[3] for fact in self.facts)
        used = {name for fact in self.facts for name in (fact[0], fact[2])}
        assert set(run.known.entities.names) == used | set(run.data.entities.names)
        assert all((self.folder / name).read_text() == name for name in STRANGERS)

    def teardown(self):
        run = self.load()
        run.save(self.folder, overwrite=True)  # a save leaves nothing of earlier failures
        left = {file.name for file in self.folder.iterdir()}
        shutil.rmtree(self.folder)
        assert left == {*STRANGERS, ".lock", "run.json", *run.record["files"].values()}


class Intervals(Points):
    columns = (*Points.columns, "end")
    base = frozenset(("x", "r", "y", time, None) for time in range(8))
    rows = st.tuples(
        st.sampled_from("ab"), st.just("r"), st.just("c"), st.integers(7, 8), st.sampled_from([None, 8, 20])
    )

    def added(self, facts, rows):
        ending = {row[:4] for row in rows if row[4] is not None}
        facts = {fact for fact in facts if fact[:4] not in ending} | rows
        closed = {fact[:4] for fact in facts if fact[4] is not None}
        return frozenset(fact for fact in facts if fact[4] is not None or fact[:4] not in closed)


TestPoints, TestIntervals = Points.TestCase, Intervals.TestCase
TestPoints.settings = TestIntervals.settings = settings(max_examples=12, stateful_step_count=20)
