import errno
import json
import os
import shutil
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
import torch
from tiny import Popularity, interrupt, shared_run, train

import tgkg
from tgkg import InputError, devices
from tgkg.store import RunFolder

NEW = pd.DataFrame(
    {"subject": ["Newcomer g0", "e1 g0"], "relation": "r0", "object": ["e9 g1", "e2 g0"], "time": 20}
)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def saved(name, folder):
    run = shared_run(name, "forecast")
    tgkg.Run(run.model, run.data, run.record, run.device).save(folder)
    return tgkg.load(folder, device="cpu")


def test_the_folder_holds_only_json_and_safetensors(tmp_path):
    train("trace", out=tmp_path)
    assert {file.suffix for file in tmp_path.iterdir() if file.name != ".lock"} == {".json", ".safetensors"}
    assert not (tmp_path / "checkpoint.json").exists()
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["format_version"] == 2
    assert {"seed", "data_hash", "settings"} <= record["job"].keys()
    assert [entry["epoch"] for entry in record["log"]] == [1, 2]


def test_a_run_is_replaced_only_when_asked_and_only_at_the_end(tmp_path):
    saved("recurrence", tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        train("trace", out=tmp_path)
    seen = []
    train("trace", out=tmp_path, overwrite=True, on_epoch=lambda _: seen.append(tgkg.load(tmp_path).name))
    assert seen == ["recurrence", "recurrence"]
    assert tgkg.load(tmp_path).name == "trace"
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert len(list(tmp_path.glob("weights-*"))) == 1


def test_two_writers_cannot_share_a_run(tmp_path):
    run = saved("recurrence", tmp_path)
    with RunFolder(tmp_path).locked():
        for write in (lambda: run.update(NEW), lambda: train("trace", out=tmp_path, overwrite=True)):
            with pytest.raises(InputError, match="Another process"):
                write()


@pytest.mark.parametrize("writes_that_fit", range(3))
def test_a_full_disk_leaves_the_last_good_run(writes_that_fit, tmp_path, monkeypatch):
    run, results = saved("recurrence", tmp_path), iter([None] * writes_that_fit)
    before = contents(tmp_path)

    def fsync(descriptor):
        if next(results, True):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match="No space left"):
        run.update(NEW)
    assert contents(tmp_path) == before
    assert len(run.known.facts) == len(run.data.facts)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: next(folder.glob("weights-*")).write_bytes(b"short"), "does not match its hash"),
        (lambda folder: next(folder.glob("data-*")).unlink(), "cannot be read"),
        (lambda folder: (folder / "run.json").write_text("{"), "damaged"),
        (lambda folder: edit(folder, format_version=99), "newer"),
        (lambda folder: edit(folder, files={"data.json": "../secret.json"}), "damaged"),
        (lambda folder: edit(folder, metrics={}), "damaged"),
        (lambda folder: edit(folder, model={"name": "os:system"}), "not one of tgkg's"),
        (shutil.rmtree, "no run"),
    ],
)
def test_a_damaged_or_newer_folder_gets_a_message(damage, message, tmp_path):
    saved("recurrence", tmp_path)
    damage(tmp_path)
    with pytest.raises(InputError, match=message):
        tgkg.load(tmp_path)


def edit(folder, **changes):
    (folder / "run.json").write_text(json.dumps(json.loads((folder / "run.json").read_text()) | changes))


@pytest.mark.parametrize("name", ["trace", "rpc"])
def test_a_run_loads_and_predicts_in_inference_mode(name, tmp_path):
    expected = saved(name, tmp_path).predict("e0 g0", "r0")
    with torch.inference_mode():
        pd.testing.assert_frame_equal(tgkg.load(tmp_path, device="cpu").predict("e0 g0", "r0"), expected)


