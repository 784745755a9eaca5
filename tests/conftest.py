import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from users import User

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

if (
    "PYTEST_XDIST_WORKER" in os.environ
):  # the workers share the cores, and so do the processes that they start
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    """The longest test goes first, so that the other worker can even it out."""
    items.sort(key=lambda item: "simulated_gpu" not in item.name)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def brief_chances(monkeypatch):
    """Every saved run fits chances. A few steps do, unless a test is about their values."""
    brief = {"_EXAMPLES": (400, 400), "_STEPS": (3, 3), "_ORIGINS": (2, 2)}
    for name, value in brief.items():
        monkeypatch.setattr(f"tgkg.chances.fitting.{name}", value)


@pytest.fixture(autouse=True)
def few_steps(monkeypatch, request):
    """Trace takes many small steps on little data. A few do, unless a test is about what they achieve."""
    if not request.node.get_closest_marker("all_steps"):
        monkeypatch.setattr("tgkg.models.trace.batches._SMALLEST_BATCH", 256)
        monkeypatch.setattr("tgkg.models.trace.model._FEWEST_STEPS", 2)


@pytest.fixture
def notices(caplog):
    """Gives what tgkg has logged so far."""
    return lambda: [record.getMessage() for record in caplog.records if record.name.startswith("tgkg")]


@pytest.fixture
def user(tmp_path, monkeypatch, capsys):
    """Someone at a command line, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return User(capsys)


@pytest.fixture(scope="session")
def benchmark_data():
    """Loads a benchmark from TGKG_DATA, or skips the test."""
    loaded = {}

    def load(name, task):
        folder = {"forecast": "forecasting", "complete": "completion"}[task]
        if not (Path(os.environ.get("TGKG_DATA", "absent")) / folder / name / "train.txt").exists():
            pytest.skip(f"{folder}/{name} is not in TGKG_DATA")
        from tgkg import load_dataset

        if (name, task) not in loaded:
            loaded[name, task] = load_dataset(name, task=task)
        return loaded[name, task]

    return load
