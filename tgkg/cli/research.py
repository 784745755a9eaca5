"""Commands that measure, compare and check models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tgkg
from tgkg.cli import options, output
from tgkg.cli.runs import settings_from
from tgkg.errors import require_choice

Filter = Annotated[str, Option(help="Remove other true answers: time, raw (none) or static.")]
MultiStep = Annotated[bool, Option("--multi-step", help="Read no fact of the ranked split.")]
Target = Annotated[str, Option(help="What to rank: entity, relation or time.")]


def evaluate(
    run: options.RunPath,
    filter: Filter = "time",
    multi_step: MultiStep = False,
    intervals: Annotated[
        str, Option(help="For intervals: mean, sampled, endpoints, or [distinct-][known-]endpoints.")
    ] = "mean",
    filter_test: Annotated[bool, Option(help="Count test facts as true answers for the filter.")] = True,
    target: Target = "entity",
    candidates: options.Candidates = None,
    relation: Annotated[list[str] | None, Option(help="Ask only this relation's facts. Repeatable.")] = None,
    data: Annotated[str | None, Option(help="Rank the valid and test facts of this other data.")] = None,
    online: Annotated[int, Option(help="Train so many passes on each snapshot after it is ranked.")] = 0,
    sample: Annotated[int | None, Option(help="Rank at most so many queries a split; 0 for all.")] = None,
    unfinished: Annotated[bool, Option("--unfinished", help="Take the best epoch so far.")] = False,
    by_relation: Annotated[bool, Option("--by-relation", help="Show each relation's results too.")] = False,
    ranks: Annotated[Path | None, Option(help="Write the rank of each test query to this CSV file.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file of --ranks.")] = False,
    model: options.OwnModel = None,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Rank a run's validation and test facts, beside the baseline."""
    from tgkg.io.sources import require_unread
    from tgkg.store.files import require_new, write_file

    if ranks is not None:
        require_unread([ranks], [Path(source) for source in (candidates, data) if source])
        require_new(ranks, overwrite, [run], option="--ranks")
    evaluation = tgkg.load(run, model, device, unfinished=unfinished).evaluation(
        filter=filter,
        multi_step=multi_step,
        intervals=intervals,
        filter_test=filter_test,
        target=target,
        candidates=candidates,
        relations=relation or None,
        data=data,
        online=online,
        sample=sample,
    )
    results = evaluation.results()
    if ranks is not None and output.is_first_process():
        write_file(ranks, tgkg.io.to_csv(evaluation.ranking("test").table()).encode(), overwrite)
    output.print_metrics(results, json, by_relation)


def compare(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Runs' folders, or folders of seeds.")],
    against: Annotated[str | None, Option(help="The reference model. By default the first.")] = None,
    format: Annotated[str, Option(help="text, markdown or latex.")] = "text",
    metric: Annotated[str, Option(help="mrr, hits@1, hits@3 or hits@10.")] = "mrr",
    split: Annotated[str, Option(help="test, or valid while you are still choosing.")] = "test",
    filter: Filter = "time",
    multi_step: MultiStep = False,
    target: Target = "entity",
    models: options.OwnModels = None,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Compare models over their seeds, and test their differences."""
    require_choice("format", format, ("text", "markdown", "latex"))
    rules = {"filter": (filter, "time"), "multi_step": (multi_step, False), "target": (target, "entity")}
    changed: dict[str, Any] = {name: value for name, (value, default) in rules.items() if value != default}
    result = tgkg.compare(
        runs, against, split=split, metric=metric, models=models or (), device=device, **changed
    )
    output.print_comparison(result, "json" if json else format)


def check(
    model: Annotated[str, Argument(metavar="MODEL", help="FILE.py:Class, package.module:Class or a name.")],
    task: Annotated[str | None, Option(help="By default each of the model's tasks.")] = None,
    preset: options.Preset = None,
    changes: options.Changes = None,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu",
) -> None:
    """Check on generated data that a model cannot cheat, and that it saves and resumes."""
    passed = tgkg.check_model(model, task=task, preset=preset, device=device, **settings_from(changes, None))
    print(f"Passed: {', '.join(passed)}.")
