"""Each export in miniature. The rows are invented."""

import pickle
import zipfile

import numpy as np
import pytest

from tgkg import InputError, describe, read_table


def named(data):
    return [tuple(data.named(row).values()) for row in range(len(data.facts))]


def write(path, rows, separator="\t", encoding="utf-8"):
    path.write_bytes("".join(separator.join(map(str, row)) + "\n" for row in rows).encode(encoding))
    return path


@pytest.mark.parametrize("format", [None, "icews"])
def test_icews(tmp_path, format):
    header = ["Event ID", "Event Date", "Source Name", "Event Text", "CAMEO Code", "Target Name"]
    rows = [
        [1, "2018-01-02", '"Doc" Holliday', "Consult", "040", 'Nicholas "Nick" X'],
        [2, "2018-01-02", '"Doc" Holliday', "Consult", "040", 'Nicholas "Nick" X'],
        [3, "2018-01-03", "Police (Perú)", "Arrest, detain", "13y", '"Unclosed'],
    ]
    with zipfile.ZipFile(tmp_path / "events.2018.tab.zip", "w") as archive:
        archive.write(write(tmp_path / "2018.tab", [header, *rows], encoding="latin-1"), "2018.tab")
    older = write(tmp_path / "2017.tab", [header[:4] + header[5:], [0, "12/1/2017", "A", "Consult", "B"]])
    data = read_table([tmp_path / "events.2018.tab.zip", older], format=format)
    assert named(data) == [
        ("A", "Consult", "B", "2017-12-01"),
        ('"Doc" Holliday', "Consult", 'Nicholas "Nick" X', "2018-01-02"),
        ("Police (Perú)", "Arrest, detain", '"Unclosed', "2018-01-03"),
    ]
    assert (data.dropped, data.reader["format"]) == ({"repeated": 1}, "icews")


def test_polecat_gives_a_fact_for_each_actor_and_recipient(tmp_path):
    rows = [
        ["Event ID", "Event Date", "Event Type", "Actor Name", "Actor Country", "Recipient Name"],
        ["a_1", "2023-01-01", "ACCUSE", "A; B", "Chad; Chad", "C;None; D"],
        ["a_2", "2023-01-02", "PROTEST", "A", "None", "None"],
        ["a_3", "2023-01-03", "AID", "None; None", "Mali; None", "D"],
        ["a_4", "2023-01-04", "AID", "Nonesuch; None", "None; None", "A"],
    ]
    path = write(tmp_path / "polecat.txt", rows)
    data = read_table(path)
    pairs = [(actor, "ACCUSE", recipient, "2023-01-01") for actor in "AB" for recipient in "CD"]
    assert sorted(named(data)) == [*pairs, ("Nonesuch", "AID", "A", "2023-01-04")]
    assert sorted(data.entities.names) == ["A", "B", "C", "D", "Nonesuch"]
    assert data.dropped == {"empty subject": 1, "empty object": 1}
    assert sorted(read_table(path, subject="Actor Country").entities.names) == ["C", "Chad", "D", "Mali"]


@pytest.mark.parametrize("width", [57, 58, 61])
def test_gdelt(tmp_path, width):
    def row(day, actor):
        cells = {0: 41, 1: day, 5: "FRA", 6: actor, 15: "USA", 16: "OHIO", 26: "043", 28: "04"}
        cells |= {36: "Paris, Île-de-France, France", 59: "20150218231500"}
        return [cells.get(position, "") for position in range(width)]

    path = write(
        tmp_path / "x.export.CSV", [row(20150218, ""), row(20150218, "PARIS"), row(20140219, "NICE")]
    )
    data = read_table(path)
    assert named(data) == [("NICE", "043", "OHIO", "2014-02-19"), ("PARIS", "043", "OHIO", "2015-02-18")]
    assert data.dropped == {"empty subject": 1}
    if width == 61:
        data = read_table(path, format="gdelt", subject="Actor1Code", relation=28, time=59, step="15min")
        assert named(data) == [("FRA", "04", "OHIO", "2015-02-18T23:15:00")]


@pytest.mark.parametrize("date", ["2020-05-09", "09 May 2020", "9-May-20"])
def test_acled(tmp_path, date):
    rows = [
        [
            "event_date",
            "year",
            "event_type",
            "sub_event_type",
            "actor1",
            "actor2",
            "source",
            "notes",
            "timestamp",
        ],
        [
            date,
            2020,
            "Battles",
            "Armed clash",
            "Militia (X)",
            "Army",
            "Paper",
            '"On 9 May,\n""two"" hurt"',
            1,
        ],
        [date, 2020, "Protests", "Peaceful protest", "Protesters (X)", "", "Radio", "", 2],
    ]
    data = read_table(write(tmp_path / "acled.csv", rows, ",", "utf-8-sig"))
    assert named(data) == [("Militia (X)", "Armed clash", "Army", "2020-05-09")]
    assert data.dropped == {"empty object": 1}


