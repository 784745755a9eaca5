"""What the researcher's tools cost, and how often the paired test tells equal models apart.

python benchmarks/research.py --only check
"""

import argparse
import runpy
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from common import Row, report, seconds

import tgkg
from tgkg.loader import WindowLoader
from tgkg.models import model_class
from tgkg.nn import SnapshotRGCNConv
from tgkg.training import inspection, memory
from tgkg.training.probes import Probe
from tgkg.transforms import AddInverseFacts

EXAMPLES = Path(__file__).parents[1] / "examples"
CHECKS = [(inspection, name) for name in ("require_sound", "require_no_leak", "note_lost_state")]
LEVEL = 0.05


def checked_run(kind: type, data: str, epochs: int) -> Row:
    """The seconds of a whole run of a user's class, and of the checks within it."""
    spent = []

    def timed(check: Callable) -> Callable:
        def call(*args: object, **options: object) -> object:
            started = time.perf_counter()
            result = check(*args, **options)
            spent.append(time.perf_counter() - started)
            return result

        return call

    patches = [
        mock.patch.object(owner, name, timed(getattr(owner, name)))
        for owner, name in (*CHECKS, (Probe, "signature"))
    ]
    for patch in patches:
        patch.start()
    whole = seconds(lambda: tgkg.train(data, kind, epochs=epochs, patience=0, progress=False, device="cpu"))
    mock.patch.stopall()
    return {
        "model": kind.__name__,
        "data": data,
        "run s": whole,
        "checks s": sum(spent),
        "adds": sum(spent) / (whole - sum(spent)),
    }


def check() -> list[Row]:
    """Runs of about a minute."""
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()  # its imports are no part of the checks
    echo = runpy.run_path(str(EXAMPLES / "write_a_paper.py"))["Echo"]
    trace = type("TraceSubclass", (model_class("trace"),), {})
    return [
        checked_run(echo, "baseball", 60),
        checked_run(echo, "ICEWS14s", 6),
        checked_run(trace, "ICEWS14s", 1),
    ]


def loader() -> list[Row]:
    """An epoch of a small model on ICEWS18, and the loader's part of it."""
    data = tgkg.load_dataset("ICEWS18")
    entities, relations = (
        torch.nn.Embedding(count, 32) for count in (data.num_entities, 2 * data.num_relations)
    )
    conv = SnapshotRGCNConv(32, 32, 2 * data.num_relations)
    optimizer = torch.optim.Adam(torch.nn.ModuleList([entities, relations, conv]).parameters())

    def windows() -> WindowLoader:
        return WindowLoader(data, "train", window=3, shuffle=True, transform=AddInverseFacts())

    pairs = list(windows())

    def epoch() -> None:
        for window, target in pairs:
            x = entities.weight
            for past in window:
                x = conv(x, past.edge_index, past.edge_type).tanh()
            subject, answer = target.edge_index
            optimizer.zero_grad()
            tgkg.nn.all_entity_loss(x[subject] * relations(target.edge_type), x, answer).backward()
            optimizer.step()

    with memory.recycling_memory():
        alone, loading = seconds(epoch), seconds(lambda: list(windows()), repeats=3)
    return [{"epoch s": alone, "loader s": loading, "adds": loading / alone}]


def ranks() -> list[Row]:
    """An evaluation of the quickest model on ICEWS18, and the table of its test ranks as CSV."""
    evaluation = tgkg.train("ICEWS18", "recurrence", progress=False, device="cpu").evaluation()
    alone = seconds(evaluation.results)
    table = seconds(lambda: tgkg.io.to_csv(evaluation.ranking("test").table()))
    return [{"evaluation s": alone, "ranks s": table, "adds": table / alone}]


def significance() -> list[Row]:
    """How often p falls below 0.05, for random groups of runs of the example's model on the sample."""
    echo = runpy.run_path(str(EXAMPLES / "write_a_paper.py"))["Echo"]
    data = tgkg.load_dataset("baseball")
    usual = tgkg.train_seeds(data, echo, 40, epochs=2, progress=False)
    shorter = tgkg.train_seeds(data, echo, 10, epochs=2, window=1, progress=False)
    random = np.random.default_rng(0)

    def rejected(others: list[tgkg.Run], seeds: int) -> Row:
        found = []
        for _ in range(300):
            first, second = (
                [pool[place] for place in random.permutation(len(pool))] for pool in (usual, others)
            )
            second = [run for run in second if run not in first[:seeds]]
            found.append(tgkg.compare({"one": first[:seeds], "other": second[:seeds]}).rows["other"])
        means = [np.mean([run.metrics["test"]["mrr"] for run in pool]) for pool in (usual, others)]
        return {
            "true difference": means[1] - means[0],
            "seeds": seeds,
            "rejected": np.mean([row["p"] < LEVEL for row in found]),
        }

    return [rejected(others, seeds) for others in (usual, shorter) for seeds in (1, 2, 3, 5)]


def main() -> None:
    parts = {part.__name__: part for part in (check, loader, ranks, significance)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--json", type=Path, help="a file for the results")
    args = parser.parse_args()
    report({name: parts[name]() for name in args.only or parts}, torch.device("cpu"), args.json)


if __name__ == "__main__":
    main()
