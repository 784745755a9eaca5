"""SpliMe: a static model over predicates that stand for stretches of time."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import scatter

from tgkg.data.facts import Facts, first_of_each
from tgkg.data.history import Batch, History
from tgkg.models.base import Model
from tgkg.models.settings import Count, Range, Settings, Size, Weight
from tgkg.models.splime.static import StaticName, StaticScorer
from tgkg.transforms.splime.bins import BIN_SIZE, Bins
from tgkg.transforms.splime.methods import Method, MethodName
from tgkg.transforms.splime.proximity import Measure
from tgkg.transforms.splime.segments import Rule, Segments


@dataclass
class SpliMeSettings(Settings):
    """The settings of :class:`SpliMe`.

    Args:
        method: How relations are cut. It reads ``grow``, ``shrink``, ``measure``, ``epsilon`` and
            ``bin_size`` as :class:`~tgkg.transforms.splime.methods.Method` does.
        static: The model from :mod:`torch_geometric.nn.kge`.
        p_norm: The norm of TransE.
        rows: An epoch holds one ``sampled`` row of each fact, ``all`` rows, or the ``distinct`` ones,
            which the intra-set filter keeps.
        negatives: The random entities that a batch's answers compete with, or 0 for all entities.
        scale: The logits of TransE and RotatE are their distances times minus this.
        regularization: The weight of the cubes of the vectors in a batch, for DistMult and ComplEx.
    """

    method: MethodName = "merge"
    grow: Annotated[float, Range(1)] = Method.grow
    shrink: Annotated[float, Range(1)] = Method.shrink
    measure: Measure = "preferential-attachment"
    epsilon: Weight = Method.epsilon
    bin_size: Size = BIN_SIZE
    static: StaticName = "complex"
    p_norm: Annotated[int, Range(1, 2)] = 2
    rows: Literal["sampled", "all", "distinct"] = "sampled"
    negatives: Count = 512
    scale: Weight = 4.0
    regularization: Weight = 0.05
    dim: Size = 100
    epochs: Count = 40
    batch_size: Size = 2048
    lr: Weight = 0.05
    schedule: Literal["constant", "linear", "cycle"] = "linear"
    validate_every: Size = 10


def _forward_facts(history: History) -> Facts:
    """The history's facts that do not end before they start, with their entries as ``row``."""
    end = history.time if history.end is None else history.end
    entry = ((history.relation < history.num_forward_relations) & (history.time <= end)).nonzero().squeeze(1)
    columns = history.subject, history.relation, history.object, history.time, end
    subject, relation, object_, start, stop = (column[entry].numpy(force=True) for column in columns)
    return Facts(subject, relation, object_, start, stop, row=entry.numpy(force=True))


def _training_rows(history: History, model: "SpliMe") -> tuple[Batch, Tensor]:
    """Each row in both directions, as a query at its segment's first step; and how many each fact has."""
    facts = _forward_facts(history)
    segments = model.segments
    source, predicate = segments.rows(facts)
    if model.settings.rows == "distinct":
        kept = np.sort(first_of_each([facts.subject[source], predicate, facts.object[source]], ties=[source]))
        source = source[kept]
        predicate = predicate[kept]
    rows = facts[source]
    time = segments.bins.starts[segments.first[predicate]]
    assert rows.row is not None
    forward = rows.subject, rows.relation, rows.object, time, rows.row
    inverse = rows.object, rows.relation + segments.num_relations, rows.subject, time, rows.row
    columns = (torch.from_numpy(np.concatenate(pair)) for pair in zip(forward, inverse, strict=True))
    counts = torch.from_numpy(np.tile(np.bincount(source), 2))
    return Batch(*(column.to(history.device) for column in columns)), counts


