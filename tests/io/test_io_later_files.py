"""A later file is read by what it says."""

import csv
import io
import re
from dataclasses import replace

import pandas as pd
import pytest
from users import HEADER, NEW, SHIPS, write

import tgkg

POSITIONS = "--subject 0 --relation 1 --object 2 --time 3"
OWN = "Shipper,Kind,Port,Sent"
OWN_OPTIONS = "--subject Shipper --relation Kind --object Port --time Sent"
REVERSED = "object,relation,subject,time"
SWAPPED = "Riga,ships to,Cobalt,2024-03-21"


def last_fact():
    known = tgkg.load("run").known
    return ",".join(known.named(len(known.facts) - 1).values())


def swapped(rows):
    return [",".join(row.split(",")[place] for place in (2, 1, 0, 3)) for row in rows]


@pytest.mark.parametrize(
    ("header", "options", "later_header", "row"),
    [
        (HEADER, POSITIONS, REVERSED, SWAPPED),
        (OWN, POSITIONS, "Port,Kind,Shipper,Sent", SWAPPED),
        (OWN, POSITIONS, "a,b,c,d", NEW),
        (OWN, OWN_OPTIONS, REVERSED, SWAPPED),
        (OWN, OWN_OPTIONS, None, NEW),
        (OWN, f"{POSITIONS} --header", None, NEW),
        (None, "", REVERSED, SWAPPED),
        ("sender,action,target,date", "", "subject,sender,action,target,date", f"Re: hello,{NEW}"),
    ],
)
def test_an_update_follows_the_names(user, header, options, later_header, row):
    user.trains(header=header, options=options)
    user.updates(row, header=later_header)
    assert last_fact() == NEW


@pytest.mark.parametrize(
    ("header", "rows", "options", "later_header"),
    [
        (REVERSED, swapped(SHIPS), "", None),
        (None, SHIPS, POSITIONS, REVERSED),
        (OWN, SHIPS, POSITIONS, "Port,Kind,Carrier,Sent"),
    ],
)
def test_an_update_whose_columns_are_in_doubt_is_refused(user, header, rows, options, later_header):
    user.trains(*rows, header=header, options=options)
    assert "--" in user.cannot_update(SWAPPED, header=later_header)
    user.updates(SWAPPED, header=later_header, options="--subject 2 --relation 1 --object 0")
    assert last_fact() == NEW


@pytest.mark.parametrize("folder", [False, True])
def test_the_files_of_one_command_follow_the_first(user, folder):
    files = [write("src/train.csv", *SHIPS), write("src/test.csv", SWAPPED, header=REVERSED)]
    data = tgkg.load_dataset("src" if folder else files, subject=0, relation=1, object=2, time=3)
    assert ",".join(data.named(len(data.facts) - 1).values()) == NEW


@pytest.mark.parametrize("first", ["cp1252", "cp1250", "utf-16-le"])
@pytest.mark.parametrize("later", ["utf-8", "utf-16", None])
def test_a_later_file_may_be_unicode_or_in_the_runs_encoding(user, first, later):
    port = "Malmö" if first == "cp1252" else "Łódź"
    user.trains(*(row.replace("Oslo", port) for row in SHIPS), encoding=first, options=f"--encoding {first}")
    outcome = user.updates(f"Acme,ships to,{port},2024-03-21", encoding=later or first)
    assert (outcome["new_facts"], outcome["new_entities"]) == (1, 0)
    write("asks.csv", f"ships to,{port}", header="relation,object", encoding=later or first)
    assert user.runs("predict run --queries asks.csv --json")[0]["subject"] == "Acme"


@pytest.mark.parametrize(
    ("header", "row", "time"),
    [
        ("Shipper,Kind", "Acme,ships to", "2024-03-21"),
        ("head,predicate", "Acme,ships to", "2024-03-21"),
        ("subject,relation,timestamp", "Acme,ships to,2024-03-10", "2024-03-10"),
        ("subject,relation,SENT", "Acme,ships to,10 March 2024", "2024-03-10"),
        ("Shipper,subject,Kind", "Acme,Re: hello,ships to", "2024-03-21"),
    ],
)
def test_queries_take_the_runs_names_and_the_usual_ones(user, header, row, time):
    user.trains(header=OWN, options=OWN_OPTIONS)
    best = user.runs(f"predict run --queries {write('asks.csv', row, header=header)} --json")[0]
    assert (best["subject"], best["object"], best["time"]) == ("Acme", "Oslo", time)


