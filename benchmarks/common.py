"""Timing, isolation and output for the benchmark scripts."""

import json
import multiprocessing
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

import tgkg
from tgkg.cli.output import print_table
from tgkg.devices import name_of, synchronize

Row = dict[str, Any]


def seconds(work: Callable[[], object], device: torch.device | None = None, repeats: int = 1) -> float:
    """The median time of ``work``. With several repeats, an untimed call comes first."""
    times = []
    for _ in range(repeats + (repeats > 1)):
        started = time.perf_counter()
        work()
        synchronize(device or torch.device("cpu"))
        times.append(time.perf_counter() - started)
    return statistics.median(times[-repeats:])


def peak_gib(device: torch.device) -> float:
    """The most memory that this process has held: allocated on a GPU, or resident on a CPU."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 2**30
    import resource  # Windows has none

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def fresh_processes(count: int = 1) -> ProcessPoolExecutor:
    """A pool that gives each job a new process, so that warm-up and peak memory are its own."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch_geometric", "torch._dynamo", "pandas"])
    return ProcessPoolExecutor(count, context, max_tasks_per_child=1)


def machine(device: torch.device) -> Row:
    """The hardware and versions."""
    return {
        "device": name_of(device),
        "system": platform.platform(terse=True),
        "processor": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "tgkg": tgkg.__version__,
        "torch": torch.__version__,
        **{name: version(name) for name in ("torch-geometric", "numpy", "pandas")},
        "torch-scatter": find_spec("torch_scatter") is not None,
    }


def report(tables: Mapping[str, Sequence[Row]], device: torch.device, out: Path | None) -> None:
    """Prints the machine and each table, and writes them to ``out`` as JSON."""
    print(", ".join(f"{name} {value}" for name, value in machine(device).items()))
    for title, rows in tables.items():
        header = [key for key in dict.fromkeys(key for row in rows for key in row) if key != "curve"]
        print(f"\n{title}")
        print_table(header, [[row.get(key) for key in header] for row in rows])
    if out is not None:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(json.dumps({"machine": machine(device), **tables}, indent=1))
