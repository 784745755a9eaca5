"""Checks every model on your GPU, and times it. It ends within 8 minutes; paste its output into a bug report.

Each model trains on generated data twice, compiled and captured, and plain. The two must agree. Then the
models with a target are timed on ICEWS14 or ICEWS14s, which are downloaded if need be.
"""

import argparse
import logging
import logging.handlers
import multiprocessing
import os
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import epoch_time
import torch
from common import Row, report

import tgkg
from tgkg import devices
from tgkg.errors import gist
from tgkg.models import MODELS, model_class

# Seconds an epoch on one H100: the nearest existing code's, ours at most, and our goal.
TARGETS = {
    ("terdy", "ICEWS14"): (1.51, 0.13, 0.07),
    ("ttemp", "ICEWS14"): (1.46, 0.12, 0.05),
    ("rpc", "ICEWS14s"): (183, 3, 1),
    ("dage", "ICEWS14s"): (213, 15, 4),
    ("trace", "ICEWS14s"): (None, 4, 1),
}
RANKING_TARGET = (1.90, 0.06, 0.03)  # of TeRDy's test set
TARGET_COLUMNS = ("H100 peer", "H100 must", "H100 goal")
MOST_LOSS_GAP, MOST_MRR_GAP = 0.02, 0.03  # bfloat16 and the order of additions move both a little
CHECKED_BY, COMPILED_BY, TIMED_BY = 270, 340, 460  # seconds from the start
TIMING_SECONDS = 5
GIB_TO_CHECK, GIB_TO_TIME = 1.5, 8  # of the card's memory, for one process

Job = Callable[[], Row]


def agreement(model: str, task: str, device: torch.device) -> Row:
    """Trains without dropout on both paths, and compares each epoch's loss and the validation MRR."""
    kind, data = model_class(model), tgkg.datasets.generate(3000, 100, 5, 20, task)
    options = {"dim": 32, "epochs": 3, "batch_size": 256, "device": device, "progress": False}
    options |= {"dropout": 0.0} if hasattr(kind.settings_class, "dropout") else {}
    options |= {"window": 3} if model in ("rpc", "regcn") else {}  # enough for all of RPC's parts to act
    tuned = tgkg.train(data, model, compile="always", **options)
    plain = tgkg.train(data, model, tuned=False, **options)
    epochs = zip(tuned.record["log"], plain.record["log"], strict=True)
    loss_gap = max((abs(ours["loss"] / other["loss"] - 1) for ours, other in epochs), default=0.0)
    mrr_gap = abs(tuned.metrics["valid"]["mrr"] - plain.metrics["valid"]["mrr"])
    return {
        **{key: tuned.record.get(key, False) for key in ("precision", "compiled", "captured")},
        "loss gap": loss_gap,
        "MRR gap": mrr_gap,
        "result": "ok" if loss_gap <= MOST_LOSS_GAP and mrr_gap <= MOST_MRR_GAP else "the paths differ",
    }


def timing(model: str, data: str, device: torch.device, seconds: float) -> Row:
    """An epoch's seconds on the tuned path, with the settings of a whole run."""
    row = epoch_time.measure(model, data, None, {}, device, seconds, floors=False)
    return {key: row[key] for key in ("compiled", "captured", "peak GiB", "epoch s", "ranking s")}


def guarded(job: Job) -> Row:
    """The job's row. If a saving was given up or the job failed, its result says so."""
    notices = logging.handlers.BufferingHandler(capacity=100)
    logging.getLogger("tgkg.training").addHandler(notices)
    warnings.simplefilter("ignore", DeprecationWarning)
    try:
        row = {"result": "ok"} | job()
    except Exception as error:
        traceback.print_exc()
        return {"result": f"{type(error).__name__}: {gist(error)}"}
    return row | {"result": notices.buffer[0].getMessage()} if notices.buffer else row


def run_all(jobs: Sequence[Job], processes: int, deadline: float) -> list[Row]:
    """Runs each job in a new process, and stops those that are left at the deadline."""
    with multiprocessing.get_context("spawn").Pool(
        max(min(processes, len(jobs)), 1), maxtasksperchild=1
    ) as pool:
        pending = [pool.apply_async(guarded, [job]) for job in jobs]
        for number, result in enumerate(pending, start=1):
            result.wait(max(deadline - time.monotonic(), 0))
            print(f"{number} of {len(jobs)}", end="\r", file=sys.stderr)
        return [result.get() if result.ready() else {"result": "out of time"} for result in pending]


def processes_for(device: torch.device, gib: float) -> int:
    """Compiling takes the time, so as many jobs run at once as the cores and the card's memory allow."""
    by_memory = int(torch.cuda.mem_get_info(device)[0] / 2**30 / gib) if device.type == "cuda" else 1
    return max(min((os.cpu_count() or 1) // 2, by_memory), 1)


def beside_targets(cases: Sequence[tuple[str, str]], timings: Sequence[Row]) -> list[Row]:
    """A row for each model's epoch, and one for TeRDy's ranking."""
    rows = []
    for (model, data), row in zip(cases, timings, strict=True):
        works = [("epoch", TARGETS[model, data])] + (
            [("ranking", RANKING_TARGET)] if model == "terdy" else []
        )
        for work, target in works:
            rows.append(
                {"model": model, "data": data, "work": work, "seconds": row.get(f"{work} s")}
                | {
                    name: seconds and f"{seconds:g}"
                    for name, seconds in zip(TARGET_COLUMNS, target, strict=True)
                }
                | {key: row.get(key) for key in ("compiled", "captured", "peak GiB", "result")}
            )
    return rows


def main() -> None:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=MODELS, help="repeatable; default: all")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--json", type=Path, help="a file for the results")
    args = parser.parse_args()
    try:
        device = devices.choose_device(args.device)
    except tgkg.InputError as error:
        parser.error(str(error))
    models = args.model or list(MODELS)
    checked = [(model, task) for model in models for task in model_class(model).tasks]
    timed = [case for case in TARGETS if case[0] in models]

    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
    jobs = [partial(agreement, *case, device) for case in checked]
    checks = run_all(jobs, processes_for(device, GIB_TO_CHECK), started + CHECKED_BY)
    if (processes := processes_for(device, GIB_TO_TIME)) > 1:  # fills torch's cache of compiled code
        run_all([partial(timing, *case, device, 0) for case in timed], processes, started + COMPILED_BY)
    jobs = [partial(timing, *case, device, TIMING_SECONDS) for case in timed]
    timings = run_all(jobs, 1, started + TIMED_BY)

    named = [{"model": model, "task": task} | row for (model, task), row in zip(checked, checks, strict=True)]
    report({"tuned against plain": named, "speed": beside_targets(timed, timings)}, device, args.json)
    results = {row["result"] for row in [*checks, *timings]}
    print(f"\n{time.monotonic() - started:.0f} s in all.")
    if "out of time" in results:
        print("Compiled code is kept, so a second run gets further. Or choose fewer models with --model.")
    sys.exit(0 if results == {"ok"} else 1)


if __name__ == "__main__":
    main()