def test_queries_carry_their_other_columns(user):
    user.trains()
    write("asks.csv", "007,Acme,1,25/03/2024", "=8,Nobody,2,26/03/2024", header="Ticket,subject,rank,Due")
    rows = list(
        csv.DictReader(io.StringIO(user.runs("predict run --queries asks.csv --relation 'ships to' --csv")))
    )
    assert [(row["Ticket"], row["query_rank"], row["rank"]) for row in rows] == [
        ("007", "1", "1"),
        ("'=8", "2", ""),
    ]
    assert "'Due' is not read" in user.err


def test_the_dates_of_queries_settle_their_order_together(user):
    user.trains()
    write(
        "asks.csv",
        *(f"Acme,ships to,{time}" for time in ("04/03/2024", "soon", "25/03/2024")),
        header="s,r,date",
    )
    rows = user.runs("predict run --queries asks.csv --top 1 --json")
    assert [(row["time"], bool(row["error"])) for row in rows] == [
        ("2024-03-04", False),
        ("soon", True),
        ("2024-03-25", False),
    ]


def dated(pattern):
    return lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)", pattern, text)


VARIANTS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "title and empty rows": lambda text: "Our export\n\n" + text.replace("\n", "\n\n,,\n"),
    "header in capitals": lambda text: text.split("\n")[0].upper() + text[text.index("\n") :],
    "padded": lambda text: text.replace(",", "\xa0, "),
    "quoted": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "decomposed": lambda text: text.replace("ö", "o\u0308"),
    "reversed columns": lambda text: "".join(
        ",".join(line.split(",")[::-1]) + "\n" for line in text.splitlines()
    ),
    "day-first": dated(r"\3.\2.\1"),
    "month-first": dated(r"\2/\3/\1"),
    "compact": dated(r"\1\2\3"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_same_through_train_update_and_queries(user, variant, tmp_path):
    texts = {
        "ships.csv": [OWN, *(row.replace("Acme", "Ahlström") for row in SHIPS)],
        "new.csv": [OWN, NEW, "Ahlström,ships to,Riga,2024-03-22"],
        "asks.csv": ["Shipper,Kind,Sent", "Ahlström,ships to,2024-03-23", "Cobalt,ships to,"],
    }

    def answers(*changed):
        for name, lines in texts.items():
            content = "\n".join(lines) + "\n"
            content = VARIANTS[variant](content) if name in changed else content
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        user.runs(f"train ships.csv {OWN_OPTIONS} --model recurrence --out run --overwrite --discard-changes")
        user.runs("update run new.csv")
        return user.runs("predict run --queries asks.csv --json")

    clean = answers()
    assert not any(row["error"] for row in clean)
    assert answers(*texts) == answers("new.csv", "asks.csv") == clean


def test_one_of_several_files_may_be_unicode(user):
    files = [write(f"{code}.csv", "a,r,Malmö,1", encoding=code) for code in ("utf-8", "cp1252")]
    assert tgkg.read_table(files, encoding="cp1252").entities.names == ["Malmö", "a"]


def test_earlier_options_give_way_to_a_file_that_plainly_differs(user):
    user.trains(*(row.replace(",", ";") for row in SHIPS), header=None, options="--no-header --separator ;")
    user.updates(NEW)
    assert last_fact() == NEW


@pytest.mark.parametrize("pattern", ["%d/%m/%Y", "%m/%d/%Y"])
def test_dates_that_follow_on_only_when_swapped_are_refused(user, pattern):
    def rows(start, days, pattern):
        return [f"a,r,b,{day:{pattern}}" for day in pd.date_range(start, periods=days)]

    user.trains(*rows("2024-02-01", 60, pattern))
    swapped = pattern.translate(str.maketrans("dm", "md"))
    for options in ("", "--accept-jump"):
        refusal = user.cannot_update(*rows("2024-04-01", 5, swapped), options=options)
        assert "follows them more closely" in refusal
    assert user.updates(*rows("2024-04-01", 5, pattern))["present"] == "2024-04-05"


def test_a_run_that_kept_no_column_order_refuses_swapped_sides(user):
    data = tgkg.read_table(write("ships.csv", *swapped(SHIPS), header=REVERSED))
    tgkg.train(replace(data, layout=None), "recurrence", out="run")
    assert "have so far been objects" in user.cannot_update(SWAPPED, header=None)
    user.updates(NEW, header=None)
    assert last_fact() == NEW
