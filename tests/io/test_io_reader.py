import bz2
import csv
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tgkg import InputError, describe, limits, read_table
from tgkg.io import table

HEADER = ["subject", "relation", "object", "date"]
FACTS = [
    ("Côte d'Ivoire", "visits", "Korea, South", "2024-01-02"),
    ("NA", "warns", "007", "2024-01-15"),
    ("7", "visits", "nan", "2024-02-03"),
    ('Nicholas "Nick" X', "warns", "Müller", "2024-03-28"),
]


def as_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


CLEAN = as_text([HEADER, *FACTS])
FRAME = pd.DataFrame(FACTS, columns=HEADER)


def named(data):
    return [tuple(data.named(row).values()) for row in range(len(data.facts))]


@pytest.fixture
def read(tmp_path):
    def read(content, name="events.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content) as writer:
        for title, rows in sheets.items():
            pd.DataFrame(map(pd.Series, rows)).to_excel(writer, sheet_name=title, header=False, index=False)
    return content.getvalue()


VARIANTS = {
    "clean": CLEAN,
    "semicolons": as_text([HEADER, *FACTS], delimiter=";"),
    "pipes": as_text([HEADER, *FACTS], delimiter="|"),
    "tabs as a spreadsheet quotes them": as_text([HEADER, *FACTS], delimiter="\t"),
    "tabs, all quoted": as_text([HEADER, *FACTS], delimiter="\t", quoting=csv.QUOTE_ALL),
    "tabs, never quoted": "\n".join(map("\t".join, [HEADER, *FACTS])),
    "tabs, notes of two lines": as_text([[*HEADER, "note"], *([*f, "a\nb"] for f in FACTS)], delimiter="\t"),
    "notes of two lines": as_text([[*HEADER, "a\nnote"], *([*fact, "a,\nb"] for fact in FACTS)]),
    "no header": as_text(FACTS),
    "no header, a title": "My events\n" + as_text(FACTS),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "byte-order mark, no header": as_text(FACTS, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": as_text([HEADER, *FACTS], delimiter="\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "header case and spaces": as_text([[" Subject", "RELATION ", "Object", " Date "], *FACTS]),
    "padded cells": as_text([HEADER, *([f" {cell}\xa0" for cell in fact] for fact in FACTS)]),
    "space after commas": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "titles": "sep=,\nEvents, by us, for you\nExported,2024-06-01\n\n" + CLEAN,
    "comment": CLEAN + "# the end\n",
    "trailing separators": as_text([HEADER, *([*fact, ""] for fact in FACTS)]),
    "unused column cut short": as_text([[*HEADER, "note"], [*FACTS[0], "x"], *FACTS[1:]]),
    "reversed rows and columns": as_text([row[::-1] for row in [HEADER, *FACTS[::-1]]]),
    "header sorted in among the rows": as_text([*FACTS[:2], HEADER, *FACTS[2:]]),
    "clock beside the date": as_text([[*HEADER, "time"], *([*fact, "10:30"] for fact in FACTS)]),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(a=as_text([HEADER, *FACTS[:2]]), b=as_text([HEADER, *FACTS[2:]]), README="Hello"),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json from an api": json.dumps({"count": 4, "data": FRAME.to_dict("records")}),
    "parquet": FRAME.astype({"date": "datetime64[ms]"}).assign(tags=[[1], [], [2], None]).to_parquet(),
    "parquet in a zip": zipped(a=FRAME.astype("category").to_parquet()),
    "excel": workbook(cover=[["Read me"]], data=[["Title"], [], HEADER, *FACTS]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_same_facts(read, variant):
    data = read(VARIANTS[variant])
    assert named(data) == FACTS
    assert data.fingerprint == read_table(FRAME).fingerprint


@given(
    st.lists(st.text("ab0 ,;|#\"'\\=é李", min_size=1).map(str.strip).filter(bool), min_size=1, unique=True)
)
def test_any_names_survive_a_csv_file(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    path.write_bytes(as_text([HEADER, *((name, "r", name, "1") for name in names)]).encode())
    assert read_table(path).entities.names == sorted(names)


@pytest.mark.parametrize("row", [("São Paulo", "ships to", "Acme™", 1), ("№5", "r", "№5", 1)])
def test_short_utf_8_is_not_taken_for_windows_1252(read, row):
    assert named(read(as_text([row]))) == [row]


def test_bare_quotes_in_tabs_swallow_nothing(read):
    rows = [('"Weird', "r", "b", 1), ("a", "r", "b", 2), ('Al"', "r", '"Q"', 3)]
    assert named(read("".join("\t".join(map(str, row)) + "\n" for row in rows))) == rows


def test_columns_by_name_position_and_constant(read):
    data = read("who,whom,on\na,b,1\n", subject="Who", relation="=knows", object=1, time="2")
    assert named(data) == [("a", "knows", "b", 1)]


def test_a_first_row_is_not_lost_as_a_header(read):
    assert len(read("a,r,b,Jan-20\nb,r,c,Feb-20\n", date_format="%b-%y").facts) == 2
    assert read("a,r,b,NA\nb,r,c,2020-01-01\n").dropped == {"empty time": 1}
    assert len(read("V1,V2,V3,V4\na,r,b,1\n", subject=0, relation=1, object=2, time=3).facts) == 1


@pytest.mark.parametrize(
    ("fifth", "is_end"), [("0", False), ("-1", False), ("0.5", False), ("x", False), ("1995", True)]
)
def test_fifth_column_without_a_header(read, fifth, is_end):
    assert (read(f"a,r,b,1990,{fifth}\n").facts.end is not None) == is_end


def test_columns_are_matched_by_name_across_files(tmp_path):
    FRAME[:2].to_csv(tmp_path / "a.csv")
    FRAME.iloc[2:, ::-1].to_parquet(tmp_path / "b.parquet")
    (tmp_path / "c.csv").write_text("subject,relation,object,date\n")
    assert named(read_table(sorted(tmp_path.iterdir()))) == named(read_table(str(tmp_path / "*"))) == FACTS


def test_labels_name_ids(read):
    text = "s,name,r,o,t\nQ1,Paris,in,Q3,1\nQ2,Paris,in,Q4,1\nQ3,France,near,Q1,2\nQ3,,near,Q2,2\n"
    entities = read(text, subject_label="name").entities
    assert entities.names == ["Paris (Q1)", "Paris (Q2)", "France", "Q4"]
    assert entities.find("Q3") == entities.find("France")


def test_dropped_rows_are_counted_and_leave_no_names(read):
    extra = [
        FACTS[0],
        HEADER,
        ("", "x", "y", "1"),
        ("x", "", "y", "1"),
        ("x", "x", "", "?"),
        ("x", "x", "y", ""),
    ]
    data = read(CLEAN + as_text(extra))
    reasons = ["repeated", "repeated header", "empty subject", "empty relation", "empty object", "empty time"]
    assert data.dropped == dict.fromkeys(reasons, 1)
    assert data.fingerprint == read_table(FRAME).fingerprint


def test_typed_frames():
    when = pd.to_datetime(["2024-01-01 23:30", "2024-01-02 00:00", None]).tz_localize("America/New_York")
    frame = pd.DataFrame(
        {"subject": [7.0, np.nan, 8], "relation": pd.Categorical([*"aab"]), "object": [1, 2, 3]}
    )
    data = read_table(frame.set_index(when.rename("date")))
    assert named(data) == [("7", "a", "1", "2024-01-01T23:30:00")]
    assert data.dropped == {"empty subject": 1, "empty time": 1}


def test_columns_with_few_repeats_take_the_other_path_to_the_same_facts(read, monkeypatch):
    text = as_text([HEADER, *((f"e{n}", "r", "b", f"2024-01-01 10:{n % 60:02}") for n in range(100))])
    expected = named(read(text, step="15min"))
    monkeypatch.setattr(table, "_MANY_CELLS", 10)
    assert named(read(text, step="15min")) == expected


def test_reader_options_read_tomorrows_file(read):
    data = read("who,r,o,date\na,r,b,25/01/2024\n", subject="who")
    options = json.loads(json.dumps(data.reader))
    for date in ("01/02/2024", "2024-02-01"):
        assert named(read(f"date;o;r;who\n{date};b;r;a\n", **options)) == [("a", "r", "b", "2024-02-01")]
    with pytest.raises(InputError, match="not a day-first date"):
        read("who,r,o,date\na,r,b,02/25/2024\n", **options)


def test_a_constant_time_is_not_reused(read):
    assert "time" not in read(CLEAN, time="=2024-01-01").reader


def test_a_stray_date_is_named_and_builds_no_snapshots(read, caplog):
    data = read(CLEAN + "a,warns,b,0025-01-05\n")
    assert "line 6: '0025-01-05'" in caplog.text
    assert describe(data)["snapshots"] == 5


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no facts in .*events.csv"),
        ("a,b,c,d\nx,y,z,1\n", {}, "Its columns are 'a', 'b'.* Give --subject"),
        (CLEAN, {"subject": "subjct"}, "--subject.*Did you mean 'subject'"),
        (CLEAN, {"time": 9}, "position from 0 to 3"),
        ("source,actor,r,o,t\na,b,c,d,1\n", {}, "could be 'source'.*--subject"),
        (CLEAN + "\na,r,b\n", {}, "line 7: the row has 3 of the 4"),
        (CLEAN + "a,r,b,c,2024-01-01\n", {}, "line 6: the row has 5 cells"),
        (CLEAN + "a,r,b,2024-02-30\n", {}, "line 6: '2024-02-30' is not a date"),
        (workbook(one=[["Title"], HEADER, *FACTS, ("a", "r", "b", "soon")]), {}, "sheet one, row 7: 'soon'"),
        ('s,r,o,t,note\na,r,b,1,"oops\nc,r,d,2,x\n', {}, "line 2: a quote opens"),
        (CLEAN, {"format": "acled"}, "acled expects actor1"),
        (CLEAN, {"format": "icew"}, "Did you mean 'icews'"),
        (CLEAN, {"encoding": "nope"}, "Unknown --encoding"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "--encoding cp1252"),
        (CLEAN, {"separator": "::"}, "--separator"),
        (CLEAN, {"step": "fortnight"}, "--step"),
        (CLEAN, {"date_format": "european"}, "--date-format"),
        (CLEAN, {"date_format": "%Q"}, "--date-format"),
        (CLEAN, {"as_of": "2024-01-01"}, "--end"),
        (gzip.compress(CLEAN.encode())[:-20], {}, "Cannot read .*events.csv"),
        (zipped(a=CLEAN)[:-30], {}, "Cannot read .*events.csv"),
        (FRAME.to_parquet()[:-30], {}, "Cannot read .*events.csv"),
        (b"\x89PNG\r\n\0\0", {}, "not a text table"),
        ('{"a": 1}\n{"a": \n', {}, "not valid JSON"),
        (workbook(a=FACTS, b=FACTS), {}, "--sheet"),
        (workbook(a=FACTS), {"sheet": "b"}, "Unknown --sheet"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_mistakes_are_named(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_limits(read, monkeypatch):
    with pytest.raises(InputError, match="bytes in one line"):
        read(CLEAN + "a,r,b,2024-01-01\n" * 300_000 + "x" * (limits.MAX_LINE_BYTES + 1))
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="Too many rows"):
        read(CLEAN)


def test_reading_does_not_import_torch():
    code = "import sys, tgkg; tgkg.describe(tgkg.load_dataset('baseball')); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
