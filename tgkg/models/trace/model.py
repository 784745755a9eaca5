"""Trace: a small network over decayed counts of history."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.data.features.inputs import Features, HistoryFeatures
from tgkg.data.features.names import NameWords
from tgkg.data.features.tables import squash
from tgkg.data.history import Batch, History
from tgkg.data.index import add_rows, inverted
from tgkg.devices import profile
from tgkg.models.base import Evidence, Model, distinct_queries, strongest
from tgkg.models.sampling import announce_sampling, draws_for, sample_entities
from tgkg.models.settings import Count, Settings, Share, Size, Weight
from tgkg.models.trace.batches import epoch_batches, group_sizes
from tgkg.models.trace.network import TraceNetwork, small_table


@dataclass
class TraceSettings(Settings):
    """Trace's own settings. ``dim`` is the width of the network.

    Args:
        vector_dim: The width of entity and word vectors.
        dropout: The dropout on those vectors and on the mix of relations.
        names: Whether to use the words of names.
        links: The strongest (subject, relation, object) that the network reads for a query.
        hops: The neighbours from which two-hop walks go on.
        window: The facts that a walk may follow from each.
        recency: How closely a forecast's epoch follows time. 0 is a random order.
        filtered: Whether a forecast's answer competes only with wrong ones, not with its query's others.
        negatives: Entities drawn for a sampled softmax. With 0, all are used, up to 100,000.
    """

    dim: Size = 48
    epochs: Count = 3
    optimizer: Literal["adam", "adamw", "adagrad"] = "adamw"
    schedule: Literal["constant", "linear", "cycle"] = "cycle"
    weight_decay: Weight = 0.05
    clip: Weight = 1.0
    vector_dim: Size = 128
    dropout: Share = 0.3
    names: bool = True
    links: Size = 256
    hops: Count = 32
    window: Count = 64
    recency: Weight = 2.0
    filtered: bool = True
    negatives: Count = 0


class Trace(Model):
    """Scores candidates from decayed counts of what the subject, the relation and they have done.

    Args:
        settings: The settings.
        num_entities: The number of entities in training. Scores cover those of the history given.
        num_relations: The number of relations, with inverses.
        task: The task that it is built for.
        num_words: The number of words that names share.
    """

    settings_class = TraceSettings
    search_space: ClassVar[dict[str, Any]] = {
        "lr": (1e-3, 1e-2),
        "dim": [32, 48, 64, 96],
        "dropout": [0.1, 0.2, 0.3, 0.4, 0.5],
        "weight_decay": (0.01, 0.3),
    }
    tasks = ("forecast", "complete")
    inductive = True
    varying_sizes = True

    def __init__(
        self, settings: TraceSettings, num_entities: int, num_relations: int, task: str, num_words: int
    ) -> None:
        super().__init__(settings, num_entities, num_relations, task=task, num_words=num_words)
        self.words = small_table(num_words, settings.vector_dim) if num_words else None
        # A forecast gains nothing from entities' own vectors. Without them, new entities need no training.
        self.entities = small_table(num_entities, settings.vector_dim) if task == "complete" else None
        self.network = TraceNetwork(task, num_relations, settings.dim, settings.vector_dim, settings.dropout)

    @classmethod
    def build(cls, settings: TraceSettings, history: History) -> Self:
        announce_sampling(settings.negatives, history.num_entities)
        num_words = history.index(NameWords, history.num_entities).size if settings.names else 0
        return cls(settings, history.num_entities, history.num_relations, history.task, num_words)

    def features(self, history: History) -> HistoryFeatures:
        """The index that gives this model's inputs."""
        settings, named = self.settings, 0 if self.words is None else self.num_entities
        return history.index(HistoryFeatures, named, settings.links, settings.hops, settings.window)

    def _vectors(self, history: History, entities: Tensor | None = None) -> Tensor | None:
        """The vectors of ``entities``, or of all: their words', and for completion their own."""
        parts = []
        if self.words is not None:
            parts.append(history.index(NameWords, self.num_entities).embed(self.words, entities))
        if self.entities is not None:
            parts.append(
                0.3 * (self.entities if entities is None else self.entities.index_select(0, entities))
            )
        return sum(parts[1:], parts[0]) if parts else None

    def _logits(self, subject: Tensor, relation: Tensor, inputs: Features, history: History) -> Tensor:
        return self.network(subject, relation, inputs, self._vectors(history, inputs.columns))

    def score(
        self, subject: Tensor, relation: Tensor, time: Tensor, history: History, hidden: Tensor | None = None
    ) -> Tensor:
        """As :meth:`Model.score`. ``hidden`` names, for each query, an entry of the history to leave out."""
        if hidden is None:
            subject, relation, time, place = distinct_queries(subject, relation, time, history)
        else:
            time, order = time.sort(stable=True)
            subject, relation, hidden, place = subject[order], relation[order], hidden[order], inverted(order)
        sizes, parts = group_sizes(time, profile(time.device).scored_queries, history.num_entities), []
        for rows in torch.arange(len(time), device=time.device).split(sizes):
            queries = subject[rows], relation[rows]
            inputs = self.features(history)(*queries, time[rows], None if hidden is None else hidden[rows])
            parts.append(self._logits(*queries, inputs, history)[: len(rows)])
        return (parts[0] if len(parts) == 1 else torch.cat(parts)).index_select(0, place)

    def batches(self, history: History) -> Sequence[Batch]:
        return epoch_batches(history, self.settings.batch_size, self.settings.recency)

    def loss(self, batch: Batch, history: History) -> Tensor:
        """Cross-entropy. In completion each query's own fact is hidden from all of its inputs."""
        subject, relation, answer, time, entry = batch
        hidden, row = entry, torch.arange(len(answer), device=answer.device)
        if history.task == "forecast":
            subject, relation, time, row = distinct_queries(subject, relation, time, history)
        draws, weights = draws_for(self.settings.negatives, history.num_entities), torch.ones(())

        def choose(met: Tensor) -> Tensor:
            nonlocal weights
            columns, weights = sample_entities(torch.cat([met, subject, answer]), history.num_entities, draws)
            return columns

        features = self.features(history)
        inputs = features(
            subject, relation, time, hidden if history.task == "complete" else None, choose if draws else None
        )
        if inputs.columns is None:
            logits = self._logits(subject, relation, inputs, history)
        else:
            subject, answer = (
                torch.searchsorted(inputs.columns, ids.contiguous()) for ids in (subject, answer)
            )
            logits = self._logits(subject, relation, inputs, history) + weights.log()
        own = F.log_softmax(logits, 1).view(-1).index_select(0, row * logits.size(1) + answer)
        if history.task == "complete" or not self.settings.filtered:
            return -own.mean()
        wrong = (1 - add_rows(own.exp(), row, len(logits))).clamp(min=1e-5).index_select(0, row)
        return F.softplus(wrong.log() - own).mean()

    def explain(
        self, subject: int, relation: int, time: int, answers: Tensor, history: History, top: int
    ) -> list[list[Evidence]]:
        """Hides nearby facts one at a time. A fact's weight is how far the answer's log-odds fall.

        If no single fact speaks for an answer, those against it are given, with negative weights.
        """
        start, end = history.bounds
        readable = (history.subject != history.object) | (history.relation < self.num_relations // 2)
        if history.task == "forecast":
            readable &= end < time
        own, gap = history.subject == subject, torch.maximum(start - time, time - end)
        via = torch.isin(history.subject, history.object[own & readable]) & ~own
        asked, query = history.relation == relation, answers.new_tensor([[subject], [relation], [time]])

        def logits(hidden: Tensor | None) -> Tensor:
            columns = query.repeat(1, 1 if hidden is None else len(hidden))
            return self.score(columns[0], columns[1], columns[2], history, hidden)

        whole, found = logits(None), []
        for answer in answers:
            near = (readable & (history.object == answer)).nonzero()[:, 0]
            near = near[gap[near].argsort(stable=True)]
            kinds = ((own & asked, 12), (own, 12), (via, 6), (asked, 4), (readable, 2))
            entries = torch.cat([near[mask[near]][:count] for mask, count in kinds]).unique()
            scores = torch.cat([whole, logits(entries)]) if len(entries) else whole
            odds = scores[:, answer] - scores.index_fill(1, answer, -torch.inf).logsumexp(1)
            falls, facts = odds[0] - odds[1:], entries.unsqueeze(1)
            against = [Evidence(-weight, fact) for weight, fact in strongest(-falls, facts, top)]
            found.append(strongest(falls, facts, top) or against)
        return found

    def embeddings(self, history: History) -> dict[str, Tensor]:
        """An entity's mix of relations as the network projects it, then its vector if it has one."""
        keys, counts = (history.subject * self.num_relations + history.relation).unique(return_counts=True)
        mixes = self.network.mix.weight.T[keys % self.num_relations] * squash(counts.float()).unsqueeze(1)
        parts = [add_rows(mixes, keys // self.num_relations, history.num_entities), self._vectors(history)]
        entities = torch.cat([part for part in parts if part is not None], dim=1)
        return {"entities": entities, "relations": self.network.asked}
