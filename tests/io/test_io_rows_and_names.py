"""No row is lost or merged in silence. One thing has one name, and two things have two."""

import json

import pandas as pd
import pytest
from users import HEADER, SHIPS, write

import tgkg
from tgkg import InputError
from tgkg.io import text

BROKEN = ["Acme,ships to,Oslo,soon", "Acme,ships to,Oslo,Riga,2024-03-21", "Acme,ships to,Oslo,2024-02-30"]
PIPES = [
    'Acme,sells,"12 pipe,2024-03-01',
    "Borea,sells,valve,2024-03-02",
    'Cobalt,sells,pipe 3",2024-03-03',
    "Acme,sells,valve,2024-03-04",
]
PURCHASES = ["7,Ana,buys,9,Lamp,1", "9,Ben,buys,7,Desk,2", "7,Ana,buys,7,Desk,3"]
SHOP = {"header": "user_id,user,relation,product_id,product,time"}
IDS = "--subject user_id --object product_id"
LABELS = f"{IDS} --subject-label user --object-label product"


@pytest.mark.parametrize(
    ("rows", "header"),
    [
        (PIPES, HEADER),
        (PIPES[::2], None),
        (
            [f"{row},{note}" for row, note in zip(SHIPS, ['"big', "", '3"', ""], strict=False)],
            f"{HEADER},note",
        ),
        (['"Acme,r,b,1', 'Borea",r,b,2', "c,r,b,3"], HEADER),
    ],
)
def test_two_stray_quotes_swallow_no_rows(user, rows, header):
    rows = [*rows, rows[-1].replace('"', "")]
    spoilt = 1 + max(number for number, row in enumerate(rows) if '"' in row)
    write("t.csv", *rows, header=header)
    assert f"line {1 + bool(header)}: a quote opens" in user.is_refused("describe t.csv")
    summary = user.runs("describe t.csv --skip-bad-rows --json")
    assert (summary["facts"], summary["dropped"]["broken"]) == (1, spoilt)


def test_a_quote_that_never_closes_costs_only_its_own_row(user):
    write("t.csv", PIPES[0], *SHIPS)
    assert user.runs("describe t.csv --skip-bad-rows --json")["dropped"] == {"broken": 1}


@pytest.mark.parametrize(("gap", "options"), [(" ", ""), ("", "--multiline")])
def test_a_note_may_hold_what_looks_like_a_row(user, gap, options):
    note = f",{gap}".join(["History:\n2024-01-02", "called", "no answer", "retry", "soon"])
    write("t.csv", *(f'2024-03-0{day},a,r,b,"{note}"' for day in range(1, 6)), header="time,s,r,o,note")
    assert not options or options in user.is_refused("describe t.csv")
    assert user.runs(f"describe t.csv {options} --json")["facts"] == 5


@pytest.mark.parametrize("cell", ["Acme\nInc", "Acme,\nInc, of Oslo, Norway, 12, west"])
@pytest.mark.parametrize("place", range(3))
def test_a_true_cell_of_two_lines_is_read(user, cell, place):
    row = ["a", "r", "b", "2024-03-01"]
    row[place] = cell
    pd.DataFrame([row, [*row[:3], "2024-03-02"]], columns=HEADER.split(",")).to_csv("t.csv", index=False)
    assert list(tgkg.read_table("t.csv").named(0).values()) == row


