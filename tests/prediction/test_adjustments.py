"""Counts, known ends, kinds, other names and relations with no direction."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import train
from users import HEADER, SHIPS, write

import tgkg
from tgkg import InputError

COUNTED = [f"Acme,ships to,{port},{time}" for time in range(10) for port in ["Oslo"] * 97 + ["Riga"] * 3]
WEIGHED = {"header": f"{HEADER},tons"}


@pytest.mark.parametrize("name", ["recurrence", "trace"])
def test_predict_gives_the_share_of_rows(user, name):
    run = train(name, data=write("ships.csv", *COUNTED), out="run", batch_size=2)
    assert len(run.data.facts) == 20
    assert run.metrics["test"]["queries"] == 4
    assert user.chances("Acme") == pytest.approx({"Oslo": 0.97, "Riga": 0.03}, abs=0.015)


@pytest.mark.parametrize(
    ("oslo", "riga"),
    [("97", "3"), ("9.7e2", "30.0"), ('"1,940.0"', "60"), ('"0,97"', '"0,03"'), ('"1.940,0"', "60")],
)
def test_or_the_share_of_a_weight_also_after_an_update(user, oslo, riga):
    rows = [
        row
        for time in range(10)
        for row in (f"Acme,ships to,Oslo,{time},{oslo}", f"Acme,ships to,Riga,{time},{riga}")
    ]
    user.trains(*rows[:16], options="--weight tons", **WEIGHED)
    user.updates(*rows[12:], **WEIGHED)
    assert user.chances("Acme") == pytest.approx({"Oslo": 0.97, "Riga": 0.03}, abs=0.005)
    assert "tons" in user.cannot_update("Acme,ships to,Oslo,10")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("-1", "not '-1'"),
        ("", "not ''"),
        ("$5", r"not '\$5'"),
        ("1,234", "decimal comma"),
        ("1e999", "not '"),
    ],
)
def test_a_weight_that_is_no_amount_is_named(cell, message):
    frame = pd.DataFrame({"subject": "a", "relation": "r", "object": "b", "time": [1, 2], "w": ["2", cell]})
    with pytest.raises(InputError, match=message):
        tgkg.read_table(frame, weight="w")


def weights(data):
    facts = data.facts.with_amounts()
    return {
        (data.entities[o], data.calendar.step_of(t)): w
        for o, t, w in zip(facts.object, facts.time, facts.weight, strict=True)
    }


@given(
    st.lists(st.tuples(st.sampled_from("bc"), st.integers(0, 11)), min_size=1, max_size=25),
    st.integers(0, 11),
)
def test_the_same_rows_again_or_in_two_files_give_the_same_counts(rows, cut):
    frame = pd.DataFrame(rows, columns=["object", "time"]).assign(subject="a", relation="r")
    early, late = frame.query("time < @cut"), frame.query("time >= @cut")
    expected = frame.groupby(["object", frame.time // 4]).size().to_dict()
    whole = tgkg.read_table(frame, step=4)
    for files in ([frame], [frame, frame], [early, late], [late, early, late], [early, frame]):
        parts = [part for part in files if len(part)]
        assert weights(tgkg.read_table(parts, step=4)) == expected
        added = tgkg.read_table(parts[0], step=4)
        for part in parts[1:]:
            added = added.extended(tgkg.read_table(part))
        assert weights(added) == expected
    assert weights(whole.extended(whole)) == expected


def test_an_update_that_only_recounts_can_be_undone(user):
    user.trains(*COUNTED)
    before = user.chances("Acme")
    assert user.runs("update run ships.csv --json")["new_facts"] == 0
    assert user.runs("update run --list --json") == []
    outcome = user.updates(*["Acme,ships to,Riga,9"] * 500)
    assert (outcome["new_facts"], outcome["removed_facts"], outcome["recounted_facts"]) == (0, 0, 1)
    assert user.chances("Acme")["Riga"] > 0.3
    assert "1 changed count" in user.is_refused("train ships.csv --model recurrence --out run --overwrite")
    user.runs("train ships.csv new.csv --model recurrence --out both")
    shutil.copytree("run", "copy")
    user.runs("train ships.csv new.csv --model recurrence --out copy --overwrite")
    user.runs("update run --undo")
    assert user.chances("Acme") == before


JOBS = ["Ana,works for,Acme,2001,2013", "Ana,works for,Cobalt,2010,2030", "Ben,works for,Borea,2012,"]


@pytest.mark.parametrize("name", ["recurrence", "trace"])
def test_a_known_end_counts_after_the_present_and_in_no_evaluation(user, name):
    run = train(name, data=write("jobs.csv", *JOBS, header=f"{HEADER},end"), out="run")
    unknown = write("open.csv", *(row[: row.rindex(",") + 1] for row in JOBS), header=f"{HEADER},end")
    assert train(name, data=unknown).metrics["test"] == run.metrics["test"]
    later = user.chances("Ana", "--time 2020 --top 5", "works for")
    assert later["Cobalt"] > 0.4 > 0.02 > later["Acme"]
    both = user.chances("Ana", "--time 2013", "works for")
    assert both["Acme"] == both["Cobalt"]
    assert (
        user.runs("predict run --object Cobalt --relation 'works for' --time 2020 --json")[0]["subject"]
        == "Ana"
    )


LISTED = [
    "Acme,firm,ACME Inc; Acme Ltd",
    "Borea,Firm,",
    "Cobalt,firm,",
    "Oslo,port,Christiania",
    "Gdansk,port,",
    "riga,port,",
    "Tallinn,port,",
]


def lists(*rows, name="entities.csv"):
    return f"--entities {write(name, *(rows or LISTED), header='Name,Type,Other names')}"


def test_kinds_keep_impossible_answers_out(user):
    user.trains(options=lists())
    Path("entities.csv").unlink()
    for subject in ("Acme", "Cobalt"):
        assert {port for port, chance in user.chances(subject, "--top 9").items() if chance} == {
            "Oslo",
            "Gdansk",
            "Riga",
            "Tallinn",
        }
    new = user.runs("forecast run --new --top 50 --json")
    assert new and all(
        row["subject"] in ("Acme", "Borea") and row["object"] in ("Oslo", "Gdansk", "Riga") for row in new
    )
    assert tgkg.load("run").data.num_entities == 5


def test_separate_ids_are_two_kinds(user):
    user.trains(*(f"{time % 3},buys,{time % 4},{time}" for time in range(30)), options="--separate-ids")
    new = user.runs("forecast run --top 99 --json")
    assert {(row["subject"].split(":")[0], row["object"].split(":")[0]) for row in new} == {
        ("subject", "object")
    }


def test_other_names_join_their_entity_in_training_updates_and_queries(user):
    user.trains(
        *(
            row.replace("Acme,ships to,Oslo,2024-03-1", "Acme Ltd,ships to,Christiania,2024-03-1")
            for row in SHIPS
        ),
        options=lists(),
    )
    assert tgkg.load("run").data.fingerprint == tgkg.read_table(write("clean.csv", *SHIPS)).fingerprint
    assert user.updates("ACME Inc,ships to,Riga,2024-03-21")["new_entities"] == 0
    assert user.asks("Acme Ltd") == user.asks("Acme")
    user.runs(f"update run {lists('Dynamo,firm,Dyn', name='more.csv')}")
    assert user.asks("Dyn")[0]["subject"] == "Dynamo"
    user.runs("retrain run")
    assert user.asks("Dyn") and user.asks("Acme Ltd")
    user.runs("update run --undo")
    assert "Dyn" in user.is_refused("predict run --subject Dyn --relation 'ships to'")
    assert user.asks("Acme Ltd")


def test_other_data_is_read_with_the_runs_other_names(user):
    user.trains(options=lists())
    later = [row.replace("-03-", "-04-") for row in SHIPS]
    clean, renamed = (
        user.runs(f"evaluate run --json --data {write('later.csv', *rows)}")["test"]
        for rows in (later, [row.replace("Acme", "Acme Ltd") for row in later])
    )
    assert renamed == clean


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["Acme,firm,", "Acme,port,"], "two different rows"),
        (["Acme,firm,X", "Borea,firm,X"], "names both"),
        (["Zed,firm,"], "lists none"),
    ],
)
def test_a_doubtful_table_of_entities_is_refused(user, rows, message):
    assert message in user.is_refused(f"describe {write('ships.csv', *SHIPS)} {lists(*rows)}")


@pytest.mark.parametrize(
    ("cells", "plain"),
    [
        (["1,200.5", "n/a", ""], ["1200.5", "n/a", ""]),
        (["-1,5", "1.200,25"], ["-1.5", "1200.25"]),
        (["Oslo, Norway", "7"], ["Oslo, Norway", "7"]),
        (["1,200", "900"], None),
    ],
)
def test_an_attribute_may_have_a_decimal_comma_or_thousands(cells, plain):
    listed = pd.DataFrame({"name": list("abc")[: len(cells)], "size": cells})
    if plain is None:
        with pytest.raises(InputError, match="'1,200' may have a decimal comma or thousands"):
            tgkg.io.with_entities(None, listed, [])
    else:
        assert tgkg.io.with_entities(None, listed, []).columns["size"] == plain


def test_numbers_become_five_words_whose_bounds_training_fixes():
    directory = tgkg.data.directory.Directory(
        [str(n) for n in range(22)], {"age": [str(n * n) for n in range(21)] + [""], "tags": ["A; b"] * 22}
    )
    words = directory.words(tgkg.data.Vocabulary(directory.names), known=20)
    assert [own[0] for own in words] == [f"age={min(n // 4, 4)}" for n in range(21)] + ["tags=a"]


def test_a_symmetric_relation_is_the_same_either_way(user):
    random = np.random.default_rng(0)
    pairs = [
        (f"p{a}", f"p{b}", time)
        for time in range(20)
        for a, b in [sorted(random.choice(4, 2, replace=False))]
    ]
    user.trains(
        *(f"{a},meets,{b},{t}" if t % 2 else f"{b},meets,{a},{t}" for a, b, t in pairs),
        options="--symmetric Meets",
    )
    upright = write("upright.csv", *(f"{a},meets,{b},{t}" for a, b, t in pairs))
    assert tgkg.load("run").data.fingerprint == tgkg.read_table(upright, symmetric="meets").fingerprint
    assert user.runs("update run upright.csv --json")["new_facts"] == 0
    listed = [frozenset([row["subject"], row["object"]]) for row in user.runs("forecast run --top 20 --json")]
    assert len(listed) == len(set(listed))
    data = tgkg.read_table(upright, symmetric="meets", task="complete")
    assert all(len(set(data.split[data.facts.time == time])) == 1 for time in range(20))
    assert "Did you mean 'meets'" in user.is_refused("describe upright.csv --symmetric meet")


def test_a_missing_value_among_numbers_leaves_the_others_in_their_bins():
    listed = pd.DataFrame(
        {"name": [f"e{number}" for number in range(21)], "size": [*map(str, range(20)), "n/a"]}
    )
    directory = tgkg.io.with_entities(None, listed, [])
    words = directory.words(tgkg.data.Vocabulary(directory.names), 21)
    assert words == [[f"size={number // 4}"] for number in range(20)] + [["size=n/a"]]
