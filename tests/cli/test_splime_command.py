import json
import subprocess
import sys

import pytest

from tgkg.cli import main


@pytest.fixture
def table(tmp_path):
    lines = [f"p{n},playsFor,club{n % 3},{1990 + n},{1992 + n}" for n in range(20)]
    (tmp_path / "facts.csv").write_text("\n".join(["subject,relation,object,start,end", *lines]))
    return str(tmp_path / "facts.csv")


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["splime", *map(str, arguments)])
    return stop.value.code


def test_a_table_becomes_files_with_the_printed_counts(table, tmp_path, capsys):
    options = [
        "--method",
        "split-time",
        "--grow",
        2,
        "--bin-size",
        1,
        "--fit",
        "all",
        "--out",
        tmp_path / "out",
    ]
    assert run(table, *options, "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    rows = {name: (tmp_path / "out" / f"{name}.txt").read_text().splitlines() for name in summary["rows"]}
    assert summary["rows"] == {name: len(lines) for name, lines in rows.items()}
    assert (summary["bins"], summary["predicates"]) == (22, 2)
    assert {line.split("\t")[1] for line in rows["train"]} == {"playsFor[1990-2000]", "playsFor[2001-2011]"}
    assert run(table, *options) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert run(table, *options, "--overwrite") == 0
    assert "removed by inter" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [("--shrink", 0, "--shrink"), ("--fit", "test", "train, all"), ("--filter", "all", "intra")],
)
def test_mistakes_get_one_message(table, capsys, option, value, message):
    assert run(table, "--method", "merge", option, value) == 2
    assert message in capsys.readouterr().err


def test_it_imports_no_torch_and_names_an_idle_option(table):
    command = [sys.executable, "-X", "importtime", "-c", "from tgkg.cli import main; main()"]
    options = ["splime", table, "--method", "change-point", "--bin-size", "1", "--grow", "3"]
    notices = subprocess.run([*command, *options], capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in notices.splitlines()}
    assert "numpy" in imported and "torch" not in imported
    assert "--grow has no effect" in notices
