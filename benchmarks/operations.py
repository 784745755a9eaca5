"""Everything but training, on a CPU: start-up, reading, transforms, forecasts, updates and evaluations.

Each is timed on generated data, and again with ten times the facts, the entities and the snapshots.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import Row, fresh_processes, peak_gib, report, seconds

import tgkg
from tgkg.data import History
from tgkg.loader import WindowLoader
from tgkg.models.registry import choose_settings, model_class
from tgkg.training import memory
from tgkg.transforms import AddInverseFacts, RelationCorrespondenceGraph, SpliMe, TWDGraph

CPU = torch.device("cpu")


def _table(facts: int, entities: int, snapshots: int) -> pd.DataFrame:
    table = tgkg.io.to_pandas(tgkg.datasets.generate(facts, entities, 20, snapshots))
    dates = (np.datetime64("2000-01-01") + np.arange(snapshots).astype("timedelta64[D]")).astype(str)
    return table[["subject", "relation", "object"]].assign(time=dates[table["time"].to_numpy(int)])


def _untrained(data: tgkg.TemporalDataset, model: str) -> tgkg.Run:
    """A run with a model's initial weights and another's metrics, as neither changes these times."""
    kind = model_class(model)
    record = tgkg.train(tgkg.datasets.generate(), "recurrence", device=CPU, progress=False).record
    network = kind.build(choose_settings(kind, data.name, None, {}), History.of(data, "train"))
    return tgkg.Run(network, data, record, CPU)


def _library_jobs(folder: Path, facts: int, entities: int, snapshots: int) -> dict[str, Callable[[], object]]:
    table = _table(facts, entities, snapshots)
    is_new = table["time"] == table["time"].max()
    table[~is_new].to_csv(folder / "events.csv", index=False)
    data = tgkg.read_table(folder / "events.csv")
    run = tgkg.train(data, epochs=0, device=CPU, progress=False)
    baseline = tgkg.train(data, "recurrence", device=CPU, progress=False)
    graph = data.train
    queries = table[["subject", "relation"]][~is_new].sample(10_000, replace=True, random_state=0)
    run.predict(*queries.iloc[0])
    run.forecast()
    return {
        "read": partial(tgkg.read_table, folder / "events.csv"),
        "describe": lambda: tgkg.describe(replace(data)),
        "history": partial(History.of, data),
        "snapshots": lambda: list(graph.snapshots()),
        "inverse facts": partial(AddInverseFacts(), graph),
        "relation graph": partial(RelationCorrespondenceGraph(), graph),
        "TWD-Graph, 64 queries": partial(TWDGraph(graph.edge_index[0, -64:], graph.time[-64:]), graph),
        "SpliMe merge": lambda: SpliMe("merge").fit(graph)(graph),
        "save": partial(run.save, folder / "run", overwrite=True),
        "load": partial(tgkg.load, folder / "run", device=CPU),
        "1 prediction": partial(run.predict, *queries.iloc[0]),
        "10,000 predictions": partial(run.predict, queries=queries),
        "fitting chances": lambda: run.foresight.fit(),
        "forecast": run.forecast,
        "forecast of counts": partial(run.forecast, counts=True),
        "backtest": run.backtest,
        "surprises": run.surprises,
        "ranks": run.ranks,
        "evaluate a sample": partial(run.evaluate, sample=1000),
        "compare": partial(tgkg.compare, [run, baseline]),
        "warm start": partial(tgkg.train, data, init=run, epochs=0, device=CPU, progress=False),
        "WindowLoader": lambda: list(WindowLoader(data, "train", window=3)),
        "from_pyg": partial(tgkg.io.from_pyg, graph),
        "what-if": lambda: run.what_if(table[is_new]).predict(*queries.iloc[0]),
        "dry run": partial(run.update, table[is_new], dry_run=True),
        "update and undo": lambda: (run.update(table[is_new]), run.update(undo=True)),
        "remove and undo": lambda: (run.update(remove=table[~is_new].tail(100)), run.update(undo=True)),
    }


def growth(facts: int = 30_000, entities: int = 2_000, snapshots: int = 200) -> list[Row]:
    """The least seconds of each operation, in up to 12 runs, at four sizes.

    Freed memory is reused at every size. By default, only the larger sizes would pay for page faults.
    """
    sizes = {
        f"{facts}x{entities}x{snapshots} s": (facts, entities, snapshots),
        "10x facts s": (10 * facts, entities, snapshots),
        "10x entities s": (facts, 10 * entities, snapshots),
        "10x snapshots s": (facts, entities, 10 * snapshots),
    }
    rows: dict[str, Row] = {}
    for label, size in sizes.items():
        with tempfile.TemporaryDirectory() as folder:
            for name, job in _library_jobs(Path(folder), *size).items():
                times: list[float] = []
                with memory.recycling_memory():
                    while len(times) < 12 and sum(times) < 1:
                        times.append(seconds(job))
                rows.setdefault(name, {"operation": name})[label] = min(times)
                if name.startswith("TWD"):  # its result grows faster than the facts, as paths multiply
                    millions = job().num_edges / 1e6
                    rows.setdefault("edges", {"operation": "  its edges, in millions"})[label] = millions
    return list(rows.values())


def _command_seconds(name: str) -> dict[str, float]:
    data = tgkg.load_dataset(name)
    fact = data.named(len(data.facts) - 1)
    ask = ["--subject", fact["subject"], "--relation", fact["relation"]]
    lines = [
        "--help",
        "describe DATA",
        "splime DATA --method merge --task forecast --out triples",
        "train DATA --out run",
        "train DATA --model recurrence --out baseline",
        "evaluate run",
        "evaluate run --ranks ranks.csv",
        "compare run baseline",
        "predict run ASK",
        "predict run ASK --explain",
        "forecast run",
        "forecast run --explain",
        "forecast run --counts",
        "forecast run --what-if new.csv",
        "backtest run",
        "surprises run",
        "export run",
        "report run",
        "update run new.csv --dry-run",
        "update run new.csv",
        "update run --list",
        "update run --undo",
    ]
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame([fact | {"subject": "A newcomer"}]).to_csv(Path(folder, "new.csv"), index=False)
        for line in lines:
            words = [part for word in line.split() for part in {"DATA": [name], "ASK": ask}.get(word, [word])]
            command = [sys.executable, "-m", "tgkg", *words]
            options = {"cwd": folder, "env": os.environ | {"CUDA_VISIBLE_DEVICES": ""}}
            times[line] = seconds(
                partial(subprocess.run, command, check=True, capture_output=True, **options)
            )
    return times


def commands() -> list[Row]:
    """Seconds of each command on a small and a larger graph, from a new process to its exit."""
    times = {name: _command_seconds(name) for name in ("baseball", "ICEWS14s")}
    return [
        {"command": line} | {name: own[line] for name, own in times.items()} for line in times["baseball"]
    ]


def single_predictions(forecasting: str, completion: str) -> list[Row]:
    """Milliseconds for one prediction from a loaded run, about the most active entity."""
    rows = []
    for model in ("trace", "dage", "rpc", "terdy", "ttemp", "tntcomplex"):
        task = model_class(model).tasks[0]
        data = tgkg.load_dataset(name := forecasting if task == "forecast" else completion, task=task)
        run, fact = (
            _untrained(data, model),
            data.named(int(np.bincount(data.facts.subject)[data.facts.subject].argmax())),
        )
        ask = partial(
            run.predict, fact["subject"], fact["relation"], time=fact["time"] if task == "complete" else None
        )
        rows.append(
            {
                "model": model,
                "data": name,
                "first ms": 1000 * seconds(ask),
                "ms": 1000 * seconds(ask, repeats=9),
            }
        )
    return rows


def _read(reader: str, path: Path) -> Row:
    read = tgkg.read_table if reader == "tgkg" else partial(pd.read_csv, dtype=str)
    return {"reader": reader, "s": seconds(partial(read, path)), "peak GiB": peak_gib(CPU)}


def _write(path: Path, rows: int) -> None:
    _table(rows * 11 // 10, 50_000, 3650).sample(rows, random_state=0).to_csv(path, index=False)


def reading(rows: int = 5_000_000) -> list[Row]:
    """Reading a shuffled CSV file into a graph, beside ``pandas.read_csv`` alone, as text."""
    with tempfile.TemporaryDirectory() as folder, fresh_processes() as pool:
        pool.submit(_write, path := Path(folder, "large.csv"), rows).result()
        return [{"rows": rows} | row for row in pool.map(partial(_read, path=path), ("pandas", "tgkg"))]


if __name__ == "__main__":
    parts = {
        "growth": growth,
        "commands": commands,
        "predictions": partial(single_predictions, "ICEWS14s", "ICEWS14"),
        "reading": reading,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    report({name: parts[name]() for name in args.only or parts}, CPU, args.json)
