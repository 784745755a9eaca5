"""What the embedding models share: their time steps, scorer, loss and penalties."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.data.history import Batch, History
from tgkg.models.base import Model
from tgkg.models.sampling import announce_sampling, draws_for
from tgkg.models.settings import Count, Settings, Size, Weight
from tgkg.nn.all_entity import Gate, all_entity_loss, all_entity_scores, sample_candidates
from tgkg.nn.shares import with_other_shares

TINY = 1e-12  # under a root, it keeps the gradient at 0 finite


@dataclass
class EmbeddingSettings(Settings):
    """Settings of all embedding models.

    Args:
        n3: The weight of the cubed sizes of a batch's factors.
        smoothness: The weight of the cubed differences between neighbouring time vectors.
        intervals: Train on a fact's two ``endpoints``, or on one random step of it an epoch (``sampling``).
        steps_from: Which facts' steps get a time vector. ``all`` includes held-out ones, as some papers do.
        negatives: Entities drawn for a sampled softmax. With 0, all are used, up to 100,000.
    """

    dim: Size = 256
    epochs: Count = 30
    optimizer: Literal["adam", "adamw", "adagrad"] = "adagrad"
    lr: Weight = 0.1
    validate_every: Size = 5
    patience: Count = 3
    n3: Weight = 0.01
    smoothness: Weight = 0.01
    intervals: Literal["endpoints", "sampling"] = "endpoints"
    steps_from: Literal["train", "all"] = "train"
    negatives: Count = 0


class Query(NamedTuple):
    """A batch's query vectors, and what its loss needs besides.

    Args:
        vector: ``[queries, width]``.
        penalty: Returns the sum of the penalties on the queries' own factors.
        gate: Scales the score of each (query, candidate).
    """

    vector: Tensor
    penalty: Callable[[], Tensor]
    gate: Gate | None = None


def cubed(*parts: Tensor) -> Tensor:
    """For each row, the sum of its entries' cubed sizes. Several ``parts`` are an entry's coordinates."""
    if len(parts) == 1:
        return (parts[0].square() * parts[0].abs()).sum(1)
    squares = sum((part.square() for part in parts[1:]), parts[0].square() + TINY)
    return (squares * squares.sqrt()).sum(1)


def of_rows(function: Callable[[Tensor], Tensor], table: Tensor, index: Tensor) -> Tensor:
    """A row-wise ``function`` of ``table[index]``, computed on the table if that has fewer rows."""
    if len(table) <= len(index):
        return function(table).index_select(0, index)
    return function(table.index_select(0, index))


def normal_table(rows: int, width: int, deviation: float = 0.01) -> torch.nn.Parameter:
    """Weights drawn from a normal distribution."""
    return torch.nn.Parameter(torch.empty(rows, width).normal_(std=deviation))


class EmbeddingModel(Model):
    """Scores a fact as a query vector times the object's row of :attr:`candidates`.

    A subclass supplies the table ``entities`` and :meth:`query`; and if it needs them, :attr:`candidates`,
    :meth:`entity_penalty` and :meth:`time_vectors`.
    """

    settings_class = EmbeddingSettings
    tasks = ("complete",)
    fixed_shapes = True
    search_space: ClassVar[dict[str, Any]] = {"lr": (0.01, 0.5), "n3": (1e-4, 0.2), "smoothness": (1e-3, 1.0)}
    steps: Tensor
    entities: Tensor
    _sparse = False

    def __init__(
        self, settings: EmbeddingSettings, num_entities: int, num_relations: int, num_steps: int
    ) -> None:
        super().__init__(settings, num_entities, num_relations, num_steps=num_steps)
        self.register_buffer("steps", torch.arange(num_steps))
        self._objective: Callable[..., Tensor] = type(self).objective

    @classmethod
    def build(cls, settings: EmbeddingSettings, history: History) -> Self:
        steps = history.steps
        if settings.steps_from == "all" and history.all_steps is not None:
            steps = torch.from_numpy(history.all_steps)
        announce_sampling(settings.negatives, history.num_entities)
        model = cls(settings, history.num_entities, history.num_relations, len(steps))
        model.steps.copy_(steps)
        return model

    def query(self, subject: Tensor, relation: Tensor, step: Tensor) -> Query:
        """The queries' vectors. ``step`` indexes the time tables."""
        raise NotImplementedError

    @property
    def candidates(self) -> Tensor:
        """The table that queries are multiplied by."""
        return self.entities

    def entity_rows(self, table: Tensor, entity: Tensor) -> Tensor:
        """``table[entity]``, whose gradient is sparse if training samples the entities."""
        if self._sparse and table.is_leaf:
            return F.embedding(entity, table, sparse=True)
        return table.index_select(0, entity)

    def of_entities(self, function: Callable[[Tensor], Tensor], table: Tensor, entity: Tensor) -> Tensor:
        """A row-wise ``function`` of :meth:`entity_rows`."""
        return function(self.entity_rows(table, entity)) if self._sparse else of_rows(function, table, entity)

    def use_sparse_gradients(self) -> bool:
        self._sparse = draws_for(self.settings.negatives, self.num_entities) > 0
        return self._sparse

    def entity_penalty(self, subject: Tensor, answer: Tensor) -> Tensor:
        """The sum of the cubed sizes of a batch's entity vectors."""
        return self.of_entities(cubed, self.entities, torch.cat([subject, answer])).sum()

    def time_vectors(self) -> Sequence[Tensor]:
        """The time tables, as the coordinates of the entries that should change smoothly."""
        return ()

    def step_of(self, time: Tensor) -> Tensor:
        """The row of the latest known step at or before each time, or else the first."""
        return (torch.searchsorted(self.steps, time.contiguous(), right=True) - 1).clamp_(min=0)

    def score(self, subject: Tensor, relation: Tensor, time: Tensor, history: History) -> Tensor:
        query = self.query(subject, relation, self.step_of(time))
        return all_entity_scores(query.vector, self.candidates, query.gate)

    def batches(self, history: History) -> Sequence[Batch]:
        """Batches of one size: the last is filled up from the first."""
        points = history.points
        if self.settings.intervals == "sampling":
            first, last = (self.step_of(bound) for bound in history.bounds)
            drawn = first + (torch.rand(len(history)).to(history.device) * (last - first)).round().long()
            points = points.take(slice(len(history)))._replace(time=self.steps[drawn])
        order = torch.randperm(len(points.time)).to(history.device)
        size = min(self.settings.batch_size, len(order))
        return points.take(torch.cat([order, order[: -len(order) % size]])).split(size)

    def objective(self, subject: Tensor, relation: Tensor, answer: Tensor, step: Tensor) -> Tensor:
        """Cross-entropy over the entities, and the penalties."""
        settings = self.settings
        query = self.query(subject, relation, step)
        candidates, target, gate, bias = self._contest(answer, query.gate)
        sizes = (query.penalty() + settings.n3 * self.entity_penalty(subject, answer)) / len(answer)
        differences = [table.diff(dim=0) for table in self.time_vectors()]  # each [steps - 1, width]
        changes = cubed(*differences).sum() / max(len(self.steps) - 1, 1) if differences else 0
        cross_entropy = all_entity_loss(query.vector, candidates, target, gate, bias)
        return cross_entropy + sizes + settings.smoothness * changes

    def _contest(
        self, answer: Tensor, gate: Gate | None
    ) -> tuple[Tensor, Tensor, Gate | None, Tensor | None]:
        """The candidates, targets, gate and bias of the softmax: over all entities, or over a sample."""
        if not (draws := draws_for(self.settings.negatives, self.num_entities)):
            return self.candidates, answer, gate, None
        answers = with_other_shares(answer, self.num_entities)
        entities, bias = sample_candidates(answers, self.num_entities, draws)  # the answers come first
        candidates = self.entity_rows(self.candidates, entities)
        gate = None if gate is None else (gate[0], self.entity_rows(gate[1], entities))
        return candidates, torch.arange(len(answer), device=answer.device), gate, bias

    def loss(self, batch: Batch, history: History) -> Tensor:
        return self._objective(self, batch.subject, batch.relation, batch.object, self.step_of(batch.time))

    def compile_parts(self, device: torch.device) -> None:
        self._objective = torch.compile(type(self).objective, dynamic=False)

    def row_names(self, history: History) -> dict[str, Sequence[Hashable]]:
        """The tables whose names start with ``time`` have a row for each step."""
        return {name: self.steps.tolist() for name, _ in self.named_parameters() if name.startswith("time")}

    def embeddings(self, history: History) -> dict[str, Tensor]:
        return {name: table for name, table in self.named_parameters() if name in ("entities", "relations")}
