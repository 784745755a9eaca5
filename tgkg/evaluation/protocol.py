"""The rules of an evaluation."""

from dataclasses import dataclass

from tgkg.data.dataset import TemporalDataset
from tgkg.errors import InputError, require_choice

FILTERS = {"time": "time-aware filter", "raw": "no filter", "static": "time-blind filter (optimistic)"}
INTERVALS = {
    "mean": "each fact ranked by the mean of its endpoints' scores",
    "endpoints": "each endpoint a query",
    "distinct-endpoints": "each endpoint a query, equal ones once",
    "known-endpoints": "each known endpoint a query",
    "distinct-known-endpoints": "each known endpoint a query, equal ones once",
    "sampled": "one seeded random step a query",
}


@dataclass(frozen=True)
class Protocol:
    """How to rank. The defaults are the strict ones.

    Args:
        filter: Which other true answers are removed: those at the same ``time``, none (``raw``), or those
            at any time (``static``).
        multi_step: Whether a forecast's history stops where the ranked split begins.
        intervals: How completion ranks a fact with a start and an end: a key of ``INTERVALS``.
        filter_test: Whether test facts count as true answers for the filter.
    """

    filter: str = "time"
    multi_step: bool = False
    intervals: str = "mean"
    filter_test: bool = True

    def __post_init__(self) -> None:
        require_choice("filter", self.filter, FILTERS)
        require_choice("interval protocol", self.intervals, INTERVALS)

    def check(self, data: TemporalDataset) -> None:
        """Refuses a rule that does not apply to ``data``."""
        if self.multi_step and data.task != "forecast":
            raise InputError("--multi-step applies to forecasting, and this run completes facts.")
        if self.intervals != "mean" and data.timeline.end is None:
            raise InputError("--intervals applies only to completing facts that have a start and an end.")

    def name(self, data: TemporalDataset) -> str:
        """The protocol in words."""
        steps = "multi-step" if self.multi_step else "single-step"
        parts = [f"{steps} forecasting" if data.task == "forecast" else "completion", FILTERS[self.filter]]
        if not self.filter_test:
            parts.append("filtered by train and valid only")
        if data.timeline.end is not None:
            parts.append(INTERVALS[self.intervals])
        return ", ".join([*parts, "both directions", "all entities", "mean rank for ties"])
