"""Commands that make and use runs."""

import inspect
import itertools
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import tgkg
from tgkg.cli import options, output
from tgkg.errors import InputError
from tgkg.models.catalogue import DEFAULT_MODEL

logger = logging.getLogger(__name__)


def load_for_model(
    data: list[str], model: str | None, task: str | None, reader: dict[str, Any]
) -> "tgkg.TemporalDataset":
    """The data for the named task, or for the only one that the model has."""
    from tgkg.run.jobs import only_task

    return tgkg.load_dataset(
        *data, task=task or only_task(tgkg.models.model_class(model or DEFAULT_MODEL)), **reader
    )


def settings_from(changes: list[str] | None, epochs: int | None) -> dict[str, Any]:
    """The settings that ``--set`` and ``--epochs`` change."""
    settings = options.parse_changes(changes)
    for name in settings.keys() & {"run", "seeds", *inspect.signature(tgkg.train).parameters} - {"init"}:
        raise InputError(f"{name} is no setting of a model. See tgkg train --help for the option.")
    return settings if epochs is None else settings | {"epochs": epochs}


def _seeds(text: str) -> int | list[int]:
    if not re.fullmatch(r"\d+(\s*,\s*\d+)*", text.strip()):
        raise InputError(f"--seeds takes a number of seeds, or seeds such as 0,1,2; not {text!r}.")
    return list(map(int, text.split(","))) if "," in text else int(text)


@contextmanager
def resumable(out: Path | None, resume: bool, stem: str) -> Iterator[Path | None]:
    """The folder for a long job, by default a new one under runs/. After Ctrl-C, says how to go on."""
    if out is None and not resume:
        stem = re.sub(r"^(tune-)?.*:", r"\1", stem)  # of a user's class, only its name
        out = next(path for n in itertools.count(1) if not (path := Path("runs", f"{stem}-{n}")).exists())
    try:
        yield out
    except KeyboardInterrupt:
        logger.warning(f"Interrupted. To continue, repeat the command with --out {out} --resume.")
        raise


@options.reads_tables
def train(
    data: options.Data,
    reader: dict[str, Any],
    task: options.Task = None,
    model: options.ModelName = None,
    preset: options.Preset = None,
    changes: options.Changes = None,
    epochs: options.Epochs = None,
    minutes: options.Minutes = None,
    seed: options.Seed = 0,
    seeds: Annotated[
        str | None, Option(help="Train several runs, in folders inside --out: 3, or 0,1,2.")
    ] = None,
    init: Annotated[Path | None, Option(help="A run whose weights and settings to start from.")] = None,
    device: options.Device = None,
    out: Annotated[Path | None, Option(help="The run's folder. By default a new one under runs/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the interrupted run in --out.")] = False,
    overwrite: options.Overwrite = False,
    discard_changes: options.DiscardChanges = False,
    refit: Annotated[bool, Option("--refit", help="Then train again on all splits.")] = False,
    tensorboard: Annotated[Path | None, Option(help="A folder for TensorBoard's logs.")] = None,
    json: options.Json = False,
) -> None:
    """Train a model, test it beside the baseline, and save the run."""
    started = time.perf_counter()
    from tgkg.store.folder import RunFolder
    from tgkg.training.budget import Budget

    budget = Budget(minutes, started)
    settings = settings_from(changes, epochs)
    earlier: dict[str, Any] = (
        {"model": DEFAULT_MODEL, "task": None} if init is None else RunFolder(init).record()["job"]
    )
    dataset = load_for_model(data, model, task or earlier["task"], reader)
    if init is not None and "init" in settings:
        raise InputError("Give --init or --set init=..., not both.")
    call: Callable[..., Any] = tgkg.train if seeds is None else partial(tgkg.train_seeds, seeds=_seeds(seeds))
    with resumable(out, resume, model or earlier["model"]) as out:
        run = call(
            dataset,
            model,
            task=task,
            preset=preset,
            seed=seed,
            device=device,
            out=out,
            resume=resume,
            overwrite=overwrite,
            discard_changes=discard_changes,
            refit=refit,
            minutes=budget if seeds is None else minutes,
            tensorboard=tensorboard,
            **{"init": init} | settings,
        )
    if isinstance(run, list):
        logger.info(f"The runs are in {out}.")
        return output.print_comparison(tgkg.compare(run), "json" if json else "text")
    if run.path is not None:
        logger.info(f"The run is in {out}.")
    return output.print_metrics(run.metrics, json, after_training=True)


