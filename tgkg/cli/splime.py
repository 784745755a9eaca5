"""The command that turns temporal facts into static triples."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import tgkg
from tgkg.cli import options, output

logger = logging.getLogger(__name__)


@options.reads_tables
def splime(
    data: options.Data,
    reader: dict[str, Any],
    method: Annotated[
        str, Option(help="vanilla, random, timestamp, merge, split-time, split-count or change-point.")
    ],
    grow: Annotated[
        float | None, Option(help="For the splits and random: predicates a relation. By default 2.")
    ] = None,
    shrink: Annotated[
        float | None, Option(help="For merge: keep one in this many cuts. By default 4.")
    ] = None,
    measure: Annotated[
        str | None,
        Option(help="For change-point: jaccard, adamic-adar or, by default, preferential-attachment."),
    ] = None,
    epsilon: Annotated[
        float | None, Option(help="For change-point: a larger one gives fewer cuts. By default 5.")
    ] = None,
    target: Annotated[int | None, Option(help="For random: predicates in all, in place of --grow.")] = None,
    seed: Annotated[int | None, Option(help="For random: the seed. By default 0.")] = None,
    bin_size: Annotated[int, Option(help="The least number of facts in a time bin.")] = 300,
    fit: Annotated[str, Option(help="Learn from train, or from all splits as the paper does.")] = "train",
    filter: Annotated[str, Option(help="The leakage filter: none, intra, inter or both.")] = "inter",
    preset: Annotated[
        str | None, Option(help="The cleaning: YAGO11k, Wikidata12k or default. A benchmark selects its own.")
    ] = None,
    task: Annotated[str, Option(help="complete splits a table at random, forecast by time.")] = "complete",
    out: Annotated[Path | None, Option(help="The folder for train.txt, valid.txt and test.txt.")] = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Fold time into predicates, and write triples for any static model."""
    from tgkg.transforms.splime.folding import Folding
    from tgkg.transforms.splime.methods import PARAMETERS
    from tgkg.transforms.splime.triples import output_files

    values = {
        "grow": grow,
        "shrink": shrink,
        "measure": measure,
        "epsilon": epsilon,
        "target": target,
        "seed": seed,
    }
    given: dict[str, Any] = {name: value for name, value in values.items() if value is not None}
    folding = Folding(method, bin_size=bin_size, filter=filter, preset=preset, **given)
    for name in given:
        if name not in PARAMETERS[method]:
            logger.warning(f"--{name} has no effect on the method {method}.")
    dataset = tgkg.load_dataset(*data, task=task, **reader)
    if out is not None:
        output_files(out, overwrite, dataset.sources)
    triples = folding.fit(dataset, on=fit).apply(dataset)
    if out is None:
        logger.info("Nothing was written. Add --out DIR to keep the triples.")
    else:
        triples.write(out, overwrite)
        logger.info(f"The triples are in {out}.")
    summary = triples.summary()
    if not json:
        del summary["leakage"]
        summary |= {f"removed by {name}": counts for name, counts in triples.leakage.items()}
    output.print_summary(summary, json)
