"""Commands that study runs and settings."""

import logging
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import tgkg
from tgkg.cli import options, output
from tgkg.cli.runs import load_for_model, resumable, settings_from
from tgkg.errors import InputError
from tgkg.models.catalogue import DEFAULT_MODEL

logger = logging.getLogger(__name__)


def report(
    runs: options.RunPaths,
    out: Annotated[Path | None, Option(help="The file. By default report.html in the first run.")] = None,
    within: Annotated[str | None, Option(help="The window of the forecast, such as 7d.")] = None,
    overwrite: options.Overwrite = False,
    models: options.OwnModels = None,
    device: options.Device = None,
) -> None:
    """Write one HTML page about one or more runs, and print its path."""
    print(
        tgkg.analysis.report(
            runs, out, within=within, overwrite=overwrite, models=models or (), device=device
        )
    )


def _train_command(data: list[str], given: dict[str, Any], settings: dict[str, Any]) -> str:
    """The ``tgkg train`` line for these options and settings, quoted for a POSIX shell."""
    words = ["tgkg", "train", *(f"./{source}" if source.startswith("-") else source for source in data)]
    for name, value in given.items():
        option = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{option}" if value else f"--no-{option}")
        elif value is not None:
            for one in value if isinstance(value, list) else [value]:
                words += [f"--{option}", str(one)]
    for name, value in settings.items():
        words += ["--set", f"{name}={str(value).lower() if isinstance(value, bool) else value}"]
    # shlex leaves a leading = bare, which zsh would expand.
    return " ".join(
        f"'{word}'" if word.startswith("=") and shlex.quote(word) == word else shlex.quote(word)
        for word in words
    )


@options.reads_tables
def tune(
    data: options.Data,
    reader: dict[str, Any],
    task: options.Task = None,
    model: options.ModelName = None,
    preset: options.Preset = None,
    changes: options.Changes = None,
    epochs: options.Epochs = None,
    trials: Annotated[int, Option(help="The number of trials, with those already in --out.")] = 20,
    minutes: Annotated[float | None, Option(help="A time budget. It also stops a running trial.")] = None,
    timeout: Annotated[float | None, Option(help="The same budget, in seconds.")] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    out: Annotated[Path | None, Option(help="The study's folder. By default a new one under runs/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the study in --out.")] = False,
    json: options.Json = False,
) -> None:
    """Search a model's settings on validation, and print the command that trains the best."""
    if minutes is not None and timeout is not None:
        raise InputError("Give --minutes or --timeout, not both.")
    model = model or DEFAULT_MODEL
    settings = settings_from(changes, epochs)
    dataset = load_for_model(data, model, task, reader)
    for name in settings.keys() & {"trials", "timeout"}:
        raise InputError(f"{name} is no setting of a model. Use --{name}.")
    with resumable(out, resume, f"tune-{model}") as out:
        result = tgkg.analysis.tune(
            dataset,
            model,
            task=task,
            preset=preset,
            trials=trials,
            timeout=timeout if minutes is None else 60 * minutes,
            seed=seed,
            device=device,
            out=out,
            resume=resume,
            **settings,
        )
    logger.info(
        f"The study is in {out}. Trial {result.best_trial} is best, with valid MRR {result.valid_mrr:.4f}."
    )
    given = reader | {"task": task, "model": model, "preset": preset, "seed": seed or None, "device": device}
    command = _train_command(data, given, result.settings)
    if json:
        output.print_json({"model": model, "command": command, **asdict(result)})
    else:
        print(command)
