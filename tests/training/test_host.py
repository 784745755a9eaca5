"""The library leaves its host's memory allocator and random generators as it found them."""

import os
import platform
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import CASES, Popularity, interrupt, shared_run, train

import tgkg
from tgkg import InputError
from tgkg.data import History
from tgkg.training import Trainer


@pytest.fixture
def generators_kept():
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    before = states()
    yield
    assert states() == before


@pytest.mark.parametrize(("name", "task"), CASES)
def test_training_and_using_a_run_keep_the_generators(name, task, tmp_path, generators_kept):
    train(name, task, epochs=1, out=tmp_path)
    run = tgkg.load(tmp_path, device="cpu")
    assert len(run.predict("e0 g0", "r0", explain=run.model.inductive)) == 10


def test_so_do_all_other_calls_and_an_interruption(tmp_path, generators_kept):
    run = tgkg.average([shared_run(name, "forecast") for name in ("trace", "rpc")], tmp_path, device="cpu")
    run.update(pd.DataFrame({"subject": ["e1 g0"], "relation": "r0", "object": "e2 g0", "time": 20}))
    run.evaluate()
    tgkg.analysis.report(run)
    tgkg.analysis.tune(run.data, Popularity, trials=1, epochs=1, device="cpu")
    with pytest.raises(KeyboardInterrupt):
        train(Popularity, on_epoch=interrupt)


def test_a_loop_round_the_trainer_draws_its_own_numbers():
    history = History.of(tgkg.datasets.generate(), "train")
    trainer = Trainer(Popularity.build(Popularity.settings_class(epochs=2), history), history)
    torch.manual_seed(7)
    drawn = [float(torch.rand(())) for _ in trainer.epochs()]
    torch.manual_seed(7)
    assert drawn == [float(torch.rand(())) for _ in range(2)]


PAGE_FAULTS = """
import resource
from tgkg.training.memory import recycling_memory

def faults(size):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(20):
        bytearray(size)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before) * resource.getpagesize() / size

with recycling_memory():
    print(faults(100 * 2**20))
print(faults(3 * 2**20), faults(100 * 2**20))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_large_blocks_are_reused_only_meanwhile_and_small_ones_always():
    """Each figure is the number of times, out of 20, that a block's pages were new."""
    environment = os.environ | {"PYTHONPATH": str(Path(tgkg.__file__).parents[1])}
    printed = subprocess.check_output([sys.executable, "-c", PAGE_FAULTS], env=environment, text=True)
    large_meanwhile, small_afterwards, large_afterwards = map(float, printed.split())
    assert small_afterwards < 3
    assert large_meanwhile < large_afterwards / 5


FULL = [
    (
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        "GPU is out of memory.*--device cpu",
    ),
    (RuntimeError("CUDA error: out of memory"), "GPU is out of memory"),
    (
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate"),
        "GPU is out of memory",
    ),
    (
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes."),
        "^Out of memory",
    ),
    (MemoryError(), "^Out of memory"),
]


@pytest.mark.parametrize(("error", "message"), FULL)
def test_a_full_memory_is_called_by_its_name(error, message, tmp_path, monkeypatch):
    def fail(*args, **options):
        raise error

    run = train(Popularity, epochs=0, out=tmp_path)
    for method, call in [
        ("to", lambda: tgkg.load(tmp_path, Popularity)),
        ("load_state_dict", lambda: tgkg.load(tmp_path, Popularity)),
        ("score", lambda: run.predict("e0 g0", "r0")),
        ("score", run.evaluate),
        ("loss", lambda: train(Popularity)),
    ]:
        with monkeypatch.context() as patch, pytest.raises(InputError, match=message) as caught:
            patch.setattr(Popularity, method, fail)
            call()
        assert ("batch_size" in str(caught.value)) == (method == "loss")


def test_a_fault_of_the_device_is_not_called_damage(tmp_path, monkeypatch):
    def fail(*args):
        raise RuntimeError("CUDA error: unspecified launch failure")

    train(Popularity, epochs=0, out=tmp_path)
    monkeypatch.setattr(Popularity, "to", fail)
    with pytest.raises(RuntimeError, match="launch failure"):
        tgkg.load(tmp_path, Popularity)
