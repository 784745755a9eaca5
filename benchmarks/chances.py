"""Chances beside two baselines at the same origins, and what they cost.

python benchmarks/chances.py RUN --within 1 --within 7
python benchmarks/chances.py RUN --train ICEWS14s  # trains RUN first, and times that too

Boosted lag counts is what a data scientist would build: gradient boosting on counts over six windows.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from common import Row, fresh_processes, peak_gib, report, seconds
from epoch_time import load
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor

import tgkg
from tgkg.chances import measures
from tgkg.chances.past import Past

WIDTHS = (1, 3, 7, 30, 120, 10**6)  # in median gaps
REPEATS = 5  # of a forecast, each in a new process
FIGURES = ("average_precision", "average_precision_new", "precision@100", "calibration_error")


def lag_counts(past: Past, origin: int) -> tuple[Tensor, np.ndarray]:
    """The known facts, with their relation, the weekday, and counts of them, their ends and their names."""
    facts = past.facts.seen_before(origin)
    subject, relation, object_ = past.triple(facts)
    streams = [(past.facts, facts), (past.meetings, past.meeting(subject, object_))]
    streams += [(past.pairs, pair) for pair in past.ends(facts)]
    stop = torch.full_like(facts, origin)
    columns = [relation, stop % 7]
    columns += [
        stream.count(key, stop - round(width * past.ticks.gap), stop)
        for width in WIDTHS
        for stream, key in streams
    ]
    return facts, torch.stack(columns, dim=1).numpy()


def boosted(past: Past, before: int, length: int) -> measures.Forecast:
    """Trained on 28 origins from the later half of the ticks ``before``."""
    inputs, labels = [], []
    for window in measures.windows_in(range(before * 4 // 9, before), length, 28):
        facts, counts = lag_counts(past, window.start)
        inputs.append(counts)
        labels.append(
            past.facts.count(facts, *(torch.full_like(facts, end) for end in (window.start, window.stop))) > 0
        )
    trees = HistGradientBoostingClassifier(
        learning_rate=0.05, max_iter=200, min_samples_leaf=100, l2_regularization=10, random_state=0
    )
    trees.fit(np.concatenate(inputs), np.concatenate(labels))

    def forecast(window: range) -> tuple[Tensor, Tensor]:
        facts, counts = lag_counts(past, window.start)
        return facts, torch.from_numpy(trees.predict_proba(counts)[:, 1])

    return forecast


def accuracy(run: tgkg.Run, length: int) -> list[Row]:
    """The backtest's two rows, and one for boosted lag counts."""
    results, forecaster = run.backtest(length), run.foresight.forecaster
    test = range(
        *(
            forecaster.ticks.at(step)
            for step in (run.data.part("test").time.min(), run.data.events.time.max() + forecaster.ticks.size)
        )
    )
    windows = measures.windows_in(test, length)
    assert len(windows) == results["origins"]
    trees = boosted(forecaster.past, test.start, length)
    rival = measures.measure(forecaster.past, trees, windows)
    latest = range(test.stop, test.stop + length)
    calls = {
        "chances": lambda: run.forecast(within=length, top=100),
        "boosted lag counts": lambda: trees(latest)[1].sort(),
    }
    methods = {
        "chances": results["forecast"],
        "boosted lag counts": rival,
        "decayed frequency": results["baseline"],
    }
    return [
        {"within": length, "method": name, **{key: figures[key] for key in FIGURES}}
        | {"x boosted": figures["average_precision"] / rival["average_precision"]}
        | {"range holds": results["counts"]["range_holds"] if name == "chances" else None}
        | {"forecast s": seconds(calls[name], repeats=3) if name in calls else None}
        for name, figures in methods.items()
    ]


def training_costs(data: str, epochs: int | None, path: Path) -> Row:
    """The seconds of a default run, from reading to saving, and what fitting its chances then adds."""
    started = time.perf_counter()
    run = tgkg.train(
        load(data, "trace", "forecast"), progress=False, **({"epochs": epochs} if epochs else {})
    )
    run.save(path)
    alone = time.perf_counter() - started
    fitting = seconds(lambda: run.foresight.fitted)
    return {"run s": alone, "fitting s": fitting, "fitting adds": fitting / alone}


def forecast_costs(path: Path) -> Row:
    """The seconds of the 100 likeliest facts from a run that has just been loaded, and again."""
    run = tgkg.load(path)
    times = {f"{name} forecast s": seconds(lambda: run.forecast(top=100)) for name in ("first", "next")}
    return times | {"peak GiB": peak_gib(run.device)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--within", action="append", type=int, default=[], help="repeatable")
    parser.add_argument("--train", metavar="DATA", help="a name, a path or FACTSxENTITIESxSNAPSHOTS")
    parser.add_argument("--epochs", type=int, help="with --train")
    parser.add_argument("--json", type=Path, help="a file for the results")
    args = parser.parse_args()
    with fresh_processes() as pool:
        cost = pool.submit(training_costs, args.train, args.epochs, args.run).result() if args.train else {}
        run = tgkg.load(args.run)
        run.forecast()  # an older run gains its chances
        repeats = [pool.submit(forecast_costs, args.run).result() for _ in range(REPEATS)]
        cost |= {name: float(np.median([row[name] for row in repeats])) for name in repeats[0]}
    tables = {
        "cost": [cost],
        "accuracy": [row for length in args.within for row in accuracy(run, length)],
    }
    report({name: rows for name, rows in tables.items() if rows}, run.device, args.json)


if __name__ == "__main__":
    main()
