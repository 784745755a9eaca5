"""Warm-up, seconds an epoch and peak memory of any model, tuned beside plain.

python benchmarks/epoch_time.py --model rpc --model dage --data ICEWS14s --json times.json
"""

import argparse
import contextlib
import itertools
import statistics
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from common import Row, fresh_processes, peak_gib, report
from floors import step_floor

import tgkg
from tgkg import devices
from tgkg.cli.options import parse_changes
from tgkg.data import Batch
from tgkg.evaluation import Evaluator
from tgkg.evaluation.evaluator import Score
from tgkg.models.registry import model_class
from tgkg.run.jobs import define_job
from tgkg.training import Trainer, memory
from tgkg.training.assessment import Assessor

_WARM_STEPS = 4


def load(data: str, model: str, task: str | None) -> tgkg.TemporalDataset:
    """A data set by name or path, or generated from ``FACTSxENTITIESxSNAPSHOTS``."""
    tasks = model_class(model).tasks
    task = task or (tasks[0] if len(tasks) == 1 else None)
    if data.replace("x", "").isdigit():
        facts, entities, snapshots = map(int, data.split("x"))
        return tgkg.datasets.generate(facts, entities, 20, snapshots, task or "forecast")
    return tgkg.load_dataset(data, task=task)


def ranking_rate(evaluator: Evaluator, score: Score, budget: float) -> float:
    """Test queries ranked a second, from the first on, for about ``budget`` seconds after a warm-up."""
    sizes: list[int] = []

    def counted(*query: torch.Tensor) -> torch.Tensor:
        if sizes and time.perf_counter() > deadline:
            raise TimeoutError
        sizes.append(len(query[0]))
        return score(*query)

    for allowed in (0, budget):
        sizes.clear()
        deadline = (started := time.perf_counter()) + allowed
        with contextlib.suppress(TimeoutError):
            evaluator.rank(counted)
        devices.synchronize(evaluator.device)
    return sum(sizes) / len(evaluator.queries.bounds) / (time.perf_counter() - started)


def measure(
    model: str,
    data: str,
    task: str | None,
    changes: dict[str, Any],
    device: torch.device,
    budget: float,
    floors: bool = True,
) -> Row:
    """Trains through the trainer for about ``budget`` seconds after the warm-up, and ranks test queries.

    The settings are those of a whole run. If an epoch outlasts the budget, its time is extrapolated.
    """
    dataset, kind = load(data, model, task), model_class(model)
    settings, assessor = define_job(kind, dataset, None, changes, 0, device)[1], Assessor(dataset, device)
    started, history = time.perf_counter(), assessor.history("train")
    network = kind.build(settings, history).to(device)
    trainer, row, timed = Trainer(network, history), {"model": model, "data": data, "task": dataset.task}, []
    row |= {"path": "tuned" if settings.tuned else "plain", "dim": settings.dim}

    def track(batches: Sequence[Batch]) -> Iterator[Batch]:
        remaining = (batches[number] for number in torch.randperm(len(batches)).tolist())  # a fair sample
        if "warm-up s" not in row:
            yield from itertools.islice(itertools.cycle(batches), _WARM_STEPS)
            devices.synchronize(device)
            row["warm-up s"] = time.perf_counter() - started
        begun, steps = time.perf_counter(), 0
        for steps, batch in enumerate(remaining, start=1):  # noqa: B007
            yield batch
            if time.perf_counter() - begun > budget:
                break
        devices.synchronize(device)
        timed.append((time.perf_counter() - begun, steps / len(batches)))

    with memory.recycling_memory():
        for _ in trainer.epochs(track=track):
            if sum(spent for spent, _ in timed) > budget:
                break
        if trainer.step is not None:
            spent, share = timed[-1]
            whole = [entry["seconds"] for entry in trainer.log[1:]]
            row["epoch s"] = statistics.median(whole) if whole and share == 1 else spent / share
            row |= {
                "extrapolated": share < 1,
                "compiled": trainer.step.compiled,
                "captured": trainer.step.captured,
            }
        evaluator = Evaluator(dataset, device=device)
        with torch.compiler.set_stance("force_eager"):
            score = partial(network.eval().score, history=assessor.history(*evaluator.readable))
            rate = ranking_rate(evaluator, score, budget / 2)
        row |= {
            "ranked/s": round(rate),
            "ranking s": len(evaluator.queries) / rate,
            "peak GiB": peak_gib(device),
        }
        if floors and trainer.step is not None:
            batches, dtype = network.batches(history), trainer.step.precision
            alike = len({len(batch.time) for batch in batches}) == 1
            sample = [batches[number] for number in torch.randperm(len(batches))[: 1 if alike else 8]]
            products, traffic = (len(batches) * part for part in step_floor(network, sample, history, dtype))
            row |= {
                "products s": products,
                "traffic s": traffic,
                "x floor": row["epoch s"] / max(products, traffic),
            }
    return row


def compare(
    model: str, data: str, task: str | None, changes: dict[str, Any], device: torch.device, budget: float
) -> list[Row]:
    """:func:`measure` for the tuned and the plain path, or for the one that ``changes`` names."""
    paths = [changes] if "tuned" in changes else [changes, changes | {"tuned": False}]
    with fresh_processes() as pool:
        return list(pool.map(partial(measure, model, data, task, device=device, budget=budget), paths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", action="append", choices=tgkg.models.MODELS, help="repeatable; default: trace"
    )
    parser.add_argument(
        "--data", action="append", help="repeatable: a name, a path or FACTSxENTITIESxSNAPSHOTS"
    )
    parser.add_argument("--task")
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    parser.add_argument("--device")
    parser.add_argument("--seconds", type=float, default=10, help="how long to time each path")
    parser.add_argument("--json", type=Path, help="a file for the results")
    args = parser.parse_args()
    device, rows = devices.choose_device(args.device), []
    for model, data in itertools.product(args.model or ["trace"], args.data or ["baseball"]):
        rows += compare(model, data, args.task, parse_changes(args.set), device, args.seconds)
    report({"epochs": rows}, device, args.json)


if __name__ == "__main__":
    main()
