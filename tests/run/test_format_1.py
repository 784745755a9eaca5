"""Runs that the first release saved. Their folders, and the results stored beside them, must never change."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from tiny import CASES

import tgkg

FINISHED = Path(__file__).with_name("format_1")
UNFINISHED = Path(__file__).with_name("format_1_unfinished")
ANSWERS = json.loads((FINISHED / "answers.json").read_bytes())
ENDINGS = json.loads((UNFINISHED / "endings.json").read_bytes())


def test_every_model_and_task_has_a_saved_run():
    assert {f"{name}-{task}" for name, task in CASES} <= ANSWERS.keys()
    assert {folder.name for folder in FINISHED.glob("*/")} == ANSWERS.keys()


@pytest.mark.parametrize("name", ANSWERS)
def test_a_finished_run_gives_its_results_and_answers(name):
    run = tgkg.load(FINISHED / name, device="cpu")
    assert run.data.fingerprint == run.record["job"]["data_hash"]
    assert len(run.known.facts) == ANSWERS[name]["facts"]

    results, saved = run.evaluate()["test"], run.metrics["test"]
    assert results["mrr"] == pytest.approx(saved["mrr"], abs=1e-6)
    assert results["calibration"]["error"] == pytest.approx(saved["calibration"]["error"], abs=1e-4)

    answers = run.predict(**ANSWERS[name]["query"], top=100)
    chances = dict(zip(answers.object, answers.probability, strict=True))
    assert chances == pytest.approx(ANSWERS[name]["chances"], abs=1e-4)


@pytest.mark.parametrize("name", ENDINGS)
@pytest.mark.all_steps
def test_an_unfinished_run_ends_as_it_would_have(name, tmp_path):
    ending, epochs = ENDINGS[name], []
    run = tgkg.train(
        tgkg.datasets.generate(90, 8, 2, 10, ending["task"]),
        ending["model"],
        out=shutil.copytree(UNFINISHED / name, tmp_path / name),
        resume=True,
        device="cpu",
        on_epoch=lambda entry: epochs.append(entry["epoch"]),
        **ending["options"],
    )
    assert epochs == [2]
    log = run.record["log"] + run.record.get("refit_log", [])
    assert [entry["loss"] for entry in log] == pytest.approx(ending["losses"], rel=1e-4)
    norm = torch.nn.utils.get_total_norm(list(run.model.parameters()))
    assert float(norm) == pytest.approx(ending["norm"], rel=1e-4)


def test_a_warm_start_on_intervals_keeps_its_inputs():
    old = tgkg.load(FINISHED / "trace-intervals", device="cpu")
    warm = tgkg.train(old.data, init=old, epochs=0, progress=False, device="cpu")
    assert (
        warm.model.design == old.model.design != tgkg.train(old.data, epochs=0, progress=False).model.design
    )