def test_stray_quotes_swallow_no_queries(user):
    user.trains()
    write("asks.csv", '"Acme,ships to', 'Borea",ships to', header="subject,relation")
    assert "a quote opens" in user.is_refused("predict run --queries asks.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_broken_rows_can_be_skipped_and_are_named(user, encoding):
    rows = [*SHIPS[:5], "Acme,ships to", *SHIPS[5:], *BROKEN]
    write("t.csv", *rows, encoding=encoding)
    assert "--skip-bad-rows" in user.is_refused("describe t.csv")
    user.trains(*rows, encoding=encoding, options="--skip-bad-rows")
    assert "Skipped 4 broken rows of ships.csv: lines 7, 43, 44, 45." in user.err
    assert tgkg.load("run").data.fingerprint == tgkg.read_table(write("clean.csv", *SHIPS)).fingerprint
    assert "--skip-bad-rows" in user.cannot_update(*rows)
    assert user.updates(*rows, options="--skip-bad-rows")["new_facts"] == 0


def test_broken_rows_are_skipped_in_folders_frames_and_json_lines(user, notices):
    write("src/train.csv", *SHIPS[:30], *BROKEN)
    write("src/valid.csv", BROKEN[0], *SHIPS[30:34])
    write("src/test.csv", *SHIPS[34:])
    assert user.runs("describe src --skip-bad-rows --json")["splits"] == {"train": 30, "valid": 4, "test": 6}
    records = [dict(zip(HEADER.split(","), row.split(","), strict=True)) for row in [*SHIPS, BROKEN[0]]]
    write("t.jsonl", *map(json.dumps, records[:-1]), '{"subject": ', header=None)
    for source, place in [(pd.DataFrame(records), "row 40."), ("t.jsonl", "41.")]:
        assert tgkg.read_table(source, skip_bad_rows=True).dropped == {"broken": 1}
        assert notices()[-2].endswith(place)


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (["soon", "later", "2024-03-01"], ""),
        ([f"03/{day:02}/2024" for day in range(1, 14)], "--date-format day-first"),
        ([f"03/{day:02}/2024" for day in range(1, 17)] + [f"{day}/04/2024" for day in range(13, 20)], ""),
    ],
)
def test_skipping_hides_no_wrong_option(user, times, options):
    write("t.csv", *(f"a,r,b,{time}" for time in times))
    assert "--skip-bad-rows" not in user.is_refused(f"describe t.csv --skip-bad-rows {options}")


def test_train_and_update_count_repeated_rows(user):
    rows = [f"Acme,ships to,{port},{time}" for time in range(10) for port in ["Oslo"] * 97 + ["Riga"] * 3]
    for command in (user.trains, user.updates):
        command(*rows)
        assert "Merged 980 repeated rows into their facts" in user.err


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le", "utf-32-be", "utf-8"])
@pytest.mark.parametrize("size", range(400, 424, 4))
def test_an_encoding_is_judged_wherever_the_start_is_cut(user, encoding, size, monkeypatch):
    monkeypatch.setattr(text, "_START_BYTES", size)
    write(
        "t.csv", *(f"Acmé😀,r,上😀,{time}" for time in range(50)), header=f"\ufeff{HEADER}", encoding=encoding
    )
    assert tgkg.read_table("t.csv").entities.names == ["Acmé😀", "上😀"]


def test_ids_of_two_kinds_are_refused_or_kept_apart(user):
    write("ships.csv", *PURCHASES, **SHOP)
    assert "'7' is 'Ana' as a subject and 'Desk' as an object" in user.is_refused(
        f"describe ships.csv {LABELS}"
    )
    assert user.runs(f"describe ships.csv {LABELS} --no-separate-ids --json")["entities"] == 2
    user.trains(*PURCHASES, **SHOP, options=f"{LABELS} --separate-ids")
    assert user.updates("9,Ben,buys,9,Lamp,4", **SHOP)["new_entities"] == 0
    assert "as it was in training" in user.cannot_update(PURCHASES[0], **SHOP, options="--no-separate-ids")
    assert user.asks("Ana", relation="buys") == user.asks("7", relation="buys")
    assert list(user.chances("Ana", relation="buys"))[:2] == ["Desk", "Lamp"]


def test_shared_numbers_without_labels_get_a_notice_and_the_option(user):
    write("t.csv", *PURCHASES, **SHOP)
    assert user.runs(f"describe t.csv {IDS} --json")["entities"] == 2
    assert "share 2 numbers" in user.err
    assert user.runs(f"describe t.csv {IDS} --separate-ids --json")["entities"] == 4
    user.runs(
        f"describe {write('t.csv', '7,r,9,1', '9,r,7,2', header='src_id,r,dst_id,t')} --subject 0 --object 2"
    )
    assert not user.err


def test_twins_are_named(user):
    twins = ["ACME", "Acme", "Ac\u200bme", "Ａｃｍｅ"]
    write("t.csv", *(f"{name},r,age>5,{time}" for time, name in enumerate([*twins, "age<5"])))
    for command in ("describe t.csv", "train t.csv --model recurrence"):
        user.runs(command)
        assert f"kept apart: {' and '.join(map(repr, twins))}. If" in user.err


def test_too_long_an_interval_is_refused_before_memory_runs_out(user, monkeypatch):
    write("t.csv", "Ana,works for,Acme,0,", header=f"{HEADER},end")
    assert "longer --step" in user.is_refused("describe t.csv --as-of 90000000")

    def fail(*args, **options):
        raise MemoryError

    monkeypatch.setattr("tgkg.data.intervals.replace", fail)
    with pytest.raises(InputError, match=r"too little memory .* longer --step"):
        tgkg.data.intervals.unroll(tgkg.read_table("t.csv").stepped, 9)
