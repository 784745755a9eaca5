"""A time is read as its author meant it, or reading stops."""

from datetime import date, timedelta

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tgkg import InputError, read_table

NUMERIC = [
    separator.join(fields)
    for year in ("%Y", "%y")
    for fields in (("%d", "%m", year), ("%m", "%d", year), (year, "%m", "%d"))
    for separator in ("/", "-", ".", "")
]
SPELLINGS = [
    *NUMERIC,
    "%-d/%-m/%y",
    "%-m/%-d/%Y",
    "%-d%m%Y",
    "%d-%b-%y",
    "%d %B %Y",
    "%b %-d, %y",
    "%m/%d/%y %I:%M %p",
]
DAYS = st.dates(date(1940, 1, 1), date(2039, 12, 31))


def series(start, step, count):
    return [day.date() for day in pd.date_range(start, periods=count, freq=step)]


COLUMNS = st.one_of(
    st.lists(DAYS, min_size=1, max_size=6),
    st.builds(
        series,
        st.dates(date(1940, 1, 1), date(2027, 1, 1)),
        st.sampled_from(["D", "7D", "MS", "ME", "YS", pd.DateOffset(months=1)]),
        st.integers(1, 12),
    ),
    st.builds(
        lambda start, gaps: [start + timedelta(gap) for gap in gaps],
        st.dates(date(1940, 1, 1), date(2030, 1, 1)),
        st.lists(st.integers(0, 900), min_size=1, max_size=30),
    ),
)


def read(cells, **options):
    data = read_table(
        pd.DataFrame({"subject": range(len(cells)), "relation": "r", "object": "o", "time": cells}), **options
    )
    facts = map(data.named, range(len(data.facts)))
    return [fact["time"] for fact in sorted(facts, key=lambda fact: int(fact["subject"]))]


def spelt(day, pattern):
    return day.strftime(pattern.replace("%-d", str(day.day)).replace("%-m", str(day.month)))


@pytest.mark.parametrize("pattern", SPELLINGS)
@settings(max_examples=20)
@given(COLUMNS)
def test_a_column_is_read_right_or_refused_and_the_options_settle_it(pattern, days):
    cells, meant = [spelt(day, pattern) for day in days], [day.isoformat() for day in days]
    try:
        assert read(cells) == meant
    except InputError as error:
        assert "--date-format" in str(error) or "--last-year" in str(error)
    assert read(cells, date_format=pattern, last_year=2039) == meant


@pytest.mark.parametrize(
    ("cells", "options", "meant"),
    [
        (["12302023", "12312023", "01012024"], {}, ["2023-12-30", "2023-12-31", "2024-01-01"]),
        ([30122023, 1012024], {}, ["2023-12-30", "2024-01-01"]),
        (["13/03/24", "14/03/24", "15/03/24"], {}, ["2024-03-13", "2024-03-14", "2024-03-15"]),
        (["25/12/65", "25/12/71"], {"last_year": "2000"}, ["1965-12-25", "1971-12-25"]),
        (["25/12/24", "25/12/65"], {"last_year": 2070}, ["2024-12-25", "2065-12-25"]),
        (["2065-12-25", "25/12/2065"], {}, ["2065-12-25"] * 2),
        (
            [0, 45000, 10**6],
            {"date_format": "unix"},
            ["1970-01-01", "1970-01-01T12:30:00", "1970-01-12T13:46:40"],
        ),
        (["420420"], {"date_format": "%y%m%d", "last_year": 2000}, ["1942-04-20"]),
        ([100000, 100001, 100002], {}, [100000, 100001, 100002]),
    ],
)
def test_clear_columns_are_just_read(cells, options, meant):
    assert read(cells, **options) == meant


@pytest.mark.parametrize(
    ("cells", "date_format", "named"),
    [
        (["22-01-01", "23-06-01", "24-12-01"], None, "--date-format year-first"),
        (["24-01-01", "24-02-01", "24-03-01"], None, "--date-format year-first"),
        (["01022024", "01032024"], None, "--date-format month-first"),
        (["240301", "240302"], None, "%y%m%d"),
        (["200105", "200106"], None, "%y%m%d, %d%m%y or %Y%m"),
        (
            ["22/01/15", "22/02/15", "22/03/15", *(f"23/{month:02}/15" for month in range(1, 13))],
            None,
            "year-first",
        ),
        (["25/12/65", "25/12/68", "25/12/71"], None, "1965 or 2065. Give --last-year"),
        (["12/25/35", "10/15/72"], None, "1935 or 2035"),
        (["012022", "022022"], None, "%m%Y"),
        (["25/12/65"], "%d/%m/%y", "--last-year"),
        ([1709251200000, 1709337600000], "unix", "give --date-format unix-ms."),
        ([1709251200, 1709337600], "unix-ms", "give --date-format unix."),
        ([1709251200, 1709337600000], "unix", "give --date-format unix-ms."),
        ([1709251200], "excel", "give --date-format unix."),
        ([45292], "unix", "give --date-format excel."),
        ([20240301], "unix", "give --date-format year-first."),
        ([1709251200000000], "unix-ms", "past the year 9999"),
    ],
)
def test_doubtful_columns_name_the_option(cells, date_format, named):
    with pytest.raises(InputError) as refusal:
        read(cells, date_format=date_format)
    assert named in str(refusal.value)
