"""What the known facts say about one entity: priors for Bayes' rule, and which answers are known."""

from functools import lru_cache, partial

import numpy as np

from tgkg.data.history import History

_KEPT_RELATIONS = 1024


class Priors:
    """The entries of a history by subject, on the CPU."""

    def __init__(self, history: History) -> None:
        subject, order = history.subject.sort(stable=True)
        self.first = np.searchsorted(subject.cpu().numpy(), np.arange(history.num_entities + 1))
        columns = (history.relation, history.object, *history.bounds)
        self.relation, self.object, self.start, self.end = (
            column.index_select(0, order).cpu().numpy() for column in columns
        )
        self.num_forward_relations = history.num_forward_relations
        self.forecasts = history.task == "forecast"
        # What all entities share is counted once for a run of questions.
        self._general_relations = lru_cache(1)(partial(self._relation_counts, slice(None)))
        self._general_bounds = lru_cache(_KEPT_RELATIONS)(partial(self._sorted_bounds, slice(None)))

    def _of(self, subject: int) -> slice:
        return slice(self.first[subject], self.first[subject + 1])

    def known(self, subject: int, relation: int, first: int | None, last: int | None) -> set[int]:
        """The objects that are known at a step from ``first`` to ``last``, or ever if those are ``None``."""
        own = self._of(subject)
        found = self.relation[own] == relation
        if first is not None:
            found &= (self.end[own] >= first) & (self.start[own] <= last)
        return set(self.object[own][found].tolist())

    def _relation_counts(self, entries: slice, before: int | None) -> np.ndarray:
        usable = self.relation[entries] < self.num_forward_relations
        if before is not None:
            usable &= self.start[entries] < before
        return np.bincount(self.relation[entries][usable], minlength=self.num_forward_relations)

    def of_relations(self, subject: int, time: int | None) -> np.ndarray:
        """P(relation | subject), without inverses. A forecast counts only facts before ``time``."""
        before = time if self.forecasts else None
        return _smoothed(self._relation_counts(self._of(subject), before), self._general_relations(before))

    def _sorted_bounds(self, entries: slice, relation: int | None) -> tuple[np.ndarray, np.ndarray]:
        chosen = slice(None) if relation is None else self.relation[entries] == relation
        return np.sort(self.start[entries][chosen]), np.sort(self.end[entries][chosen])

    def of_steps(self, subject: int, relation: int | None, steps: np.ndarray) -> np.ndarray:
        """P(step | subject, relation) over ``steps``, from the facts that hold at each."""
        own, general = (
            starts.searchsorted(steps, "right") - ends.searchsorted(steps)
            for starts, ends in (
                self._sorted_bounds(self._of(subject), relation),
                self._general_bounds(relation),
            )
        )
        return _smoothed(own, general, strength=len(steps) ** 0.5)


def _smoothed(own: np.ndarray, general: np.ndarray, strength: float = 1.0) -> np.ndarray:
    """The shares of ``own`` after adding ``strength`` facts, spread in proportion to ``general + 1``."""
    counts = own + strength * (general + 1) / (general + 1).sum()
    return counts / counts.sum()
