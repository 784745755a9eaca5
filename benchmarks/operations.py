"""Everything but training, on a CPU: start-up, reading, transforms, saving, prediction and update.

Each is timed on generated data, and again with ten times the facts, the entities and the snapshots.
"""

import argparse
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
from tgkg.models.registry import choose_settings, model_class
from tgkg.training import memory
from tgkg.transforms import AddInverseFacts, RelationCorrespondenceGraph, SpliMe, TWDGraph

CPU = torch.device("cpu")


def _table(facts: int, entities: int, snapshots: int) -> pd.DataFrame:
    table = tgkg.io.to_pandas(tgkg.datasets.generate(facts, entities, 20, snapshots))
    dates = (np.datetime64("2000-01-01") + np.arange(snapshots)).astype(str)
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
    run, graph, queries = _untrained(data, "trace"), data.train, table[["subject", "relation"]][~is_new]
    queries = queries.sample(10_000, replace=True, random_state=0)
    run.predict(*queries.iloc[0])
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
        "update": partial(run.update, table[is_new]),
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
                    while len(times) < 12 and sum(times) < 3:
                        times.append(seconds(job))
                rows.setdefault(name, {"operation": name})[label] = min(times)
                if name.startswith("TWD"):  # its result grows faster than the facts, as paths multiply
                    millions = job().num_edges / 1e6
                    rows.setdefault("edges", {"operation": "  its edges, in millions"})[label] = millions
    return list(rows.values())


def commands() -> list[Row]:
    """Seconds of each command on the sample, from a new process to its exit."""
    lines = [
        "--help",
        "describe baseball",
        "splime baseball --method merge --out triples",
        "train baseball --out run",
        "evaluate run",
        "predict run --subject ichiro_suzuki --relation played_for",
        "predict run --subject ichiro_suzuki --relation played_for --explain",
        "update run new.csv",
        "export run",
        "report run",
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "new.csv").write_text(
            "subject,relation,object,time\nA Rookie,played for,Boston Red Sox,2030\n"
        )
        call = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        return [
            {
                "command": line,
                "s": seconds(
                    partial(
                        call, [sys.executable, "-m", "tgkg", *line.split(), *_ON_CPU.get(line.split()[0], [])]
                    )
                ),
            }
            for line in lines
        ]


_ON_CPU = {name: ["--device", "cpu"] for name in ("train", "evaluate", "predict")}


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
