"""A model that leans on the baseline where validation says that it would do worse alone."""

from collections.abc import Callable, Sequence

from torch import Tensor

from tgkg.data.history import History
from tgkg.evaluation.chunking import of_many_times
from tgkg.models.base import Model
from tgkg.models.recurrence import Recurrence

WEIGHTS = (0.25, 0.5, 0.75, 1.0)  # to try, in this order


class Leaning(Model):
    """Mixes the baseline's logits into its own. Its constructor takes a ``leaning`` for :meth:`lean`."""

    @property
    def leaning(self) -> Sequence[float]:
        """The baseline's weight, and its scale."""
        return self.sizes.get("leaning", (0.0, 1.0))

    def lean(self, leaning: Sequence[float]) -> None:
        """Sets :attr:`leaning`, which a run stores."""
        self.sizes["leaning"] = list(leaning)

    @property
    def baseline(self) -> Recurrence:
        """What it leans on."""
        return Recurrence.with_scale(self.leaning[1], self.num_entities, self.num_relations)

    def own_score(
        self, subject: Tensor, relation: Tensor, time: Tensor, history: History, hidden: Tensor | None = None
    ) -> Tensor:
        """As :meth:`score`, without the baseline."""
        raise NotImplementedError

    @of_many_times
    def score(
        self, subject: Tensor, relation: Tensor, time: Tensor, history: History, hidden: Tensor | None = None
    ) -> Tensor:
        """As :meth:`Model.score`. ``hidden`` names, for each query, an entry of the history to leave out."""
        return self.leaned(self.own_score)(subject, relation, time, history, hidden)

    def leaned(self, own_score: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """A function that gives its own scores, mixed with the baseline's."""
        if not (weight := self.leaning[0]):
            return own_score
        return of_many_times(lambda *asked: own_score(*asked).lerp(self.baseline.score(*asked), weight))
