import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tgkg import InputError, describe, limits
from tgkg.data import UNKNOWN, Calendar, Facts, TemporalDataset, Vocabulary, intervals, splits
from tgkg.data.facts import first_of_each, row_keys
from tgkg.datasets import generate


def moments(*dates):
    return np.array(dates, "datetime64[s]").astype(np.int64)


def facts_of(*rows):
    return Facts(*np.array(rows, np.int64).T)


def dataset(*rows, names="abc", **fields):
    return TemporalDataset(facts_of(*rows), Vocabulary(names), Vocabulary("r"), **fields)


@pytest.mark.parametrize(
    ("dates", "name", "gaps", "following"),
    [
        (["2024-01-01T10:00", "2024-01-02", "2024-01-05"], "day", [1, 3], "2024-01-06"),
        (["2024-01-03", "2024-01-10", "2024-01-31"], "week", [1, 3], "2024-02-07"),
        (["2023-12-15", "2024-01-15", "2024-03-15"], "month", [1, 2], "2024-04-15"),
        (["2023-11-30", "2023-12-31", "2024-01-31"], "month", [1, 1], "2024-02-29"),
        (["-0044-07-01", "-0043-07-01", "1500-07-01"], "year", [1, 1543], "1501-07-01"),
    ],
)
def test_the_coarsest_calendar_is_found(dates, name, gaps, following):
    calendar = Calendar.fit(moments(*dates), dated=True)
    steps = calendar.steps(moments(*dates))
    assert (calendar.name, np.diff(steps).tolist(), calendar.label(steps[-1] + 1)) == (name, gaps, following)


@given(
    st.sampled_from(["day", "week", "month", "year", "15min", "6h", "3month"]), st.integers(-(10**11), 10**11)
)
def test_a_moment_lies_within_its_step(step, moment):
    calendar = Calendar.fit(moments(), True, step)
    known, unknown = calendar.steps(np.array([moment, UNKNOWN]))
    start, following = calendar.moments(np.array([known, known + 1]))
    assert start <= moment < following
    assert (unknown, calendar.name) == (UNKNOWN, step)


def test_named_steps():
    weeks = Calendar.fit(moments(), True, "Weeks")
    assert weeks.label(weeks.steps(moments("2024-01-07"))[0]) == "2024-01-01"
    assert Calendar.fit(moments(), False, "24").steps(np.array([-1, 0, 47])).tolist() == [-1, 0, 1]
    for dated, step in [(True, "5"), (True, "0day"), (True, "soon"), (False, "day")]:
        with pytest.raises(InputError, match="--step"):
            Calendar.fit(moments(), dated, step)


CELLS = st.sampled_from([UNKNOWN, -(2**40), -1, 0, 1, 2**30, 2**62, 2**62 + 1, 2**63 - 1])


@given(st.lists(st.tuples(CELLS, CELLS, CELLS, CELLS), max_size=30))
def test_keys_and_distinct_rows_agree_with_tuples(rows):
    columns = list(np.array(rows, np.int64).reshape(-1, 4).T)
    assert [rows[row] for row in row_keys(columns).argsort()] == sorted(rows)
    least = {row[:2]: row for row in sorted(rows, reverse=True)}
    assert [rows[row] for row in first_of_each(columns[:2], ties=columns[2:])] == sorted(least.values())


BOUND = st.integers(-3, 8) | st.just(UNKNOWN)


@given(st.lists(st.tuples(st.integers(0, 2), BOUND, BOUND), min_size=1), st.integers(0, 6))
def test_unrolling_agrees_with_a_loop(rows, present):
    expected = set()
    for subject, start, end in rows:
        last = present if end == UNKNOWN else min(end, present)
        steps = [last] if start == UNKNOWN else range(start, max(start, last) + 1)
        expected |= {(step, subject) for step in steps if step <= present}
    points = intervals.unroll(facts_of(*((subject, 0, 0, *bounds) for subject, *bounds in rows)), present)
    assert list(zip(points.time, points.subject, strict=True)) == sorted(expected)


def test_unrolling_has_a_limit():
    with pytest.raises(InputError, match="--step"):
        intervals.unroll(facts_of((0, 0, 0, 0, UNKNOWN)), limits.MAX_UNROLLED_FACTS)


def test_unknown_bounds_are_filled_from_train_only():
    data = dataset((0, 0, 1, 5, 7), (0, 0, 2, UNKNOWN, 90), (1, 0, 2, 1, UNKNOWN), task="complete")
    events = replace(data, facts=replace(data.facts, split=np.arange(3))).events
    assert (events.time.tolist(), events.end.tolist()) == ([5, 5, 1], [7, 90, 7])


