from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tgkg import InputError, describe, read_table
from tgkg.data import UNKNOWN
from tgkg.io import parse_time
from tgkg.io.date_columns import checked_format
from tgkg.io.dates import moment_of
from tgkg.io.table import texts
from tgkg.io.times import parse_times


def read(times, ends=None, **options):
    frame = pd.DataFrame({"subject": range(len(times)), "relation": "r", "object": "o", "time": times})
    return read_table(frame if ends is None else frame.assign(end=ends), **options)


def shown(data, bound="time"):
    facts = map(data.named, range(len(data.facts)))
    return [fact[bound] for fact in sorted(facts, key=lambda fact: int(fact["subject"]))]


def seconds(value):
    return int(np.datetime64(value, "s").astype(np.int64))


def moments(cells, date_format=None):
    return parse_times(texts(cells), checked_format(date_format)).moments.tolist()


DAYS = st.dates(date(1500, 1, 1), date(2199, 12, 31))


@pytest.mark.parametrize(
    "pattern",
    ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %B %Y", "%b %d, %Y", "%d-%b-%Y", "%A, %d %B %Y", "%d%b%Y"],
)
@given(st.lists(DAYS, min_size=1, max_size=5))
def test_spellings_that_need_no_option(pattern, days):
    assert moments([day.strftime(pattern) for day in days]) == list(map(seconds, days))


