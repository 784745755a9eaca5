"""A refitted run with chances and two changes. Its folder and its answers must never change."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import tgkg

SAVED = Path(__file__).with_name("format_2")


def test_it_forecasts_as_it_did_and_its_changes_can_be_undone(tmp_path):
    answers = json.loads((SAVED / "answers.json").read_bytes())
    run = tgkg.load(shutil.copytree(SAVED / "updated", tmp_path / "run"), device="cpu")
    assert len(run.known.facts) == answers["facts"]
    pd.testing.assert_frame_equal(run.forecast(top=8), pd.DataFrame(answers["forecast"]), atol=1e-4)
    assert run.backtest()["forecast"]["average_precision"] == pytest.approx(
        answers["average_precision"], abs=1e-3
    )
    assert [change["closed"] for change in run.changes] == [0, 1]
    for _ in run.changes:
        run.update(undo=True)
    assert run.known is run.data
