import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gradients
import psutil
import pytest
import torch
from tiny import train

import tgkg

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(tgkg.__file__).parents[1])}


@pytest.mark.all_steps
def test_several_processes_give_the_gradient_of_one():
    command = [*TORCHRUN, "--nproc-per-node=3", gradients.__file__]
    in_three = json.loads(subprocess.check_output(command, env=ENVIRONMENT, timeout=240))
    for label in gradients.VARIANTS:
        for (loss, gradient), (shared_loss, shared) in zip(
            gradients.gradients(label), in_three[label], strict=True
        ):
            assert shared_loss == pytest.approx(loss, rel=1e-4), label
            gradient, shared = torch.tensor(gradient), torch.tensor(shared)
            assert (shared - gradient).norm() < 1e-3 * gradient.norm(), label


def test_two_processes_survive_a_kill_and_match_one(tmp_path):
    table, out = tmp_path / "events.csv", tmp_path / "run"
    tgkg.io.to_pandas(tgkg.datasets.generate())[["subject", "relation", "object", "time"]].to_csv(
        table, index=False
    )
    settings = {"dim": 16, "epochs": 40, "batch_size": 101, "patience": 0, "tuned": False}
    command = [*TORCHRUN, "--nproc-per-node=2", "-m", "tgkg", "train", table, "--model=ttemp", "--device=cpu"]
    command += [
        "--json",
        "--out",
        out,
        "--resume",
        *(f"--set={name}={value}" for name, value in settings.items()),
    ]

    with subprocess.Popen(
        command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as first:
        while not (out / "checkpoint.json").exists():
            assert first.poll() is None
            time.sleep(0.005)
        psutil.Process(first.pid).children()[-1].send_signal(signal.SIGKILL)
    assert not (out / "run.json").exists()

    printed = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True).stdout
    together, alone = (
        json.loads(printed),
        train("ttemp", data=tgkg.read_table(table, task="complete"), **settings),
    )
    assert together["test"]["mrr"] == pytest.approx(alone.metrics["test"]["mrr"], abs=1e-3)
    assert tgkg.load(out, device="cpu").evaluate()["test"]["mrr"] == together["test"]["mrr"]
