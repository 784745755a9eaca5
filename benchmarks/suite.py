"""Every model's speed and accuracy, the layers, and PyKEEN if it is installed, in one run.

Writes results.json and mrr_against_time.png. The short mode uses the bundled sample and suits 2 cores.
The full mode uses ICEWS14s and ICEWS14, and needs a GPU.
"""

import argparse
import itertools
import os
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import epoch_time
import layers
import static_peer
import torch
from common import Row, fresh_processes, report
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

import tgkg
from tgkg import devices
from tgkg.training.assessment import Assessor

DATA = {
    "short": {"forecast": "baseball", "complete": "baseball"},
    "full": {"forecast": "ICEWS14s", "complete": "ICEWS14"},
}
SHORT = {"epochs": 3, "validate_every": 1}


def accuracy(model: str, data: str, task: str, device: torch.device, changes: dict[str, Any]) -> Row:
    """Trains to the end. ``curve`` holds the seconds of training and the MRR at each validation."""
    run = tgkg.train(tgkg.load_dataset(data, task=task), model, device=device, progress=False, **changes)
    log, best = run.record["log"], run.record["best_epoch"]
    elapsed = list(itertools.accumulate(entry["seconds"] for entry in log))
    curve = [
        (spent, entry["valid_mrr"]) for spent, entry in zip(elapsed, log, strict=True) if "valid_mrr" in entry
    ]
    if not log:  # a level line, under the same filter as the curves
        curve = [(0.0, Assessor(run.data, device).validate(run.model))]
    row = {
        "model": model,
        "task": task,
        "data": data,
        "best epoch": best,
        "to best s": elapsed[best - 1] if log else 0.0,
    }
    return row | {f"{split} mrr": run.metrics[split]["mrr"] for split in ("valid", "test")} | {"curve": curve}


def plot(rows: list[Row], path: Path) -> None:
    """Validation MRR against training time, one panel a task."""
    figure = Figure(figsize=(11, 4), layout="constrained")
    for axes, task in zip(figure.subplots(1, 2), ("forecast", "complete"), strict=True):
        for row in (row for row in rows if row["task"] == task):
            if row["best epoch"]:
                axes.plot(*zip(*row["curve"], strict=True), marker=".", label=row["model"])
            else:
                axes.axhline(row["curve"][0][1], color="grey", linestyle=":", label=row["model"])
            axes.set(
                title=f"{row['data']}, {task}",
                xscale="log",
                xlabel="seconds of training",
                ylabel="validation MRR",
            )
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
            axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=DATA)
    parser.add_argument(
        "--model", action="append", choices=tgkg.models.MODELS, help="repeatable; default: all"
    )
    parser.add_argument("--device")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    args = parser.parse_args()
    device, data, short = devices.choose_device(args.device), DATA[args.mode], args.mode == "short"
    cases = [
        (model, data[task], task)
        for model in args.model or tgkg.models.MODELS
        for task in tgkg.models.model_class(model).tasks
    ]
    tables: dict[str, list[Row]] = {"epochs": [], "accuracy": []}
    if not short:  # compile all models at once, so that each later process finds its code in the cache
        with fresh_processes(os.cpu_count() or 1) as pool:
            cold = [pool.submit(epoch_time.measure, *case, {}, device, budget=0) for case in cases]
            tables["first warm-up"] = [
                {key: row.result().get(key) for key in ("model", "data", "warm-up s")} for row in cold
            ]
    for case in cases:
        tables["epochs"] += epoch_time.compare(*case, {}, device, budget=2)
        with fresh_processes() as pool:
            tables["accuracy"].append(
                pool.submit(partial(accuracy, *case, device, SHORT if short else {})).result()
            )
    tables["layers"] = layers.measure(data["forecast"], device)
    if find_spec("pykeen"):
        tables["static"] = static_peer.measure(data["complete"], device)
    report(tables, device, args.out / "results.json")
    plot(tables["accuracy"], args.out / "mrr_against_time.png")


if __name__ == "__main__":
    main()
