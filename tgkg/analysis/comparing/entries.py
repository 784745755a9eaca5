"""The runs to compare, each with its ranks. A run that has stored them needs no model."""

import os
from collections.abc import Iterable, Mapping
from glob import glob
from pathlib import Path
from typing import Any, NamedTuple

from tgkg.errors import InputError, require_choice
from tgkg.evaluation.protocol import Protocol
from tgkg.evaluation.ranking import Ranking
from tgkg.run.loading import load_among
from tgkg.run.run import Run
from tgkg.store.folder import FINISHED, RunFolder
from tgkg.store.knowledge import RANKS
from tgkg.store.parts import unpack_data
from tgkg.store.ranks import unpack_ranks

Source = Run | str | os.PathLike[str]


class Entry(NamedTuple):
    """One run: what to call it, its record, and its ranking under a protocol."""

    label: str
    record: Mapping[str, Any]
    ranking: Ranking
    protocol: str

    @property
    def name(self) -> str:
        """The model's name."""
        return self.record["job"]["model"]

    @property
    def recipe(self) -> dict[str, Any]:
        """All that was chosen for its training, but the seed."""
        job = self.record["job"]
        members = [
            member["name"] for member in self.record.get("model", {}).get("sizes", {}).get("members", ())
        ]
        extra = {
            "init": "warm_start" in job,
            "minutes": self.record.get("minutes"),
            "features": "features" in job,
            "entities": "entities" in job,
            "members": "+".join(members),
        }
        return {
            name: str(list(value) if isinstance(value, tuple) else value)
            for name, value in (job["settings"] | extra).items()
        }


def _holds_runs(folder: Path) -> bool:
    return bool(RunFolder(folder).own_names()) or any(folder.glob(f"*/{FINISHED}"))


def runs_in(sources: Source | Iterable[Source]) -> list[Source]:
    """The runs, with each folder of runs and each pattern such as ``runs/*`` opened up."""
    runs: list[Source] = []
    for source in [sources] if isinstance(sources, Run | str | os.PathLike) else sources:
        if isinstance(source, Run) or RunFolder(source).has(FINISHED):
            runs.append(source)
            continue
        inner = Path(source).iterdir() if Path(source).is_dir() else map(Path, glob(os.fspath(source)))  # noqa: PTH207
        runs += runs_in(sorted(filter(_holds_runs, inner))) or [source]
    return runs


def common_sample(sources: Iterable[Source]) -> dict[str, int]:
    """The option that asks all runs the same queries, if ``--minutes`` left them different samples."""
    records = (source.record if isinstance(source, Run) else RunFolder(source).record() for source in sources)
    samples = {record.get("sample", 0) for record in records}
    return {"sample": min(samples - {0})} if len(samples) > 1 else {}


class Reader:
    """Ranks one split of each run.

    Args:
        split: ``"valid"`` or ``"test"``.
        options: Those of :meth:`tgkg.Run.evaluate`. With none, stored ranks are used.
        classes: Users' own classes, for folders that must be loaded.
        device: Where to load them.
    """

    def __init__(self, split: str, options: Mapping[str, Any], classes: Iterable[Any], device: Any) -> None:
        require_choice("split", split, ("valid", "test"))
        self.split = split
        self.options = options
        self.classes = list(classes)
        self.device = device

    def _stored(self, label: str, record: Mapping[str, Any], ranks: bytes, data: Any) -> Entry:
        protocol = Protocol(sample=record.get("sample", 0))
        return Entry(
            label, record, unpack_ranks(ranks, data, self.split, protocol), record["metrics"]["protocol"]
        )

    def __call__(self, source: Source) -> Entry:
        if not isinstance(source, Run):
            record, parts = RunFolder(source).read(skipping="weights.safetensors")
            if RANKS in parts and not self.options:
                return self._stored(os.fspath(source), record, parts[RANKS], unpack_data(parts, "data"))
            source = load_among(source, self.classes, self.device)
        label = str(source.path or source)
        source.keep_figures_true()
        if RANKS in source.extras and not self.options:
            return self._stored(label, source.record, source.extras[RANKS], source.data)
        evaluation = source.evaluation(**self.options)
        return Entry(label, source.record, evaluation.ranking(self.split), evaluation.label)


def require_comparable(entries: list[Entry]) -> None:
    """Refuses runs that were not asked the same questions."""
    first = entries[0]
    for entry in entries[1:]:
        if entry.ranking.data.fingerprint != first.ranking.data.fingerprint:
            raise InputError(
                f"{entry.label} has other data, splits or another task than {first.label}, so their figures "
                "cannot be compared. Train them alike."
            )
        if entry.protocol != first.protocol:
            raise InputError(
                f"{entry.label} has the protocol {entry.protocol!r}, and {first.label} {first.protocol!r}."
            )


def grouped(entries: list[Entry]) -> dict[str, list[Entry]]:
    """The runs that differ only by seed, under the model's name and the settings that set them apart."""
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        rivals = [other.recipe for other in entries if other.name == entry.name]
        own = [
            f"{name}={value}"
            for name, value in entry.recipe.items()
            if any(rival.get(name, value) != value for rival in rivals)
        ]
        groups.setdefault(" ".join([entry.name, *own]), []).append(entry)
    return groups


def require_seeds(name: str, entries: list[Entry]) -> None:
    """Refuses a group that is not one recipe with different seeds, as its spread would mean nothing."""
    if not entries:
        raise InputError(f"{name} has no runs.")
    if len(grouped(entries)) > 1:
        raise InputError(f"The runs of {name} differ in more than their seed: {', '.join(grouped(entries))}.")
    seen: dict[Any, Entry] = {}
    for entry in entries:
        seed = entry.record["job"].get("seed", entry.ranking.rank.tobytes())  # an average has none
        if (twin := seen.setdefault(seed, entry)) is not entry:
            raise InputError(
                f"{twin.label} and {entry.label} have the same seed and settings. Give one of them: a "
                "refit changes no figure."
            )
