"""Updates, corrections and retraining."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from tiny import interrupt, train
from users import HEADER, NEW, SHIPS, contents, write

import tgkg
from tgkg import InputError
from tgkg.training.checkpoints import Checkpoints

JOBS = {"header": f"{HEADER},end"}
OLD_JOBS = ["Ana,works for,Acme,2001,", "Ben,works for,Borea,2012,"]
NEW_JOBS = ["Ana,works for,Acme,2001,2005", "Ana,works for,Cobalt,2006,"]
MONTHS = [f"Acme,ships to,Oslo,2023-{month:02}-01" for month in range(1, 13)]


def shipments(times, port="Oslo"):
    return [f"Acme,ships to,{port},{time}" for time in times]


def test_a_dry_run_says_what_the_update_then_does(user):
    user.trains()
    write("new.csv", NEW, "ACME,ships to,oslo,2024-03-22", SHIPS[0])
    before = contents()
    planned = user.runs("update run new.csv --dry-run --json")
    assert contents() == before
    assert planned == user.runs("update run new.csv --json")
    assert planned == {
        "new_facts": 2, "new_entities": 3, "new_relations": 0, "removed_facts": 0, "closed_intervals": 0,
        "corrected_ends": 0, "new_names": ["ACME", "Cobalt", "oslo"],
        "twins": [["Acme", "ACME"], ["Oslo", "oslo"]],
        "present_before": "2024-03-20", "present": "2024-03-22",
    }  # fmt: skip
    assert "'Acme' and 'ACME', 'Oslo' and 'oslo'" in user.err
    assert "3 facts from 2024-03-01 to 2024-03-22. Columns: subject 'subject'" in user.err


@pytest.mark.parametrize("way_back", ["--undo", "--remove new.csv"])
def test_there_is_a_way_back_from_an_update(user, way_back):
    user.trains()
    answers = user.asks("acme", "--top 10")
    user.updates("ACME,ships to,oslo,2024-03-21")
    assert user.runs(f"update run {way_back} --json")["removed_facts"] == 1
    assert user.asks("acme", "--top 10") == answers


def test_undoing_every_change_gives_back_the_very_folder(user):
    user.trains()
    before = contents("run")
    user.updates(NEW)
    user.updates("Borea,ships to,Oslo,2024-03-02", options=f"--remove {write('wrong.csv', *SHIPS[:4], NEW)}")
    listed = user.runs("update run --list --json")
    assert [(one["facts"], one["removed"], one["source"]) for one in listed] == [
        (1, 0, "new.csv"),
        (1, 5, "new.csv, wrong.csv"),
    ]
    assert len(user.runs("update run --list").splitlines()) == 3
    for _ in listed:
        user.runs("update run --undo")
    assert contents("run") == before
    assert "no change" in user.is_refused("update run --undo")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Give files"),
        ("ships.csv --undo", "--undo alone"),
        ("--remove ships.csv", "every fact"),
        ("ships.csv --list", "alone"),
        ("ships.csv --step week", "step is day"),
    ],
)
def test_a_senseless_update_is_refused(user, options, message):
    user.trains()
    assert message in user.is_refused(f"update run {options}")


def test_removing_what_the_run_lacks_changes_nothing_and_says_so(user):
    user.trains()
    before = contents("run")
    user.runs(f"update run --remove {write('wrong.csv', NEW)}")
    assert "does not hold 1 of the facts" in user.err
    assert contents("run") == before


def test_a_what_if_lives_in_memory_only(user):
    user.trains()
    write("new.csv", NEW)
    before, run = contents(), tgkg.load("run")
    other = run.what_if("new.csv")
    assert other.update(remove=pd.DataFrame([SHIPS[0].split(",")])) == {
        "facts": 0,
        "entities": 0,
        "relations": 0,
        "removed": 1,
    }
    assert other.predict("Cobalt", "ships to").object[0] == "Riga"
    assert other.retrain(progress=False).data.num_entities == 6
    assert (contents(), run.changes, run.known, run.predict("Acme", "ships to").time[0]) == (
        before,
        [],
        run.data,
        "2024-03-21",
    )


@pytest.mark.parametrize(
    ("rows", "options", "update", "settled_by", "then"),
    [
        (SHIPS, "", ["2025-03-21"], "--accept-jump", "2025-03-22"),
        (SHIPS, "", ["2024-03-21", "2204-03-22"], "--accept-jump", "2204-03-23"),
        (SHIPS, "", ["2030-06-01", "2030-06-02", "2030-06-03"], "--accept-jump", "2030-06-04"),
        (
            shipments(f"{day:02}/03/2024" for day in range(1, 21)),
            "",
            ["04/11/2024"],
            "--date-format month-first",
            "2024-04-12",
        ),
        (
            shipments(range(1709251200, 1709251200 + 20 * 86400, 86400)),
            "--date-format unix",
            [1711000000000],
            "--date-format unix-ms",
            "2024-03-22",
        ),
        (MONTHS, "", ["2025-01-01"], "--accept-jump", "2025-02-01"),
        (shipments(range(2005, 2025)), "", [2052], "--accept-jump", 2053),
    ],
)
def test_a_jump_moves_the_present_only_when_accepted(user, rows, options, update, settled_by, then):
    user.trains(*rows, options=options)
    assert settled_by in user.cannot_update(*shipments(update, "Riga"))
    user.updates(*shipments(update, "Riga"), options=settled_by)
    assert user.asks("Acme")[0]["time"] == then
    user.runs("retrain run")
    assert user.asks("Acme")[0]["time"] == then


@pytest.mark.parametrize(
    ("rows", "update"),
    [
        (SHIPS, ["2024-04-08"]),
        (SHIPS, pd.date_range("2024-03-21", "2025-03-21", freq="7D").date),
        (
            shipments(f"{year}-06-{day:02}" for year in (2021, 2022, 2023) for day in range(1, 9)),
            ["2024-06-01"],
        ),
    ],
    ids=["a holiday", "a year of facts at once", "the next season"],
)
def test_an_ordinary_pause_needs_no_option(user, rows, update):
    user.trains(*rows)
    assert user.updates(*shipments(update))["present"] == str(update[-1])


@pytest.mark.parametrize(
    ("late", "then"),
    [
        (["2025-03-21"], "2025-03-22"),
        (["2025-03-03", "2025-03-07", "2025-03-12", "2025-03-19"], "2025-03-20"),
        (["2030-06-01", "2030-06-02", "2030-06-03"], "2030-06-04"),
    ],
)
def test_a_jump_in_the_training_table_needs_the_same_word(user, late, then):
    write("ships.csv", *SHIPS, *shipments(late))
    assert f"line 42: '{late[0]}' comes long after 2024-03-20" in user.is_refused("train ships.csv --out run")
    user.runs("describe ships.csv")
    assert "--accept-jump" in user.err
    user.trains(*SHIPS, *shipments(late), options="--accept-jump")
    assert user.asks("Acme")[0]["time"] == then
    assert "--accept-jump" in user.cannot_update(*shipments(["2040-01-01"]))


def test_a_fact_from_long_before_the_run_gets_a_notice(user):
    user.trains()
    assert user.updates("Acme,ships to,Riga,2014-03-21")["present"] == "2024-03-20"
    assert "'2014-03-21'] lies long before the run's first time" in user.err


def test_a_known_stray_stays_one_when_its_file_comes_again(user):
    rows = [*SHIPS, *shipments(["2204-03-07"])]
    user.trains(*rows)
    assert user.updates(*rows, NEW)["present"] == "2024-03-21"


def test_training_on_both_files_closes_an_interval_as_an_update_does(user):
    user.trains(*OLD_JOBS, **JOBS)
    assert user.updates(*NEW_JOBS, **JOBS)["closed_intervals"] == 1
    updated = tgkg.load("run").known.compacted()
    assert user.chances("Ana", relation="works for")["Cobalt"] > 0.99
    user.runs("train new.csv ships.csv --model recurrence --out run --overwrite")
    assert "1 (closed by another row)" in user.err
    assert tgkg.load("run").data.fingerprint == updated.fingerprint


def test_an_update_corrects_an_end_and_a_table_says_that_two_conflict(user):
    user.trains("Ana,works for,Acme,2001,2020", OLD_JOBS[1], **JOBS)
    assert user.updates(*NEW_JOBS, **JOBS)["corrected_ends"] == 1
    assert user.chances("Ana", relation="works for")["Cobalt"] > 0.99
    assert "1 corrected end" in user.is_refused("train ships.csv --out run --overwrite")
    user.runs("describe ships.csv new.csv")
    assert "The ends of 1 interval conflict, as for ['Ana', 'works for', 'Acme', 2001]" in user.err


def test_an_update_that_only_closes_is_counted_and_is_not_reopened_by_an_old_file(user):
    user.trains(*OLD_JOBS, **JOBS)
    run = tgkg.load("run")
    assert run.update(write("new.csv", NEW_JOBS[0], **JOBS)) == {
        "facts": 0,
        "entities": 0,
        "relations": 0,
        "closed": 1,
    }
    assert not any(run.update("ships.csv").values())
    run.update(undo=True)
    assert run.known is run.data


def test_as_of_alone_moves_the_present_past_a_known_end(user):
    user.trains("Ana,works for,Acme,2001,2013", "Ana,works for,Cobalt,2010,2030", OLD_JOBS[1], **JOBS)
    assert user.runs("update run --as-of 2019 --json")["present"] == 2019
    cobalt, acme, *_ = user.chances("Ana", relation="works for").values()
    assert cobalt > 2 * acme
    assert user.runs("update run --undo --json")["present"] == 2012


def test_a_guessed_step_merges_no_dates_unasked(user):
    user.trains(*MONTHS)
    days = shipments(["2024-01-03", "2024-01-09", "2024-01-17"], "Riga")
    assert "merge 2 of these facts with others. Give --step month" in user.cannot_update(*days)
    assert user.updates(days[0])["new_facts"] == 1
    assert "counts for its whole month" in user.err
    assert "merge 1 of these" in user.cannot_update(days[1])
    assert user.updates(*days, options="--step month")["new_facts"] == 0


def test_an_update_names_a_new_label_and_refuses_an_id_of_another_kind(user):
    table = {"header": "subject,who,relation,object,what,time"}
    rows = [f"7,Ana,buys,500,Lamp,{time}" for time in range(10)]
    user.trains(*rows, options="--subject-label who --object-label what", **table)
    user.updates("7,Anna,buys,500,Lamp,10", **table)
    assert "'7' stays 'Ana', not 'Anna'" in user.err
    assert "--separate-ids" in user.cannot_update("8,Ben,buys,7,Desk,11", **table)
    assert user.updates("8,Ben,buys,7,Desk,11", options="--no-separate-ids", **table)["new_names"] == ["Ben"]


def test_an_update_names_a_numbers_twin(user):
    user.trains(*(f"7,ships to,Oslo,{time}" for time in range(10)))
    assert user.updates("7.0,ships to,Oslo,10")["twins"] == [["7", "7.0"]]


@pytest.mark.parametrize("name", ["trace", "regcn"])
def test_retraining_equals_training_on_the_corrected_files(user, name):
    options = {"seed": 3, "dim": 8, "lr": 0.02, "refit": name == "regcn"}
    run = train(name, data=write("ships.csv", *SHIPS, "Aaa,sinks,Oslo,2024-03-02"), out="run", **options)
    run.update(
        write("new.csv", NEW, "Acme,buys,Borea,2024-03-05"),
        remove=write("wrong.csv", "Aaa,sinks,Oslo,2024-03-02"),
    )
    expected = train(name, data=[write("right.csv", *SHIPS), "new.csv"], **options)
    for file in Path().glob("*.csv"):
        file.unlink()
    assert user.runs("retrain run --json --device cpu")["test"] == expected.metrics["test"]
    retrained = tgkg.load("run", device="cpu")
    torch.testing.assert_close(retrained.model.state_dict(), expected.model.state_dict(), rtol=0, atol=0)
    assert [change["trained"] for change in retrained.changes] == [True]
    assert retrained.update(undo=True) == {"facts": 1, "entities": 1, "relations": 1, "removed": 2}


def test_the_old_run_works_during_retraining_and_an_interrupted_one_goes_on(user, monkeypatch):
    run = train("trace", data=write("ships.csv", *SHIPS), out="run", dim=8)
    run.update(write("new.csv", NEW))
    answers, save = user.asks("Cobalt"), Checkpoints.save
    with monkeypatch.context() as stopped:
        stopped.setattr(Checkpoints, "save", lambda *both: interrupt(save(*both)))
        user.runs("retrain run", status=130)
    assert user.asks("Cobalt") == answers
    user.runs("retrain run")
    assert ("epoch 1/2" in user.err, "epoch 2/2" in user.err) == (False, True)


def test_retraining_discards_only_an_outdated_retraining(user, monkeypatch):
    train("trace", data=write("ships.csv", *SHIPS), out="run", dim=8)
    save = Checkpoints.save
    with monkeypatch.context() as stopped:
        stopped.setattr(Checkpoints, "save", lambda *both: interrupt(save(*both)))
        user.runs("retrain run --epochs 9", status=130)
    user.runs("retrain run --epochs 1")
    for out in ("run", "other"):
        with pytest.raises(KeyboardInterrupt):
            train("trace", data="ships.csv", out=out, overwrite=True, seed=1, on_epoch=interrupt)
        assert "unfinished training" in user.is_refused(f"retrain run --out {out}")


def test_extending_data_moves_its_as_of(user):
    old = tgkg.read_table(write("old.csv", *OLD_JOBS, **JOBS), as_of=2014)
    later = write("new.csv", "Cy,works for,Acme,2016,", **JOBS)
    assert old.extended(tgkg.read_table(later, like=old)).present_step == old.present_step + 2
    assert old.extended(tgkg.read_table(later, like=old, as_of=2020)).present_step == old.present_step + 6


def test_retraining_elsewhere_with_other_settings_leaves_the_old_run(user):
    train("trace", data=write("ships.csv", *SHIPS), out="run", dim=8)
    before = contents("run")
    assert user.runs("retrain run --out other --epochs 1 --refit --json")["refit"]
    assert len(tgkg.load("other").record["log"]) == 1
    assert contents("run") == before
    assert "already holds" in user.is_refused("retrain run --out other")


def test_an_average_has_its_members_corrections_and_retrains(user):
    members = [
        train(name, data=write("ships.csv", *SHIPS), dim=8, epochs=1) for name in ("trace", "recurrence")
    ]
    members[0].update(write("new.csv", NEW), remove=write("wrong.csv", *SHIPS[:2]))
    run = tgkg.average(members, "run", device="cpu").retrain(progress=False)
    assert (run.name, len(run.data.facts), tgkg.load("run").data.num_entities) == ("average", 39, 6)


def test_a_completion_run_takes_no_update():
    with pytest.raises(InputError, match="Only a forecasting run"):
        train("recurrence", "complete").update(undo=True)


def test_a_run_of_format_1_keeps_its_updates_as_one_change(tmp_path):
    run = tgkg.load(shutil.copytree(Path(__file__).with_name("format_1") / "trace-updated", tmp_path / "run"))
    facts = tgkg.io.to_pandas(run.known)
    (change,) = run.changes
    assert change["facts"] == len(facts) - len(run.data.facts) > 0
    with pytest.raises(InputError, match="added fact"):
        tgkg.train(run.data, "recurrence", out=run.path, overwrite=True)
    run.update(remove=tgkg.read_table(facts[:1]))
    run = tgkg.load(run.path)
    assert (run.record["format_version"], len(run.changes)) == (2, 2)
    run.update(undo=True)
    pd.testing.assert_frame_equal(tgkg.io.to_pandas(tgkg.load(run.path).known), facts)
    assert len(run.retrain(progress=False).data.facts) == len(facts)
