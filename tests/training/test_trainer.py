import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from tiny import train

import tgkg
from tgkg.data import History
from tgkg.models.tcomplex import TComplEx
from tgkg.training import Trainer
from tgkg.training.optimizers import CapturableAdagrad, rate_factor


def test_training_stops_early_and_keeps_the_best_epoch():
    history = History.of(tgkg.datasets.generate(task="complete"), "train")
    model = TComplEx.build(TComplEx.settings_class(dim=4, epochs=9, validate_every=1, patience=2), history)
    trainer = Trainer(model, history, iter([0.1, 0.3, 0.2, 0.3, 0.9]).__next__)
    weights = [model.entities.detach().clone() for _ in trainer.epochs()]
    assert (len(weights), trainer.best_epoch) == (4, 2)
    assert torch.equal(trainer.best_weights()["entities"], weights[1])


def test_the_seed_decides_the_result():
    first, again, other = (train("trace", seed=seed, epochs=1).model.network.asked for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_capturable_adagrad_equals_torchs():
    ours, theirs = (torch.ones(5, requires_grad=True) for _ in range(2))
    optimizers = (
        CapturableAdagrad([ours], torch.tensor(0.1), 0.2),
        torch.optim.Adagrad([theirs], 0.1, weight_decay=0.2),
    )
    for _ in range(3):
        ours.grad = torch.randn(5)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


def test_schedules_by_hand():
    assert [rate_factor("linear", progress) for progress in (0, 0.5, 0.75, 1)] == [1, 1, 0.5, 0]
    assert [rate_factor("cycle", progress) for progress in (0, 0.15, 0.575, 1)] == pytest.approx(
        [0.04, 1, 0.5, 0]
    )


def test_without_a_compiler_training_is_eager(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    runs = [train("ttemp", compile=mode) for mode in ("always", "never")]
    assert torch.equal(runs[0].model.entities, runs[1].model.entities)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", tgkg.models.MODELS)
def test_a_gpu_run_learns_like_the_plain_path_and_loads_on_a_cpu(name, tmp_path):
    tuned = train(name, device="cuda", out=tmp_path, epochs=6, batch_size=128)
    plain = train(name, device="cuda", tuned=False, epochs=6, batch_size=128)
    for ours, reference in zip(tuned.record["log"][-1:], plain.record["log"][-1:], strict=True):
        assert ours["loss"] == pytest.approx(reference["loss"], rel=0.05)
    on_cpu = tgkg.load(tmp_path, device="cpu")
    assert on_cpu.evaluate()["test"]["mrr"] == pytest.approx(tuned.metrics["test"]["mrr"], abs=0.01)
    for query in [("e0 g0", "r0"), ("e0 g0", None, "e1 g0")]:
        assert tuned.predict(*query).probability[0] == pytest.approx(
            on_cpu.predict(*query).probability[0], abs=0.01
        )


def test_two_processes_survive_a_kill_and_match_one(tmp_path):
    table, out = tmp_path / "events.csv", tmp_path / "run"
    tgkg.io.to_pandas(tgkg.datasets.generate())[["subject", "relation", "object", "time"]].to_csv(
        table, index=False
    )
    settings = {"dim": 16, "epochs": 40, "batch_size": 101, "patience": 0, "tuned": False}
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command += ["--nproc-per-node=2", "-m", "tgkg", "train", table, "--model=ttemp", "--device=cpu", "--json"]
    command += ["--out", out, "--resume", *(f"--set={name}={value}" for name, value in settings.items())]
    environment = os.environ | {"PYTHONPATH": str(Path(tgkg.__file__).parents[1])}

    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as first:
        while not (out / "checkpoint.json").exists():
            assert first.poll() is None
            time.sleep(0.005)
        psutil.Process(first.pid).children()[-1].send_signal(signal.SIGKILL)
    assert not (out / "run.json").exists()

    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    together, alone = (
        json.loads(printed),
        train("ttemp", data=tgkg.read_table(table, task="complete"), **settings),
    )
    assert together["test"]["mrr"] == pytest.approx(alone.metrics["test"]["mrr"], abs=1e-3)
    assert tgkg.load(out, device="cpu").evaluate()["test"]["mrr"] == together["test"]["mrr"]
