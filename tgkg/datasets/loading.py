"""Finds out what kind of source a user named, and loads it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tgkg.data.calendar import UNKNOWN, Calendar
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS, Facts
from tgkg.data.vocabulary import Vocabulary
from tgkg.datasets.benchmarks import find_benchmark


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", header=None, dtype=str, quoting=3, keep_default_na=False)


def _years(cells: pd.Series) -> np.ndarray:
    years = cells.str.extract(r"^(-?[\d#]+)")[0]
    return np.where(years == "####", UNKNOWN, years.str.replace("#", "0").astype(np.int64))


def load_dataset(*sources: Any, task: str | None = None, **reader_options: Any) -> TemporalDataset:
    """Loads a benchmark or the bundled sample."""
    benchmark, split = find_benchmark(str(sources[0]), task), None
    if benchmark is None:
        table = pd.read_csv(Path(__file__).parent / "baseball/baseball.csv.gz", dtype=str)
        table.columns = range(4)
    else:
        folder, task = benchmark.fetch(), benchmark.task
        parts = [_read(folder / f"{name}.txt") for name in SPLITS]
        table, split = pd.concat(parts), np.repeat(np.arange(3, dtype=np.int8), [len(p) for p in parts])
    if benchmark and "entity2id.txt" in benchmark.files:
        ids = [_read(folder / f"{kind}2id.txt").astype({1: int}) for kind in ("entity", "relation")]
        entities, relations = (part.sort_values(1)[0] for part in ids)
        s, r, o = (table[column].str.strip().astype(np.int64).to_numpy().copy() for column in range(3))
    else:
        codes, entities = pd.factorize(pd.concat([table[0], table[2]]), sort=True)
        (s, o), (r, relations) = np.split(codes, 2), pd.factorize(table[1], sort=True)
    calendar = Calendar()
    if "#" in "".join(table[3].iloc[:50]):
        period = pd.factorize(table[3] + "/" + table[4], sort=True)[0]
        partial = (table[3].str.match(r"-?\d+#") | table[4].str.match(r"-?\d+#")).to_numpy().copy()
        facts = Facts(s, r, o, _years(table[3]), _years(table[4]), split, period, partial)
    elif "-" in table[3].iloc[0]:
        facts = Facts(s, r, o, table[3].to_numpy().astype("M8[s]").astype(np.int64), split=split)
        calendar = Calendar.fit(facts.time, True)
    else:
        facts = Facts(s, r, o, table[3].str.strip().astype(np.int64).to_numpy().copy(), split=split)
    data = TemporalDataset(facts, Vocabulary(entities), Vocabulary(relations), calendar, task or "forecast")
    return replace(data, name=benchmark.name if benchmark else "baseball")
