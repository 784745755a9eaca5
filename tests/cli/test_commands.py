import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from users import SHIPS, write

import tgkg
from tgkg.cli import main

ROWS = [
    (subject, "met", other, f"{day:02}/03/2024")
    for day in range(1, 29)
    for subject, other in [("Ann", "=cmd()"), ("Bo", "Ann" if day % 2 else "Cy"), ("Cy", "[red]Di\x1b[2J")]
]


@pytest.fixture
def tgkg_command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("who", "did", "whom", "when"), *ROWS])

    def call(line, status=0):
        line = line.replace("LOG", "log.csv --subject who --relation did --object whom --time when")
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.err if status else json.loads(printed.out) if "--json" in line else printed.out

    return call


def test_from_a_table_to_a_forecast_and_an_update(tgkg_command, tmp_path):
    summary = tgkg_command("describe LOG --json")
    expected = {
        "facts": 84,
        "entities": 5,
        "relations": 1,
        "snapshots": 28,
        "first": "2024-03-01",
        "step": "day",
    }
    assert expected.items() <= summary.items()
    trained = tgkg_command("train LOG --epochs 2 --set dim=8 --json")
    assert trained == tgkg_command("evaluate runs/trace-1 --json")
    assert (trained["model"], trained["test"]["queries"], trained["baseline"]["queries"]) == ("trace", 18, 18)
    assert "optimistic" in tgkg_command("evaluate runs/trace-1 --filter static --by-relation")

    (tmp_path / "today.csv").write_text("who,did,whom,when\nEve,met,Ann,01/04/2024\n")
    assert tgkg_command("update runs/trace-1 today.csv --json")["new_entities"] == 1
    best = tgkg_command("predict runs/trace-1 --subject bo --relation met --top 2 --explain --json")[0]
    assert (best["rank"], best["subject"], best["time"]) == (1, "Bo", "2024-04-02")
    assert best["evidence"][0]["facts"][0].keys() == {"subject", "relation", "object", "time"}
    exported = list(csv.reader(io.StringIO(tgkg_command("export runs/trace-1"))))
    assert [row[0] for row in exported][:3] == ["name", "'=cmd()", "Ann"]
    assert len(exported) == 7


def test_names_stay_text_in_every_output(tgkg_command, tmp_path):
    tgkg_command("train LOG --model recurrence --out run")
    (tmp_path / "asks.csv").write_text("subject,relation\nAnn,met\n=Nobody,met\nCy,met\n")
    rows = list(
        csv.DictReader(io.StringIO(tgkg_command("predict run --queries asks.csv --top 1 --csv --explain")))
    )
    assert [row["subject"] for row in rows] == ["Ann", "'=Nobody", "Cy"]
    assert (rows[0]["object"], rows[0]["rank"], bool(rows[1]["error"])) == ("'=cmd()", "1", True)
    assert r"[red]Di\x1b[2J" in tgkg_command("predict run --subject Cy --relation met --explain")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("describe absent.csv", "absent.csv"),
        ("train LOG --model rcp", "'rpc'"),
        ("train LOG --set dimm=3", "'dim'"),
        ("train LOG --set dim=wide", "whole number"),
        ("train LOG --set dropout=2", "from 0 to 1"),
        ("train LOG --set dim", "KEY=VALUE"),
        ("train LOG --set seed=1", "no setting"),
        ("train LOG --preset huge", "preset"),
        ("train LOG --model terdy --task forecast", "cannot forecast"),
        ("train LOG --device tpu", "--device"),
        ("train LOG --step year", "snapshots"),
        ("train LOG --resume", "--out"),
        ("train LOG --out log.csv", "Cannot write"),
        ("evaluate nowhere", "no run"),
        ("average a --out b", "two runs"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(tgkg_command, line, message):
    printed = tgkg_command(line, status=2)
    assert message in printed
    assert printed.count("\n") == 1


def test_the_version_is_that_of_the_changelog(user):
    changelog = Path(tgkg.__file__).parents[1] / "CHANGELOG.md"
    assert f"## {user.runs('--version').removeprefix('tgkg ')}" in changelog.read_text("utf-8")


def test_help_and_describe_do_not_import_torch():
    script = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))\n"
    script += "import tgkg.cli; tgkg.cli.main()"
    for arguments in (["--help"], ["describe", "baseball"]):
        done = subprocess.run(
            [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
        )
        assert done.stdout.endswith("False\n")


def test_output_is_utf_8_under_a_windows_code_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"東京,ships to,Łódź,{day}" for day in range(10)]
    (tmp_path / "log.csv").write_text("\n".join(["subject,relation,object,time", *rows]), "utf-8")

    def printed(line):
        stream = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
        monkeypatch.setattr(sys, "stdout", stream)
        with pytest.raises(SystemExit, match="0"):
            main(line)
        return stream.buffer.getvalue().decode("utf-8")

    printed(["train", "log.csv", "--epochs=1", "--out=run"])
    predict = ["predict", "run", "--subject=東京", "--relation=ships to", "--explain"]
    assert "東京,ships to,Łódź" in printed([*predict, "--csv"])
    assert "Łódź" in {row["object"] for row in json.loads(printed([*predict, "--json"]))}
    assert "Łódź" in printed(predict)
    assert "\nŁódź," in printed(["export", "run"])


def test_train_shows_what_was_read_and_says_who_won(tgkg_command, user):
    printed = user.runs("train log.csv --subject who --relation =met --object 2 --model regcn --epochs 1")
    assert "84 facts from 2024-03-01 to 2024-03-28" in user.err
    assert "subject 'who', relation '=met', object 'whom', time 'when'" in user.err
    assert "valid 2024-03-23 to 2024-03-25 (9 facts)" in user.err
    assert re.search("^regcn (lost to|beat|is level with) the baseline", printed, re.MULTILINE)


def test_no_error_or_notice_holds_a_control_character(user):
    user.trains(*(row.replace("Acme", "Acme\x1b[31m") for row in SHIPS))
    assert r"Choose from: Acme\x1b[31m," in user.is_refused("predict run --subject Acme --relation x")
    user.runs(f"describe {write('t' + chr(27), 'é,r,b,1', encoding='cp1252')}")
    assert user.err.startswith(r"t\x1b is read as")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_output_gets_one_message():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "tgkg", "describe", "baseball"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr


def test_python_takes_what_the_command_takes(user):
    frame = pd.read_csv(write("ships.csv", *SHIPS, header="who,relation,object,time"))
    for source in (frame, "ships.csv", [Path("ships.csv")]):
        assert len(tgkg.train(source, "recurrence", subject="who", progress=False).data.facts) == 40
        assert tgkg.describe(source, subject="who")["facts"] == 40
    assert tgkg.train(frame, "tcomplex", subject="who", epochs=1, progress=False).data.task == "complete"
    assert tgkg.train("baseball", "recurrence", progress=False).data.name == "baseball"
