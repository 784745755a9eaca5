"""Trace beside the baseline on tables, and on links never met beside what has recently been popular.

python benchmarks/tables.py baseball orders.csv --split valid
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from common import Row, report
from torch import Tensor

import tgkg
from tgkg.cli.options import parse_changes
from tgkg.data import Decay, History, Traces
from tgkg.evaluation import Evaluator
from tgkg.evaluation.evaluator import Score
from tgkg.training.assessment import Assessor

POPULAR_SCALE = 3  # median gaps


def popularity(history: History) -> Traces:
    """The decayed counts of (relation, object)."""
    decay = Decay((POPULAR_SCALE,), history.unit, False, history.device)
    return Traces(history.relation * history.num_entities + history.object, *history.bounds, decay)


def recently_popular(subject: Tensor, relation: Tensor, time: Tensor, history: History) -> Tensor:
    keys = relation.unsqueeze(1) * history.num_entities + torch.arange(history.num_entities)
    return history.index(popularity).of_keys(keys.flatten(), time[:1].expand(keys.numel())).view(keys.shape)


def among_unmet(score: Score) -> Score:
    """With the entities that a subject has met ranked last."""

    def masked(subject: Tensor, relation: Tensor, time: Tensor, history: History) -> Tensor:
        earlier = history.time < time[0]
        met = torch.zeros(history.num_entities, history.num_entities, dtype=torch.bool)
        met[history.subject[earlier], history.object[earlier]] = True
        return score(subject, relation, time, history).masked_fill(met[subject], -torch.inf)

    return masked


def first_meetings(data: tgkg.TemporalDataset) -> np.ndarray:
    """A mask of the facts between two known entities that had never met."""
    facts = data.events

    def first_time(*keys: np.ndarray) -> np.ndarray:
        _, place = np.unique(np.concatenate(keys), return_inverse=True)
        first = np.full(place.max() + 1, facts.time.max())
        np.minimum.at(first, place, np.tile(facts.time, len(keys)))
        return first[place].reshape(len(keys), -1)

    low, high = np.sort([facts.subject, facts.object], axis=0)
    are_known = (first_time(low, high) < facts.time).all(0)
    return are_known & (first_time(low * data.num_entities + high)[0] == facts.time)


def measure(source: str, split: str, options: dict[str, str]) -> Row:
    """One default run."""
    started = time.perf_counter()
    run = tgkg.train(source, progress=False, device="cpu", **options)
    row: Row = {
        "data": Path(source).stem,
        "facts": len(run.data.facts),
        "s": round(time.perf_counter() - started),
    }
    assessor = Assessor(run.data, run.device)
    baseline = assessor.rank(
        assessor.baseline(run.record["baseline_scale"]).score, Evaluator(run.data, split)
    ).report()
    own = run.metrics[split]
    row |= {"trace": own["mrr"], "baseline": baseline["mrr"]}
    for part in ("repeated", "new"):
        row |= {part: own[part]["mrr"], f"base {part}": baseline[part]["mrr"]}
    evaluator = Evaluator(run.data, split, only=first_meetings(run.data))
    asks_object = evaluator.queries.relation < run.data.num_relations
    for name, score in {"unmet": run.model.score, "popular": recently_popular}.items():
        row[name] = assessor.rank(among_unmet(score), evaluator).metrics(asks_object)["mrr"]
    return row | {"unmet queries": int(asks_object.sum()), "calibration": own["calibration"]["error"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--split", default="test", help="valid, while choosing")
    parser.add_argument(
        "--set", action="append", metavar="KEY=VALUE", help="a setting, or an option of the reader"
    )
    parser.add_argument("--json", type=Path, help="a file for the results")
    args = parser.parse_args()
    rows = [measure(source, args.split, parse_changes(args.set)) for source in args.data]
    report({args.split: rows}, torch.device("cpu"), args.json)


if __name__ == "__main__":
    main()
