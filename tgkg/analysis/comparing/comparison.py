"""Models side by side, over seeds."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from tgkg.analysis.comparing import entries, tables
from tgkg.analysis.comparing.entries import Entry, Source
from tgkg.analysis.comparing.significance import Difference, Sums, difference
from tgkg.data.vocabulary import Vocabulary
from tgkg.errors import InputError, counted, listed, require_choice
from tgkg.evaluation.ranking import METRICS, periods_of

if TYPE_CHECKING:
    import pandas as pd

_LUCKY_COLUMNS = ("relation", "subject", "object")
_FEWEST_UNITS = 4
_UNTESTED = Difference(math.nan, math.nan, math.nan, math.nan)


@dataclass(frozen=True, repr=False)
class Comparison:
    """What :func:`tgkg.compare` returns.

    Args:
        rows: For each model: its ``seeds``; the ``mean`` over them, and their standard deviation ``spread``;
            and the ``difference`` from the reference, with its 95% ``interval`` and ``p``. NaN is unknown.
        against: The reference's name.
        metric: What was measured.
        caption: The protocol and the test, in words, with whatever limits them.
    """

    rows: dict[str, dict[str, Any]]
    against: str
    metric: str
    caption: str

    def __repr__(self) -> str:
        return self.to_markdown()

    @property
    def table(self) -> "pd.DataFrame":
        """The rows, indexed by model."""
        import pandas as pd

        return pd.DataFrame(list(self.rows.values()), index=pd.Index(list(self.rows), name="model"))

    @property
    def header(self) -> list[str]:
        """The names of the printed columns."""
        return ["Model", "Seeds", _shown(self.metric), "Difference", "95% interval", "p"]

    def to_markdown(self) -> str:
        """The table and its caption."""
        return tables.markdown(self.header, self.rows, self.caption)

    def to_latex(self) -> str:
        """The same for LaTeX, with the package booktabs."""
        return tables.latex(self.header, self.rows, self.caption)


def _shown(metric: str) -> str:
    return metric.upper() if metric == "mrr" else metric.title()


def _units(entry: Entry, column: str) -> np.ndarray:
    """The unit of each query: its period, or its place among the distinct values of another column."""
    values = getattr(entry.ranking.queries, column)
    return periods_of(values)[1] if column == "time" else np.unique(values, return_inverse=True)[1]


def _is_lone(group: list[Entry]) -> bool:
    """Whether another seed could change its figures, and nothing tells by how much."""
    return len(group) == 1 and bool(group[0].record["log"])


def _sums(group: list[Entry], metric: str, column: str) -> Sums:
    """Each ranking has the same queries, so the same units, though perhaps in another order."""
    table = [np.bincount(_units(entry, column), METRICS[metric](entry.ranking.rank)) for entry in group]
    return Sums(np.stack(table), varies=len(group) > 1 or _is_lone(group))


def _tested(group: list[Entry], reference: list[Entry], metric: str) -> Difference:
    """The test over periods. With no seeds to go by, the most cautious of that and three others.

    A seed's luck then shows in how the two differ from one relation, subject or answer to the next.
    """

    def over(column: str) -> Difference:
        counts = np.bincount(_units(group[0], column))
        return difference(_sums(group, metric, column), _sums(reference, metric, column), counts)

    columns = ["time"]
    if len(group) == len(reference) == 1 and (_is_lone(group) or _is_lone(reference)):
        columns += [name for name in _LUCKY_COLUMNS if _units(group[0], name).max() + 1 >= _FEWEST_UNITS]
    return max(map(over, columns), key=lambda one: one.high - one.low)


def _limits(groups: Mapping[str, list[Entry]], against: str, periods: int) -> list[str]:
    """The sentences on what the table cannot show."""
    sentences = []
    lone = [name for name, group in groups.items() if _is_lone(group)]
    if len(groups) > 1 and periods < 2:
        sentences.append("All queries share one time, so no difference can be tested.")
    elif len(groups) > 1 and lone:
        sentences.append(
            f"With one seed of {listed(lone)}, a difference may be that seed's luck; train with --seeds 3."
        )
    if len(groups) > 2:
        sentences.append(f"Each p is for one comparison with {against}, and is not corrected for the others.")
    for name, group in groups.items():
        caveats = [caveat for entry in group for caveat in entry.record.get("caveats", ())]
        caveats += ["diverged" for entry in group if "diverged_in" in entry.record]
        caveats += ["measured before the refit" for entry in group if entry.record["refit"]]
        if caveats:
            sentences.append(f"{name}: {'; '.join(dict.fromkeys(caveats))}.")
    return sentences


def compare(
    runs: Mapping[str, Source | Iterable[Source]] | Iterable[Source] | Source,
    against: str | None = None,
    *,
    split: str = "test",
    metric: str = "mrr",
    models: Iterable[Any] = (),
    device: str | torch.device | None = None,
    **options: Any,
) -> Comparison:
    """The mean and spread of each model over its seeds, and a paired test of its difference from one.

    Args:
        runs: The runs of each model by name; or just runs, which are grouped by model and settings. A run is
            a :class:`~tgkg.Run`, its folder, or a folder of such. All must have the same data and splits.
        against: The reference. By default the first model.
        split: ``"test"``, or ``"valid"`` while you are still choosing.
        metric: ``"mrr"``, ``"hits@1"``, ``"hits@3"`` or ``"hits@10"``.
        models: Your own classes or their places. Only folders that are ranked anew need them.
        device: Where to rank those.
        options: Those of :meth:`tgkg.Run.evaluate`, to rank all runs anew. By default their stored ranks are
            used.
    """
    require_choice("metric", metric, METRICS)
    named = isinstance(runs, Mapping)
    sources = {
        str(name): entries.runs_in(own)
        for name, own in (runs.items() if isinstance(runs, Mapping) else [("", runs)])
    }
    if "sample" not in options:
        options |= entries.common_sample([source for own in sources.values() for source in own])
    read = entries.Reader(split, options, models, device)
    groups = {name: list(map(read, own)) for name, own in sources.items()}
    groups = groups if named else entries.grouped(groups[""])
    if not groups:
        raise InputError("A comparison needs at least one run.")
    every = [entry for group in groups.values() for entry in group]
    for name, group in groups.items():
        if group:
            entries.require_comparable([every[0], *group])
        entries.require_seeds(name, group)
    names = Vocabulary(list(groups))
    reference = names[0 if against is None else names.find(against, "model to compare against")]
    counts = np.bincount(_units(every[0], "time"))
    rows = {}
    for name, group in groups.items():
        means = np.array([entry.ranking.metrics()[metric] for entry in group])
        size, low, high, p = _UNTESTED if name == reference else _tested(group, groups[reference], metric)
        rows[name] = {
            "seeds": len(means),
            "mean": float(means.mean()),
            "spread": float(means.std(ddof=1)) if len(means) > 1 else math.nan,
            "difference": size,
            "interval": (low, high),
            "p": p,
        }
    data = every[0].ranking.data
    sentences = [
        f"{split.title()} {_shown(metric)}{f' on {data.name}' * bool(data.name)}: the mean and "
        f"standard deviation over seeds, for {counts.sum():,} queries ({every[0].protocol})."
    ]
    if len(groups) > 1:
        sentences.append(
            f"Differences are from {reference}, tested over seeds and "
            f"{counted(len(counts), 'period')} of whole times."
        )
    return Comparison(rows, reference, metric, " ".join(sentences + _limits(groups, reference, len(counts))))
