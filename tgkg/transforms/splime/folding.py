"""Fitting a method to a data set and applying it, without torch."""

import logging
from dataclasses import dataclass, field
from typing import Literal, Self, get_args

import numpy as np

from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import TRAIN, Facts
from tgkg.data.vocabulary import Vocabulary
from tgkg.errors import InputError, require_choice
from tgkg.transforms.splime.cleaning import Cleaning
from tgkg.transforms.splime.leakage import Filter, leaks, per_split
from tgkg.transforms.splime.methods import Method
from tgkg.transforms.splime.names import predicate_names
from tgkg.transforms.splime.segments import Segments
from tgkg.transforms.splime.triples import Triples

logger = logging.getLogger(__name__)

FitSet = Literal["train", "all"]


def fit_set(data: TemporalDataset, on: str) -> Facts:
    """The facts of ``train`` or of ``all`` splits, with their bounds as read."""
    require_choice("fit set", on, get_args(FitSet))
    return data.timeline if on == "all" else data.timeline[data.split == TRAIN]


@dataclass(eq=False)
class Folding(Method):
    """Turns temporal facts into static triples. :class:`~tgkg.transforms.SpliMe` adds the PyG interface.

    It takes the arguments of :class:`~tgkg.transforms.splime.methods.Method`, and these.

    Args:
        filter: The leakage filter: ``none``, ``intra``, ``inter`` or ``both``.
        preset: The cleaning: ``YAGO11k``, ``Wikidata12k`` or ``default``. A benchmark selects its own.
    """

    filter: str = "inter"
    preset: str | None = None
    _cleaning: Cleaning = field(default=Cleaning(), init=False, repr=False)
    _segments: Segments | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("filter", self.filter, get_args(Filter))

    @property
    def segments(self) -> Segments:
        """The fitted bins and predicates."""
        if self._segments is None:
            raise InputError("The transform is not fitted. Call fit(data) first.")
        return self._segments

    def cuts(self) -> list[np.ndarray]:
        """For each relation, the steps at which its second and later segments start."""
        return self.segments.cuts()

    def fit(self, data: TemporalDataset, on: str = "train") -> Self:
        """Learns bins and segments from ``train``, or as the paper does from ``all`` splits, which leaks."""
        return self._fit(fit_set(data, on), data.num_relations, Cleaning.of(data, self.preset))

    def _fit(self, facts: Facts, num_relations: int, cleaning: Cleaning) -> Self:
        self._segments = self.segments_of(cleaning.apply(facts)[0], num_relations)
        self._cleaning = cleaning
        return self

    def _rows(self, facts: Facts) -> tuple[np.ndarray, np.ndarray, dict[str, int]]:
        """Each row's position in ``facts`` and its predicate, and the facts left out by reason."""
        kept, dropped = self._cleaning.apply(facts, self.segments.bins.span)
        for reason, count in dropped.items():
            logger.warning("Left out %d of %d facts: %s.", count, len(facts), reason)
        source, predicate = self.segments.rows(kept)
        assert kept.row is not None
        return kept.row[source], predicate, dropped

    def apply(self, data: TemporalDataset) -> Triples:
        """The triples of all splits of ``data``, whose relations and calendar are those of the fit."""
        facts = data.timeline
        if data.num_relations != self.segments.num_relations:
            raise InputError(
                f"The data has {data.num_relations} relations, but the transform was fitted for "
                f"{self.segments.num_relations}. Fit it on this data."
            )
        source, predicate, dropped = self._rows(facts)
        assert facts.row is not None
        split = data.split[source]
        timeless = np.zeros_like(source)
        rows = Facts(
            facts.subject[source],
            predicate,
            facts.object[source],
            timeless,
            split=split,
            row=facts.row[source],
        )
        removed = leaks(rows)
        kept = slice(None) if self.filter == "none" else ~removed[self.filter]
        for name, count in per_split(split[kept]).items():
            if not count:
                logger.warning("No %s row is left with the filter %s.", name, self.filter)
        names = predicate_names(self.segments, data.relations.names, data.calendar, self.method == "vanilla")
        leakage = {name: per_split(split[mask]) for name, mask in removed.items()}
        bins = len(self.segments.bins)
        return Triples(
            rows[kept], data.entities, Vocabulary(names), bins, self.filter, leakage, dropped, data.sources
        )
