"""The rules of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

from tgkg.data.dataset import TemporalDataset
from tgkg.errors import InputError, counted, require_choice, some_of

FILTERS = {"time": "time-aware filter", "raw": "no filter", "static": "time-blind filter (optimistic)"}
INTERVALS = {
    "mean": "each fact ranked by the mean of its endpoints' scores",
    "endpoints": "each endpoint a query",
    "distinct-endpoints": "each endpoint a query, equal ones once",
    "known-endpoints": "each known endpoint a query",
    "distinct-known-endpoints": "each known endpoint a query, equal ones once",
    "sampled": "one seeded random step a query",
}


TARGETS = ("entity", "relation", "time")


@dataclass(frozen=True)
class Protocol:
    """How to rank. The defaults are the strict ones.

    Args:
        filter: Which other true answers are removed: those at the same ``time``, none (``raw``), or those
            at any time (``static``).
        multi_step: Whether a forecast's history stops where the ranked split begins.
        intervals: How completion ranks a fact with a start and an end: a key of ``INTERVALS``.
        filter_test: Whether test facts count as true answers for the filter.
        target: What is ranked: each ``entity`` of a fact, its ``relation`` or its ``time``.
        candidates: The names of the entities to rank among. A query with another answer is not asked.
        relations: The names of the relations whose facts are asked.
        sample: The most queries to ask in a split, evenly spread. With 0, all are asked.
    """

    filter: str = "time"
    multi_step: bool = False
    intervals: str = "mean"
    filter_test: bool = True
    target: str = "entity"
    candidates: Sequence[str] | None = None
    relations: Sequence[str] | None = None
    sample: int = 0

    def __post_init__(self) -> None:
        if self.sample < 0:
            raise InputError(f"--sample takes a number of queries, or 0 for all; not {self.sample}.")
        require_choice("filter", self.filter, FILTERS)
        require_choice("interval protocol", self.intervals, INTERVALS)
        require_choice("target", self.target, TARGETS)
        if self.candidates is not None and self.target != "entity":
            raise InputError(f"--candidates names entities, so it does not go with --target {self.target}.")
        for option in ("candidates", "relations"):
            if (names := getattr(self, option)) is not None:
                distinct = dict.fromkeys([names] if isinstance(names, str) else map(str, names))
                object.__setattr__(self, option, tuple(distinct))

    def reads_own_split(self, data: TemporalDataset) -> bool:
        """Whether a history holds the ranked split. To ask for a forecast's time, that would give it away."""
        return data.task == "forecast" and not self.multi_step and self.target != "time"

    def check(self, data: TemporalDataset) -> None:
        """Refuses a rule that does not apply to ``data``."""
        if self.multi_step and data.task != "forecast":
            raise InputError("--multi-step applies to forecasting, and this run completes facts.")
        if self.intervals != "mean" and self.target == "time":
            raise InputError("--target time ranks the start of an interval, so it takes no --intervals.")
        if self.intervals != "mean" and data.timeline.end is None:
            raise InputError("--intervals applies only to completing facts that have a start and an end.")

    def name(self, data: TemporalDataset) -> str:
        """The protocol in words."""
        steps = "single-step" if self.reads_own_split(data) else "multi-step"
        parts = [f"{steps} forecasting" if data.task == "forecast" else "completion", FILTERS[self.filter]]
        if not self.filter_test:
            parts.append("filtered by train and valid only")
        if data.timeline.end is not None:
            parts.append("each known start" if self.target == "time" else INTERVALS[self.intervals])
        if self.relations is not None:
            parts.append(f"only facts of {some_of([repr(name) for name in self.relations])}")
        if self.sample:
            parts.append(f"an even sample of at most {self.sample:,} queries a split")
        changed = [] if data.name == data.preset_name else [f"on a changed copy of {data.preset_name}"]
        return ", ".join([*parts, *self._asked(data), "mean rank for ties", *changed])

    def _asked(self, data: TemporalDataset) -> list[str]:
        if self.target == "relation":
            return ["ranking the relation among all relations"]
        if self.target == "time":
            return [
                "ranking the time among " + ("its split's steps" if data.task == "forecast" else "all steps")
            ]
        if self.candidates is not None:
            return [f"only answers among {counted(len(self.candidates), 'given candidate')}"]
        return ["both directions", "all entities"]
