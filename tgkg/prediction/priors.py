"""What the known facts say about one entity: priors for Bayes' rule, and which answers are known."""

import numpy as np

from tgkg.data.history import History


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

    def _of(self, subject: int) -> slice:
        return slice(self.first[subject], self.first[subject + 1])

    def known(self, subject: int, relation: int, first: int | None, last: int | None) -> set[int]:
        """The objects that are known at a step from ``first`` to ``last``, or ever if those are ``None``."""
        own = self._of(subject)
        found = self.relation[own] == relation
        if first is not None:
            found &= (self.end[own] >= first) & (self.start[own] <= last)
        return set(self.object[own][found].tolist())

    def of_relations(self, subject: int, time: int | None) -> np.ndarray:
        """P(relation | subject), without inverses. A forecast counts only facts before ``time``."""
        usable = self.relation < self.num_forward_relations  # [entries]
        if self.forecasts:
            usable &= self.start < time

        def counts(entries: slice) -> np.ndarray:
            return np.bincount(self.relation[entries][usable[entries]], minlength=self.num_forward_relations)

        return _smoothed(counts(self._of(subject)), counts(slice(None)))

    def of_steps(self, subject: int, relation: int | None, steps: np.ndarray) -> np.ndarray:
        """P(step | subject, relation) over ``steps``, from the facts that hold at each."""
        chosen = np.ones(len(self.relation), dtype=bool) if relation is None else self.relation == relation

        def holding(entries: slice) -> np.ndarray:
            started = np.searchsorted(np.sort(self.start[entries][chosen[entries]]), steps, "right")
            ended = np.searchsorted(np.sort(self.end[entries][chosen[entries]]), steps)
            return started - ended

        return _smoothed(holding(self._of(subject)), holding(slice(None)), strength=len(steps) ** 0.5)


def _smoothed(own: np.ndarray, general: np.ndarray, strength: float = 1.0) -> np.ndarray:
    """The shares of ``own`` after adding ``strength`` facts, spread in proportion to ``general + 1``."""
    counts = own + strength * (general + 1) / (general + 1).sum()
    return counts / counts.sum()