@given(st.lists(DAYS, min_size=1, max_size=3), st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"]))
def test_order_is_settled_by_the_column_or_refused(days, pattern):
    cells = [day.strftime(pattern) for day in days]
    if all(day.day <= 12 for day in days) and any(day.day != day.month for day in days):
        with pytest.raises(InputError, match="--date-format day-first or --date-format month-first"):
            moments(cells)
    else:
        assert moments(cells) == list(map(seconds, days))
    assert moments(cells, pattern) == list(map(seconds, days))


@given(
    st.datetimes(datetime(1500, 1, 1), datetime(2199, 1, 1)),
    st.integers(-12 * 4, 14 * 4),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f%z", "%d %b %Y %I:%M:%S %p %z", "%Y%m%dT%H%M%S%z"]),
)
def test_times_and_zones(when, quarters, pattern):
    zone = timedelta(minutes=15 * quarters)
    times = parse_times(texts([when.replace(tzinfo=timezone(zone)).strftime(pattern)]))
    assert times.moments[0] == seconds(when.replace(microsecond=0))
    assert np.sum(times.zones) == zone.total_seconds()


@given(st.integers(-200_000, 9999), st.integers(1, 12), st.integers(1, 28))
def test_any_year_agrees_with_numpy(year, month, day):
    text = f"{'-' * (year < 0)}{abs(year):04}-{month:02}-{day:02}"
    assert moments([text + "T00:00:00Z"]) == [moment_of(year, month, day)] == [seconds(text)]


@given(st.lists(st.text("0123456789-/.:#T Z+janQW٣", max_size=22), min_size=1, max_size=3), st.booleans())
def test_any_text_is_read_or_refused(cells, dated):
    try:
        times = parse_times(texts([cell.strip() for cell in cells]), dated=dated)
    except InputError:
        return
    assert len(times.moments) == len(cells)


@pytest.mark.parametrize(
    ("cell", "date_format", "expected"),
    [
        ("9-May-20", None, "2020-05-09"),
        ("Sept. 3rd, 2021", None, "2021-09-03"),
        ("1/13/20 12:05 AM", None, "2020-01-13T00:05:00"),
        ("2021-03", None, "2021-03-01"),
        ("March 2021", None, "2021-03-01"),
        ("202103", None, "2021-03-01"),
        ("2021-Q2", None, "2021-04-01"),
        ("2021-W01", None, "2021-01-04"),
        ("2021年3月4日", None, "2021-03-04"),
        ("20150218231500", None, "2015-02-18T23:15:00"),
        ("15 March 44 BC", None, "-0043-03-15"),
        ("+1991-00-00T00:00:00Z", None, "1991-01-01"),
        ("01/02/2024", "DD/MM/YYYY", "2024-02-01"),
        ("01/02/2024 10:00+01:00", "%d/%m/%Y %H:%M%z", "2024-02-01T10:00:00"),
        ("24-01-02", "year-first", "2024-01-02"),
        ("45292.5", "excel", "2024-01-01T12:00:00"),
        ("1704067200", "unix", "2024-01-01"),
        ("1704067201000", "unix-ms", "2024-01-01T00:00:01"),
    ],
)
def test_worked_examples(cell, date_format, expected):
    assert shown(read([cell], date_format=date_format)) == [expected]


@pytest.mark.parametrize(
    ("cells", "blamed"),
    [
        (["13/01/2024", "14/01/2024", "01/15/2024"], "01/15/2024"),
        (["20240101", "20240102", "20241345"], "20241345"),
        (["1", "2", "2024-01-01"], "2024-01-01"),
        (["2024-01-01", "2024-01-02", "17"], "17"),
        (["2014", "2 015"], "2 015"),
        (["1", "2", "2.5"], "2.5"),
        (["28/02/20", "31/02/20"], "31/02/20"),
        (["24-01-15", "24-01-16", "24-01-29"], "24-01-15"),
        (["2024-01-01 25:00"], "2024-01-01 25:00"),
    ],
)
def test_the_odd_cell_is_blamed(cells, blamed):
    with pytest.raises(InputError, match=f"row {cells.index(blamed)}: '{blamed}'"):
        read(cells)


def test_integers_stay_unless_a_step_names_a_unit():
    assert shown(read(["-5", "0", "24.0", "1704067200"])) == [-5, 0, 24, 1704067200]
    assert shown(read([20240101], date_format="integer")) == [20240101]
    assert shown(read([1704067200], step="day")) == shown(read([2024], step="year")) == ["2024-01-01"]


def test_a_date_is_as_written_and_short_steps_use_utc():
    assert shown(read(["2024-01-01T23:30-05:00"])) == ["2024-01-01T23:30:00"]
    assert shown(read(["2024-01-01T23:30-05:00"], step="1h")) == ["2024-01-02T04:30:00"]


@given(
    st.lists(st.tuples(st.none() | DAYS, st.none() | DAYS).filter(any), min_size=1, max_size=4),
    st.sampled_from(["", "9999-12-31", "ongoing", "NULL", "2999-12-31 23:59:59"]),
)
def test_intervals_keep_their_bounds(intervals, open_end):
    starts, ends = ([day and day.isoformat() for day in bound] for bound in zip(*intervals, strict=True))
    data = read(starts, [end or open_end for end in ends], task="complete")
    assert (shown(data), shown(data, "end")) == (starts, ends)


@given(st.lists(st.tuples(st.integers(1990, 2000), st.integers(0, 20)), min_size=1, max_size=4))
def test_intervals_hold_until_the_present(intervals):
    data = read(
        [start for start, _ in intervals],
        [start + length if length else 9999 for start, length in intervals],
        as_of=2005,
    )
    expected = sum(min(start + (length or 99), 2005) - start + 1 for start, length in intervals)
    assert describe(data)["intervals"]["facts_after_unrolling"] == expected
    assert (data.facts.end == UNKNOWN).sum() == sum(not length for _, length in intervals)


def test_starts_and_ends_settle_the_order_together():
    assert shown(read(["01/02/2020"], ["25/02/2020"])) == ["2020-02-01"]


@pytest.mark.parametrize(
    "value",
    [
        "2024-02-01",
        "1 Feb 2024",
        "01/02/2024",
        "2024-02",
        date(2024, 2, 1),
        pd.Timestamp("2024-02-01", tz="CET"),
    ],
)
def test_a_typed_date(value):
    assert parse_time(value, read(["25/01/2024"])) == seconds("2024-02-01")


def test_typed_times_follow_the_data():
    dates, integers = read(["2024-01-25"]), read([3, 2024])
    assert (
        parse_time(2024, dates) == parse_time("2024", read([45292], date_format="excel")) == seconds("2024")
    )
    assert parse_time(" -7 ", integers) == -7
    assert parse_time(np.int64(20240101), integers) == 20240101
    for value, data, message in [
        ("01/02/2024", dates, "two ways"),
        ("5", dates, "dates, such as 2024-01-25"),
        ("", dates, "Cannot read"),
        ("2024-01-01", integers, "plain integers, such as 2024"),
        (1.5, integers, "plain integers"),
    ]:
        with pytest.raises(InputError, match=message):
            parse_time(value, data)