@pytest.mark.parametrize("verbose", [False, True])
def test_wikidata(tmp_path, verbose):
    def item(id_, label):
        address = f"http://www.wikidata.org/entity/{id_}"
        return [f"<{address}>", f'"{label}"@en'] if verbose else [address, label]

    def day(text):
        if not text.endswith("Z"):
            return text
        return f'"{text}"^^<http://www.w3.org/2001/XMLSchema#dateTime>' if verbose else text

    unknown = "http://www.wikidata.org/.well-known/genid/0a1b"
    rows = [
        ["?" * verbose + name for name in ("item", "itemLabel", "post", "postLabel", "start", "end")],
        [*item("Q1", "Gaius"), *item("Q9", "Q9"), day("-0043-01-01T00:00:00Z"), day("-0044-03-15T00:00:00Z")],
        [*item("Q2", "Gaius"), *item("Q8", "mayor"), day("1991-07-01T00:00:00Z"), ""],
        [*item("Q3", "Ann"), *item("Q8", "mayor"), unknown, day("1990-01-01T00:00:00Z")],
        [*item("Q4", "Bo"), *item("Q8", "mayor"), "", ""],
    ]
    data = read_table(
        write(tmp_path / "query", rows, "\t" if verbose else ","), relation="=held", object="post"
    )
    assert named(data) == [
        ("Ann", "held", "mayor", None, "1990-01-01"),
        ("Gaius (Q1)", "held", "Q9", "-0043-01-01", "-0044-03-15"),
        ("Gaius (Q2)", "held", "mayor", "1991-07-01", None),
    ]
    assert (data.calendar.name, data.dropped) == ("year", {"empty time": 1})
    assert data.entities.keys[:3] == ["Q1", "Q2", "Q3"]


def test_tgb_midnights_become_days(tmp_path):
    new_york = [1_425_186_000 + day * 86_400 - 3600 * (day > 7) for day in range(20)]  # summer time starts
    rows = [["date", "head", "tail", "relation_type"], *([time, 1, 2, 0] for time in new_york)]
    data = read_table(write(tmp_path / "tkgl-icews_edgelist.csv", rows, ","))
    assert named(data)[0] == ("1", "0", "2", "2015-03-01")
    assert (np.diff(data.events.time) == 1).all()
    assert describe(data)["splits"] == {"train": 14, "valid": 3, "test": 3}


def test_a_tgb_download_is_read_as_its_edge_list(tmp_path):
    rows = [["ts", "head", "tail", "relation_type"], *([1900 + n, f"Q{n}", "Q0", "P1"] for n in range(20))]
    edges, download = write(tmp_path / "tkgl-smallpedia_edgelist.csv", rows, ","), tmp_path / "download.zip"
    with zipfile.ZipFile(download, "w") as archive:
        archive.writestr("tkgl-smallpedia_val_ns.pkl", pickle.dumps({(1900, 0, 0): [1]}))
        archive.writestr("tkgl-smallpedia_static_edgelist.csv", "head,tail,relation_type\nQ1,Q2,P9\n")
        archive.write(edges, edges.name)
    assert read_table(download).fingerprint == read_table(edges).fingerprint


def test_a_pickle_is_passed_over_in_a_zip_file_and_refused_alone(tmp_path):
    (tmp_path / "cache.bin").write_bytes(pickle.dumps([1]))
    with pytest.raises(InputError, match="pickle"):
        read_table(tmp_path / "cache.bin")
    with zipfile.ZipFile(tmp_path / "events.zip", "w") as archive:
        archive.write(tmp_path / "cache.bin", "cache.PKL")
        archive.writestr("events.csv", "subject,relation,object,time\na,r,b,1\n")
    assert len(read_table(tmp_path / "events.zip").facts) == 1


@pytest.mark.parametrize(("name", "sizes"), [("smallpedia", [15, 2, 3]), ("yago", [17, 1, 2])])
def test_tgb_cuts_at_quantiles_of_facts(tmp_path, name, sizes):
    years = [1900] * 10 + [1901] * 5 + [1902, 1902, 1903, 1904, 1905]
    rows = [
        ["ts", "head", "tail", "relation_type"],
        *([year, f"Q{n}", "Q0", "P1"] for n, year in enumerate(years)),
    ]
    data = read_table(write(tmp_path / f"tkgl-{name}_edgelist.csv", rows, ","), format="tgb")
    assert np.bincount(data.split).tolist() == sizes
    assert not data.calendar.dated