@pytest.mark.parametrize(
    ("count", "sizes"), [(3, [1, 1, 1]), (5, [3, 1, 1]), (10, [8, 1, 1]), (55, [44, 5, 6])]
)
def test_snapshots_are_cut_by_time(count, sizes):
    steps = np.random.default_rng(0).permutation(np.arange(count).repeat(2) ** 2)
    split = splits.by_time(steps)
    assert (np.bincount(split) // 2).tolist() == sizes
    assert splits.follow_in_time(steps, split)


def test_the_random_split_ignores_row_order():
    facts = generate().facts
    order = np.random.default_rng(0).permutation(len(facts))
    assert (splits.at_random(facts[order]) == splits.at_random(facts)[order]).all()
    assert not splits.follow_in_time(facts.time, splits.at_random(facts))


def test_finding_names():
    names = Vocabulary(["Make_a_visit", "<China>", "us", "US"])
    assert [names.find(name) for name in ("make a  visit", "china", "US")] == [0, 1, 3]
    for name, close in [("Us", "'US'"), ("Chna", "'<China>'")]:
        with pytest.raises(InputError, match=f"Did you mean {close}"):
            names.find(name)


def test_twins_differ_only_in_how_they_are_typed():
    twins = [
        ["a b", "A_b", " a\tB ", "<a_b>", "a b.", "a\0b"],
        ["7", "007", "7.0"],
        ["0", "00"],
        ["é", "E\u0301\u200b"],
    ]
    others = ["ab", "70", "7.5", "x07", "x7", "a<b", "a>b", ""]
    assert Vocabulary([name for group in twins for name in group] + others).twins == twins


def test_extending_a_vocabulary():
    known = Vocabulary(["Paris", "Rome"], ["Q1", "Q2"])
    grown, ids = known.extended(Vocabulary(["Paris", "Roma"], ["Q3", "Q2"]))
    assert (grown.names, grown.keys, ids.tolist()) == (
        ["Paris", "Rome", "Paris (Q3)"],
        ["Q1", "Q2", "Q3"],
        [2, 1],
    )
    grown, ids = known.extended(Vocabulary(["Oslo", "Q1", "Rome"]))
    assert (grown.names, ids.tolist()) == (["Paris", "Rome", "Oslo"], [2, 0, 1])


def test_extending_keeps_ids_and_closes_open_facts():
    data = dataset((0, 0, 1, 1, UNKNOWN), (1, 0, 2, 2, UNKNOWN))
    grown = data.extended(dataset((1, 0, 2, 1, 3), (0, 0, 1, 4, UNKNOWN), names="zab"))
    assert grown.entities.names == [*"abcz"]
    assert [tuple(grown.named(row).values()) for row in range(len(grown.facts))] == [
        ("a", "r", "b", 1, 3),
        ("b", "r", "c", 2, None),
        ("z", "r", "a", 4, None),
    ]
    with pytest.raises(InputError, match="--end"):
        data.extended(dataset((0, 0, 1, 5)))
    with pytest.raises(InputError, match="new times are dates"):
        data.extended(replace(data, calendar=Calendar("second", 86_400)))


def test_ages_count_in_the_median_gap_of_train():
    assert dataset(*((0, 0, 1, time) for time in (0, 24, 48, 120, 121, 122))).unit == 24


def test_the_fingerprint_follows_facts_and_task():
    data = generate()
    others = [generate(seed=1), data.for_task("complete")]
    assert data.fingerprint == generate().fingerprint
    assert data.fingerprint not in [other.fingerprint for other in others]


def test_describing_intervals():
    rows = [(0, 0, 1, 1, UNKNOWN), (0, 0, 2, UNKNOWN, 2), (1, 0, 2, 4, 99), (2, 0, 1, 3, 1)]
    summary = json.loads(json.dumps(describe(dataset(*rows))))
    assert [summary[key] for key in ("facts", "snapshots", "first", "last")] == [4, 4, 1, 4]
    assert summary["intervals"] == {
        "unknown_starts": 1,
        "open_ends": 1,
        "reversed": 1,
        "ends_after_present": 1,
        "facts_after_unrolling": 7,
    }
    assert describe(dataset(rows[0], as_of=0))["snapshots"] == 0


def test_describing_data_too_small_to_split():
    data = dataset((0, 0, 1, 1), (0, 0, 1, 2))
    assert "2 snapshots" in describe(data)["not_split"]
    with pytest.raises(InputError, match="2 snapshots"):
        data.part("train")


def test_a_stray_start_neither_builds_snapshots_nor_sets_the_present():
    rows = [(0, 0, 1, year, year + 1) for year in range(2000, 2010)]
    rows += [(1, 0, 0, 25, UNKNOWN), (1, 0, 1, 3005, UNKNOWN)]
    data = TemporalDataset(facts_of(*rows), Vocabulary("ab"), Vocabulary("r"))
    assert np.unique(data.events.time).tolist() == list(range(2000, 2010))
    assert (data.events.subject == 1).sum() == 10
