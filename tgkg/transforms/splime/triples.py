"""The static triples that SpliMe makes, and their ways out: tensors, files and a data set."""

import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS, Facts
from tgkg.data.vocabulary import Vocabulary
from tgkg.errors import InputError, require_choice
from tgkg.io.sources import require_unread
from tgkg.transforms.splime.leakage import per_split

if TYPE_CHECKING:
    from torch import Tensor

_NEEDS_QUOTES = re.compile(r'^"|[\t\r\n]')


def output_files(folder: str | os.PathLike[str], overwrite: bool, sources: Iterable[Path]) -> list[Path]:
    """The three files in ``folder``. None may be a source, or without ``overwrite`` even exist."""
    files = [Path(folder) / f"{name}.txt" for name in SPLITS]
    require_unread([Path(folder), *files], sources)
    for file in files:
        if os.path.lexists(file) and not overwrite:
            raise InputError(f"{file} exists. Choose another --out, or pass --overwrite.")
    return files


def _fields(names: Vocabulary, end: str) -> np.ndarray:
    """Each name as a field of a tab-separated line, quoted only if a CSV reader would misread it."""
    quoted = (
        '"' + name.replace('"', '""') + '"' if _NEEDS_QUOTES.search(name) else name for name in names.names
    )
    return np.array([field + end for field in quoted], dtype=object)


@dataclass(frozen=True, eq=False, repr=False)
class Triples:
    """The rows of all splits, after the leakage filter.

    Args:
        rows: ``subject``, ``relation`` (a predicate), ``object``, ``split``, and as ``row`` the position
            of the source fact in the data set's ``facts``.
        entities: The names of subjects and objects.
        predicates: The names of predicates.
        bins: The number of time bins.
        filter: The leakage filter that was applied.
        leakage: For each filter, applied or not, the rows of each split that it removes.
        dropped: The facts that gave no row, by reason.
        sources: The files that the facts came from, which :meth:`write` never replaces.
    """

    rows: Facts
    entities: Vocabulary
    predicates: Vocabulary
    bins: int
    filter: str
    leakage: dict[str, dict[str, int]]
    dropped: dict[str, int]
    sources: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return (
            f"Triples(rows={len(self.rows)}, entities={self.num_entities}, predicates={self.num_predicates})"
        )

    @property
    def num_entities(self) -> int:
        """The ``num_nodes`` of a model from :mod:`torch_geometric.nn.kge`."""
        return len(self.entities)

    @property
    def num_predicates(self) -> int:
        """The ``num_relations`` of a model from :mod:`torch_geometric.nn.kge`."""
        return len(self.predicates)

    def part(self, split: str) -> Facts:
        """The rows of ``train``, ``valid`` or ``test``."""
        require_choice("split", split, SPLITS)
        return self.rows[np.flatnonzero(self.rows.split == SPLITS.index(split))]

    def tensors(self, split: str) -> tuple["Tensor", ...]:
        """A split as ``head_index``, ``rel_type`` and ``tail_index``."""
        import torch

        return tuple(map(torch.from_numpy, self.part(split).triple))

    def summary(self) -> dict[str, Any]:
        """The counts, as ``tgkg splime --json`` prints them."""
        assert self.rows.split is not None
        return {
            "bins": self.bins,
            "predicates": self.num_predicates,
            "rows": per_split(self.rows.split),
            "filter": self.filter,
            "leakage": self.leakage,
            "dropped": self.dropped,
        }

    def write(self, folder: str | os.PathLike[str], overwrite: bool = False) -> list[Path]:
        """Writes ``train.txt``, ``valid.txt`` and ``test.txt``: names between tabs, in UTF-8."""
        files = output_files(folder, overwrite, self.sources)
        tables = _fields(self.entities, "\t"), _fields(self.predicates, "\t"), _fields(self.entities, "\n")
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder, prefix=".") as staging:
                for name, file in zip(SPLITS, files, strict=True):
                    columns = (table[ids] for table, ids in zip(tables, self.part(name).triple, strict=True))
                    with (Path(staging) / file.name).open("w", encoding="utf-8", newline="") as stream:
                        stream.writelines(map("".join, zip(*columns, strict=True)))
                for file in files:
                    (Path(staging) / file.name).replace(file)
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None
        return files

    def to_dataset(self) -> TemporalDataset:
        """The rows as timeless facts, for the paper's ranking of rows. Train ``splime`` on it as ``vanilla``.

        As in the paper, only the entities and predicates of train are kept. Each method has its own test
        rows, so such figures compare neither across methods nor with temporal models.
        """
        rows = self.rows
        train = self.part("train")
        entities = np.union1d(train.subject, train.object)
        predicates = np.unique(train.relation)
        kept = entities, predicates, entities
        seen = np.all([np.isin(ids, known) for ids, known in zip(rows.triple, kept, strict=True)], axis=0)
        rows = rows[seen]
        head, predicate, tail = (
            known.searchsorted(ids) for ids, known in zip(rows.triple, kept, strict=True)
        )
        return TemporalDataset(
            Facts(head, predicate, tail, np.zeros_like(head), split=rows.split),
            Vocabulary([self.entities[entity] for entity in entities]),
            Vocabulary([self.predicates[number] for number in predicates]),
            task="complete",
            dropped={"entity or predicate not in train": int((~seen).sum())},
        )