class SpliMe(Model):
    """Scores (s, r, o) at a time with the predicate whose segment of ``r`` holds that time.

    The segments are fitted on train by :meth:`build`, and stored with the weights.

    Args:
        settings: A :class:`SpliMeSettings`.
        num_entities: The number of entities.
        num_relations: The number of relations, with inverses.
        num_bins: The number of time bins.
        num_predicates: The number of predicates.
        rule: The :class:`~tgkg.transforms.splime.Segments` rule that turns a fact into rows.
    """

    settings_class = SpliMeSettings
    search_space: ClassVar[dict[str, Any]] = {
        "lr": (5e-3, 0.2),
        "regularization": (5e-3, 0.3),
        "method": ["merge", "split-time", "split-count", "change-point"],
        "grow": (2.0, 30.0),
        "shrink": (1.0, 16.0),
        "epsilon": (1.0, 100.0),
    }
    tasks = ("complete",)
    allows_bfloat16 = True
    fixed_shapes = True
    bin_edges: Tensor
    predicate_table: Tensor

    def __init__(
        self,
        settings: SpliMeSettings,
        num_entities: int,
        num_relations: int,
        num_bins: int,
        num_predicates: int,
        rule: Rule,
    ) -> None:
        sizes = {"num_bins": num_bins, "num_predicates": num_predicates, "rule": rule}
        super().__init__(settings, num_entities, num_relations, **sizes)
        self.rule = rule
        self.static = StaticScorer(
            settings.static, num_entities, num_predicates, settings.dim, settings.p_norm
        )
        self.scale = 1.0 if self.static.is_product else settings.scale
        self.register_buffer("bin_edges", torch.zeros(num_bins + 1, dtype=torch.long))
        self.register_buffer("predicate_table", torch.zeros(4, num_predicates, dtype=torch.long))

    @classmethod
    def build(cls, settings: Any, history: History) -> Self:
        shared = {field.name for field in fields(Method)} & {field.name for field in fields(settings)}
        options = {name: getattr(settings, name) for name in shared}
        method = Method(**options, seed=int(torch.randint(2**31, ())))
        segments = method.segments_of(_forward_facts(history), history.num_forward_relations)
        bins = segments.bins
        model = cls(
            settings, history.num_entities, history.num_relations, len(bins), len(segments), segments.rule
        )
        model.bin_edges.copy_(torch.from_numpy(np.append(bins.starts, bins.last + 1)))
        table = np.stack([segments.keys, segments.relation, segments.first, segments.last])
        model.predicate_table.copy_(torch.from_numpy(table))
        return model

    @property
    def segments(self) -> Segments:
        """The fitted bins and predicates."""
        edges = self.bin_edges.numpy(force=True)
        _, relation, first, last = self.predicate_table.numpy(force=True)
        return Segments(Bins(edges[:-1], int(edges[-1]) - 1), relation, first, last, self.rule)

    def cuts(self) -> list[np.ndarray]:
        """For each relation, the steps at which its second and later segments start."""
        return self.segments.cuts()

    def predicate(self, relation: Tensor, time: Tensor) -> Tensor:
        """The predicate of each relation at each step. An inverse shares it."""
        bin_ = torch.bucketize(time.contiguous(), self.bin_edges[1:-1], right=True)
        key = relation % self.num_forward_relations * (len(self.bin_edges) - 1) + bin_
        return torch.searchsorted(self.predicate_table[0], key, right=True) - 1

    def _predicate_vectors(self, relation: Tensor, time: Tensor) -> Tensor:
        return self.static.predicates(self.predicate(relation, time), relation >= self.num_forward_relations)

    def score(self, subject: Tensor, relation: Tensor, time: Tensor, history: History) -> Tensor:
        query = self.static.query(self.static.entities(subject), self._predicate_vectors(relation, time))
        return self.scale * self.static(query, self.static.entities())

    def batches(self, history: History) -> list[Batch]:
        """Batches of one size: the last is filled up from the first."""
        rows, counts = history.index(_training_rows, self)
        if self.settings.rows == "sampled":
            first_row = counts.cumsum(0) - counts  # [facts]
            chosen = first_row + torch.randint(2**62, counts.shape) % counts
        else:
            chosen = torch.arange(len(rows.time))
        steps = math.ceil(len(chosen) / self.settings.batch_size)
        size = math.ceil(len(chosen) / steps)
        order = torch.randperm(len(chosen))[torch.arange(steps * size) % len(chosen)]
        return rows.take(chosen[order].to(history.device)).split(size)

    def loss(self, batch: Batch, history: History) -> Tensor:
        """The cross-entropy of each answer against negatives that the batch shares."""
        settings = self.settings
        static = self.static
        device = batch.object.device
        if 0 < settings.negatives < self.num_entities:
            rivals = torch.randint(self.num_entities, (settings.negatives,), device=device)
        else:
            rivals = torch.arange(self.num_entities, device=device)
        # One look-up makes one dense gradient of the entity table, not three.
        ids = [batch.subject, batch.object, rivals]
        subject, answer, candidates = static.entities(torch.cat(ids)).split([len(part) for part in ids])
        predicate = self._predicate_vectors(batch.relation, batch.time)
        query = static.query(subject, predicate)
        right = self.scale * static.paired(query, answer)  # [queries]
        wrong = self.scale * static(query, candidates).float()  # [queries, rivals]
        wrong = wrong.masked_fill(rivals == batch.object.unsqueeze(1), torch.finfo(wrong.dtype).min)
        loss = torch.nn.functional.softplus(wrong.logsumexp(dim=1) - right).mean()
        if static.is_product:
            cubes = torch.stack([vectors.abs().pow(3).sum() for vectors in (subject, predicate, answer)])
            loss = loss + settings.regularization * cubes.sum() / len(query)
        return loss

    def row_names(self, history: History) -> dict[str, Sequence[Hashable]]:
        """A predicate stands for a relation from some step on."""
        segments = self.segments
        predicates = list(
            zip(segments.relation.tolist(), segments.bins.starts[segments.first].tolist(), strict=True)
        )
        return {name: predicates for name, _ in self.named_parameters() if ".rel_emb" in name}

    def embeddings(self, history: History) -> dict[str, Tensor]:
        """The entities' vectors, and for each relation the mean of its predicates' vectors."""
        relation = self.predicate_table[1]
        relation = torch.cat([relation, relation + self.num_forward_relations])
        predicate = torch.arange(len(relation) // 2, device=relation.device).repeat(2)
        vectors = self.static.predicates(predicate, relation >= self.num_forward_relations)
        means = scatter(vectors, relation, dim=0, dim_size=self.num_relations, reduce="mean")
        return {"entities": self.static.entities().detach(), "relations": means.detach()}