def test_a_checkpoint_that_lacks_a_setting_resumes_with_its_default(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train("rpc", out=tmp_path, on_epoch=interrupt)
    record = json.loads((tmp_path / "checkpoint.json").read_text())
    del record["job"]["settings"]["negatives"], record["job"]["device_defaults"]
    (tmp_path / "checkpoint.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="negatives was 0 and is now 5"):
        train("rpc", out=tmp_path, resume=True, negatives=5)
    assert train("rpc", out=tmp_path, resume=True).metrics["test"] == train("rpc").metrics["test"]


@pytest.mark.parametrize(("tuned", "draws"), [(True, 30), (False, 0)])
def test_a_checkpoint_that_left_sampling_to_the_device_goes_on_as_it_began(
    tuned, draws, tmp_path, monkeypatch
):
    monkeypatch.setattr(devices, "CPU", replace(devices.CPU, evolved_entities=100))
    start = partial(train, "regcn", data=tgkg.datasets.generate(240, 360, 3, 12), tuned=tuned)
    with pytest.raises(KeyboardInterrupt):
        start(negatives=draws, out=tmp_path, on_epoch=interrupt)
    record = json.loads((tmp_path / "checkpoint.json").read_text())
    record["job"]["settings"]["negatives"] = 0
    del record["job"]["device_defaults"]
    (tmp_path / "checkpoint.json").write_text(json.dumps(record))
    resumed = start(out=tmp_path, resume=True)
    assert resumed.record["job"]["settings"]["negatives"] == draws
    assert resumed.metrics["test"] == start(negatives=draws).metrics["test"]


def test_resume_names_what_changed(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train("trace", out=tmp_path, on_epoch=interrupt)
    for attempt, message in [
        (lambda: train("trace", out=tmp_path, resume=True, lr=0.5), r"lr was 0\.02 and is now 0\.5"),
        (
            lambda: train("trace", out=tmp_path, resume=True, data=tgkg.datasets.generate(seed=1)),
            "data differs",
        ),
        (lambda: train("trace", out=tmp_path), "--resume"),
        (lambda: tgkg.load(tmp_path), "unfinished"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()
    finished = train("trace", out=tmp_path, resume=True)
    assert train("trace", out=tmp_path, resume=True, on_epoch=interrupt).metrics == finished.metrics


def test_refit_learns_from_all_splits_and_keeps_the_earlier_metrics(tmp_path):
    plain, epochs = shared_run("trace", "forecast"), []

    def stop_in_refit(entry):
        epochs.append(entry["epoch"])
        if len(epochs) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("trace", refit=True, out=tmp_path, on_epoch=stop_in_refit)
    resumed, unbroken = train("trace", refit=True, out=tmp_path, resume=True), train("trace", refit=True)
    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)
    assert not torch.equal(unbroken.model.network.asked, plain.model.network.asked)
    assert len(unbroken.record["refit_log"]) == plain.record["best_epoch"]
    results = tgkg.load(tmp_path).evaluate()
    assert results["test"] == plain.metrics["test"]
    assert "before the refit" in results["protocol"]
    with pytest.raises(InputError, match="refitted"):
        resumed.evaluate(filter="raw")


@pytest.mark.parametrize("name", ["trace", "dage", "recurrence"])
def test_update_adds_new_entities_once_and_never_to_an_evaluation(name, tmp_path):
    run = saved(name, tmp_path)
    assert run.update(NEW) == {"facts": 2, "entities": 1, "relations": 0}
    after = contents(tmp_path)
    loaded = tgkg.load(tmp_path, device="cpu")
    assert loaded.update(NEW) == {"facts": 0, "entities": 0, "relations": 0}
    assert contents(tmp_path) == after
    best = loaded.predict("Newcomer g0", "r0", top=3)
    assert "e9 g1" in best.object.tolist()
    assert best.time.tolist() == [21] * 3
    assert loaded.evaluate() == run.metrics


def test_updates_from_two_loaded_copies_both_last(tmp_path):
    first, second = saved("recurrence", tmp_path), tgkg.load(tmp_path)
    first.update(NEW[:1])
    second.update(NEW[1:])
    assert len(tgkg.load(tmp_path).known.facts) == len(first.data.facts) + 2


def test_a_model_that_cannot_score_a_new_entity_says_so(tmp_path, caplog):
    run = saved("rpc", tmp_path)
    before = run.predict("e1 g0", "r0", time=21)
    run.update(NEW)
    assert "cannot score" in caplog.text
    assert not run.predict("e1 g0", "r0").equals(before)
    with pytest.raises(InputError, match=r"new since training.* use trace, dage or recurrence, which can"):
        run.predict("Newcomer g0", "r0")


def test_an_average_is_a_run_like_any_other(tmp_path):
    members = [shared_run(name, "forecast") for name in ("trace", "rpc")]
    mixed = tgkg.average(members, tmp_path, device="cpu")
    weights, history = mixed.model.sizes["weights"], mixed.predictor.history
    query = torch.tensor([[1], [0], [20]])
    expected = sum(
        weight * run.model.score(*query, history) for weight, run in zip(weights, members, strict=True)
    )
    loaded = tgkg.load(tmp_path, device="cpu")
    torch.testing.assert_close(loaded.model.score(*query, history), expected)
    assert loaded.evaluate() == mixed.metrics
    assert loaded.predict("e1 g0", "r0", explain=True).evidence[0]
    with pytest.raises(InputError, match="other data"):
        tgkg.average([members[0], shared_run("terdy", "complete")])


def test_your_own_class_trains_and_reloads(tmp_path):
    run = train(Popularity, out=tmp_path, lr=0.1)
    assert tgkg.load(tmp_path, model=Popularity, device="cpu").evaluate() == run.metrics
    with pytest.raises(InputError, match="model=ItsClass"):
        tgkg.load(tmp_path)


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_weights(tmp_path, monkeypatch):
    def poison(entry):
        monkeypatch.setattr(Popularity, "loss", lambda self, *_: self.table.weight.sum() * float("nan"))

    good = train(Popularity, epochs=1)
    with pytest.raises(InputError, match="NaN in epoch 2"):
        train(Popularity, epochs=5, out=tmp_path, on_epoch=poison)
    assert torch.equal(
        tgkg.load(tmp_path, model=Popularity, device="cpu").model.table.weight, good.model.table.weight
    )


def test_running_out_of_memory_names_the_setting(monkeypatch):
    monkeypatch.setattr(Popularity, "loss", lambda *_: torch.empty(2**50))
    with pytest.raises(InputError, match="batch_size"):
        train(Popularity)
