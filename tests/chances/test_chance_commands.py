"""The commands, on a small table whose future is plain."""

import csv
import io
from pathlib import Path

import pandas as pd
import pytest
from users import contents, write

DAYS = [day.date() for day in pd.date_range("2024-01-01", periods=130)]


def daily(days, acme="Oslo"):
    return [
        f"{name},ships to,{port},{day}" for day in days for name, port in (("Acme", acme), ("=Borea", "Riga"))
    ]


@pytest.fixture(autouse=True)
def brief_chances(monkeypatch):
    monkeypatch.setattr("tgkg.chances.fitting._STEPS", (60, 60))


def test_from_a_table_to_a_checked_forecast(user):
    user.trains(*daily(DAYS[:100]))
    first, second, third = user.runs("forecast run --within 1w --top 3 --explain --json")
    assert list(first) == [
        "rank",
        "subject",
        "relation",
        "object",
        "time",
        "until",
        "chance",
        "new",
        "evidence",
    ]
    assert (first["time"], first["until"], first["new"], third["new"]) == (
        "2024-04-10",
        "2024-04-16",
        False,
        True,
    )
    assert second["chance"] > 0.95 > 0.2 > third["chance"]
    assert first["evidence"][0]["facts"][0]["time"] == "2024-04-09"
    (count,) = user.runs("forecast run --subject acme --within 7 --counts --json")
    assert (count["subject"], count["expected"]) == ("Acme", pytest.approx(7, abs=0.1))
    assert count["low"] <= 7 <= count["high"]
    (one,) = user.runs("forecast run --subject Acme --relation 'ships to' --object Oslo --counts --json")
    assert one["expected"] <= one["high"] == 1

    write("list.csv", "7,Acme,Riga", "8,Nobody,Riga", "9,=Borea,Riga", header="ticket,subject,object")
    printed = user.runs("forecast run --candidates list.csv --relation 'ships to' --within 2 --by-step --csv")
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [(row["ticket"], row["subject"], bool(row["error"])) for row in rows] == [
        ("9", "'=Borea", False), ("7", "Acme", False), ("8", "Nobody", True),
    ]  # fmt: skip
    assert rows[0]["by_step"].count("2024-04-1") == 2

    results = user.runs("backtest run --within 2 --json")
    assert (results["within"], results["origins"], results["since"], results["retrain"]) == (
        2,
        9,
        None,
        False,
    )
    for figures in (results["forecast"], results["baseline"]):
        assert (figures["average_precision"], figures["precision@10"]) == (1, pytest.approx(0.2))
    assert "likeliest facts in each window, 2 happened" in user.runs("backtest run")

    page = Path(user.runs("report run").strip()).read_text("utf-8")
    parts = [
        "What will happen",
        "Of the 10 likeliest",
        "The likeliest new facts",
        "What changed",
        "Were the totals right?",
        "MRR",
    ]
    assert sorted(parts, key=page.index) == parts


def test_a_change_of_habit_shows_in_a_what_if_in_surprises_and_in_the_backtest(user):
    user.trains(*daily(DAYS[:100]))
    write("moved.csv", *daily(DAYS[100:101], "Riga"), "Cobalt,ships to,Riga,2024-04-10")
    before = contents()
    rows = user.runs("forecast run --object Riga --what-if moved.csv --json")
    supposed = {row["subject"]: (row["before"], row["chance"]) for row in rows}
    assert supposed["Acme"][0] < supposed["Acme"][1]
    assert supposed["Cobalt"][0] is None
    assert "move the present to 2024-04-10" in user.err
    far = user.runs(f"forecast run --what-if {write('far.csv', 'Acme,ships to,Oslo,2025-01-01')} --json")[0]
    assert (far["time"], far["before"]) == ("2025-01-02", None)
    Path("far.csv").unlink()
    assert contents() == before

    user.runs("update run moved.csv")
    found = {
        (row["subject"], row["object"], row["happened"]): row["reason"]
        for row in user.runs("surprises run --json")
    }
    assert found == {
        ("Acme", "Riga", True): "It had never happened, and the two had never met.",
        ("Cobalt", "Riga", True): "Its subject had never occurred.",
        ("Acme", "Oslo", False): "It had happened in 100 steps, last in that of 2024-04-09.",
    }
    user.updates(*daily(DAYS[101:110], "Riga"), "Acme,rents,Oslo,2024-04-12")
    results = user.runs("backtest run --json")
    assert (results["since"]["origins"], results["since"]["time"], results["retrain"]) == (
        10,
        "2024-04-10",
        True,
    )
    assert "Retraining is due" in results["verdict"]


def test_retraining_is_not_due_while_nothing_changes(user):
    user.trains(*daily(DAYS[:100]))
    user.updates(*daily(DAYS[100:110]))
    assert user.runs("backtest run --json")["verdict"].endswith("Retraining is not due.")