def retrain(
    run: options.RunPath,
    changes: options.Changes = None,
    epochs: options.Epochs = None,
    minutes: options.Minutes = None,
    refit: Annotated[bool | None, Option(help="Then train on all splits too. By default as before.")] = None,
    out: Annotated[Path | None, Option(help="Another folder for the new run.")] = None,
    model: options.OwnModel = None,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Train a run again, with its settings, on all the facts that it knows now."""
    try:
        new = tgkg.retrain(
            run,
            out,
            model=model,
            device=device,
            refit=refit,
            minutes=minutes,
            **settings_from(changes, epochs),
        )
    except KeyboardInterrupt:
        logger.warning("Interrupted. The old run still works. To continue, repeat the command.")
        raise
    output.print_metrics(new.metrics, json, after_training=True)


def predict(
    run: options.RunPath,
    subject: Annotated[str | None, Option(help="An entity's name.")] = None,
    relation: Annotated[str | None, Option(help="A relation's name.")] = None,
    object: Annotated[str | None, Option(help="An entity's name.")] = None,
    time: Annotated[
        str | None, Option(help="A date. By default the next step, or any for completion.")
    ] = None,
    end: Annotated[str | None, Option(help="For completion, the end of a period from --time.")] = None,
    queries: Annotated[Path | None, Option(help="A table with these columns, one query a row.")] = None,
    top: Annotated[
        int | None, Option(help="Answers to each query. By default up to 10 with a real chance.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Show the facts behind each answer.")] = False,
    candidates: options.Candidates = None,
    model: options.OwnModel = None,
    csv: options.Csv = False,
    json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Rank what could fill the one part of a fact that is left out."""
    given = {"subject": subject, "relation": relation, "object": object, "time": time, "end": end}
    loaded = tgkg.load(run, model, device)
    rows = loaded.predictor.rows(given, queries, top, explain, loaded.names_in(candidates, loaded.known))
    if failed := sum(bool(row.get("error")) for row in rows):
        logger.warning(f"Queries that could not be answered: {failed}. See the column error.")
    output.print_predictions(rows, json, csv)


def average(
    runs: options.RunPaths,
    out: Annotated[Path, Option(help="The new run's folder.")],
    overwrite: options.Overwrite = False,
    discard_changes: options.DiscardChanges = False,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Make one run from several on the same data, weighted on validation."""
    run = tgkg.average(runs, out, device=device, overwrite=overwrite, discard_changes=discard_changes)
    weights = zip(runs, run.model.sizes["weights"], strict=True)
    logger.info("Weights: " + ", ".join(f"{path} {weight:.3f}" for path, weight in weights))
    output.print_metrics(run.metrics, json)


def export(
    run: options.RunPath,
    kind: Annotated[str, Option(help="entities or relations.")] = "entities",
    out: Annotated[Path | None, Option(help="The file to write. By default, standard output.")] = None,
    model: options.OwnModel = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a run's embeddings as CSV: a name and its vector on each row."""
    from tgkg.store.files import require_new, write_file

    if out is not None:
        require_new(out, overwrite, [run])
    text = tgkg.io.to_csv(tgkg.load(run, model, "cpu").embeddings(kind).rename(columns=str).reset_index())
    if out is None:
        print(text, end="")
    else:
        write_file(out, text.encode(), overwrite)
