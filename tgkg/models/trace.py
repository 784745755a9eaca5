"""Trace: a small network over decayed counts of history."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tgkg.data.features import Cells, Features, HistoryFeatures, Widths
from tgkg.data.history import Batch, History
from tgkg.data.index import add_rows
from tgkg.data.name_words import NameWords
from tgkg.models.base import Evidence, Model, strongest
from tgkg.models.sampling import announce_sampling, draws_for
from tgkg.models.settings import Count, Settings, Share, Size, Weight
from tgkg.nn.all_entity import sample_candidates
from tgkg.nn.bit_dropout import BitDropout

_FEWEST_STEPS = 150  # in an epoch: small data gets smaller batches


@dataclass
class TraceSettings(Settings):
    """Trace's own settings. ``dim`` is the width of the network.

    Args:
        embedding_dim: The width of entity and word vectors.
        dropout: The dropout on those vectors and on the mix of relations.
        names: Whether to use the words of names.
        links: The strongest (subject, relation, object) that the network reads for a query.
        hops: The neighbours from which two-hop walks go on.
        window: The facts that a walk may follow from each.
        negatives: Entities drawn for a sampled softmax. With 0, all are used, up to 100,000.
    """

    dim: Size = 48
    epochs: Count = 5
    optimizer: Literal["adam", "adamw", "adagrad"] = "adamw"
    schedule: Literal["constant", "linear", "cycle"] = "cycle"
    weight_decay: Weight = 0.05
    clip: Weight = 1.0
    embedding_dim: Size = 128
    dropout: Share = 0.3
    names: bool = True
    links: Size = 256
    hops: Count = 32
    window: Count = 64
    negatives: Count = 0
    x_pool: bool = False
    x_seen: bool = True
    x_own: Weight = 0.3
    x_recent: Weight = 0.0
    x_filter: bool = False
    x_spread: Count = 0


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def _table(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, width) * 0.1)


def _most_times(num_entities: int) -> int:
    """The distinct times that one batch may hold. Each costs a look-up of every entity's activity."""
    return min(max(2**17 // num_entities, 1), 32)


def _group_sizes(counts: Sequence[int], size: int, most_times: int) -> list[int]:
    """Batch sizes for snapshots of ``counts`` queries: large ones are cut evenly, and small ones joined."""
    sizes: list[int] = []
    times = most_times
    for count in counts:
        if times < most_times and sizes[-1] + count <= size * 1.25:
            sizes[-1], times = sizes[-1] + count, times + 1
        else:
            parts = max(round(count / size), 1)
            sizes, times = sizes + [(count + part) // parts for part in range(parts)], 1
    return sizes


class Trace(Model):
    """Gives every candidate a cheap score, and adds a network's for those that the subject has met."""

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
        dim, wide, (full, broad, reach) = settings.dim, settings.embedding_dim, Widths.of(task)
        self.entities, self.words = nn.Parameter(torch.zeros(num_entities, wide)), _table(num_words, wide)
        if task == "complete":
            self.entities = _table(num_entities, wide)
        self.relations, self.asked, self.linked = (_table(num_relations, width) for width in (wide, dim, dim))
        self.kinds = nn.Parameter(torch.randn(3, dim))
        self.mix, self.context = nn.Linear(num_relations, dim), _mlp(2 * full + dim, 2 * dim, dim)
        self.query = _mlp(2 * wide + dim, 2 * wide, wide)
        self.weigh, self.gate = nn.Linear(dim, 2 * broad + reach), nn.Linear(dim, dim)
        self.dropout = BitDropout(settings.dropout)
        self.link = _mlp(full, 2 * dim, dim)
        self.pair_context = nn.Linear(dim, 2 * dim)
        self.pair_input = nn.Linear(dim + 4 * full + reach + 1, 2 * dim, bias=False)
        self.pair_output = _mlp(2 * dim, 2 * dim, 1)
        if settings.x_pool:
            self.pool_key, self.pool_out = nn.Linear(2 * dim, 1), nn.Linear(2 * dim + 1, 2 * dim)
            self.pool_share = nn.Parameter(torch.randn(2, 2 * dim) * 0.1)
        if settings.x_spread:
            self.spread_key, self.spread_query = nn.Linear(2 * dim, 1), nn.Linear(wide, wide)

    @classmethod
    def build(cls, settings: TraceSettings, history: History) -> Self:
        announce_sampling(settings.negatives, history.num_entities)
        num_words = history.index(NameWords, history.num_entities).size if settings.names else 0
        return cls(settings, history.num_entities, history.num_relations, history.task, num_words)

    def features(self, history: History) -> HistoryFeatures:
        """The index that gives this model's inputs."""
        settings, named = self.settings, self.num_entities if len(self.words) else 0
        return history.index(HistoryFeatures, named, settings.links, settings.hops, settings.window)

    def _vectors(
        self, history: History, entities: Tensor | None = None, seen: Tensor | None = None
    ) -> Tensor:
        """The vectors of ``entities``, or of all. One added after training has only its name's words."""
        own, words = self.entities, self.features(history).words
        if history.num_entities > self.num_entities:
            own = F.pad(own, (0, 0, 0, history.num_entities - self.num_entities))
        own = own if entities is None else own.index_select(0, entities)
        own = own * (self.settings.x_own if seen is None else self.settings.x_own * seen.unsqueeze(1))
        return own if words is None else words.embed(self.words, entities) + own

    def _logits(self, subject: Tensor, relation: Tensor, inputs: Features, history: History) -> Tensor:
        """``[queries, columns]``. ``subject`` holds columns."""

        drop = self.dropout
        asked = self.asked.index_select(0, relation)
        context = asked + self.context(
            torch.cat([inputs.context, asked + 0.3 * self.mix(drop(inputs.mix))], dim=1)
        )
        seen = inputs.activity[0, :, -1] > 0 if history.task == "forecast" and self.settings.x_seen else None
        vectors = self._vectors(history, inputs.columns, seen)
        source, by = vectors.index_select(0, subject), self.relations.index_select(0, relation)
        query = drop(self.query(torch.cat([drop(source), by, context], dim=1)) + drop(source) * by)
        weights, (times, columns, broad) = self.weigh(context).float(), inputs.activity.shape
        at_moment = F.one_hot(inputs.moment, times).unsqueeze(2) * weights[:, None, broad : 2 * broad]
        logits = (
            (query @ vectors.T)
            .float()
            .addmm(at_moment.flatten(1), inputs.activity.transpose(1, 2).flatten(0, 1))
        )
        logits = logits.float().view(-1)
        for cells, part in (
            (inputs.answers, weights[:, :broad]),
            (inputs.reach, weights[:, 2 * broad :]),
            (inputs.fixes, weights[:, : 2 * broad]),
        ):
            if cells is not None:
                values = (cells.values.index_select(0, cells.row) * part.index_select(0, cells.query)).sum(1)
                logits.index_add_(0, cells.query * columns + cells.column, values)
        met = inputs.pairs.query * columns + inputs.pairs.column
        extra, hidden = self._met_scores(relation, context, logits.index_select(0, met), inputs, history)
        logits = logits.index_add(0, met, extra).view(-1, columns)
        if self.settings.x_spread:
            from torch_geometric.utils import softmax

            pq = inputs.pairs.query
            att = softmax(
                self.spread_key(hidden).float()[:, 0] + logits.view(-1)[met].detach() * 0.5,
                pq,
                num_nodes=len(subject),
            )
            table = vectors.new_zeros(len(subject) * columns).index_add(0, met, att).view(-1, columns)
            logits = logits + drop(self.spread_query(table @ vectors) * by * 3) @ vectors.T
        return logits

    def _met_scores(
        self, relation: Tensor, context: Tensor, cheap: Tensor, inputs: Features, history: History
    ) -> Tensor:
        links: Cells = inputs.links
        linked, asked = inputs.link_relation.index_select(0, links.row), relation.index_select(0, links.query)
        kind = (linked == asked) + 2 * (linked == history.inverse(asked))
        by_kind = (self.gate(context).unsqueeze(1) + self.kinds).flatten(0, 1)
        gate = by_kind.index_select(0, 3 * links.query + kind) + (3 * self.linked).index_select(0, linked)
        messages = self.link(links.values).float().index_select(0, links.row) * F.silu(gate)
        summed = add_rows(messages, links.column, len(cheap)).asinh()
        hidden = self.pair_input(torch.cat([summed, inputs.pairs.values, cheap.unsqueeze(1) / 4], dim=1))
        hidden = F.silu(hidden + self.pair_context(context).float().index_select(0, inputs.pairs.query))
        if self.settings.x_pool:
            from torch_geometric.utils import softmax

            pq = inputs.pairs.query
            att = softmax(self.pool_key(hidden).float()[:, 0] + cheap, pq, num_nodes=len(context))
            pooled = add_rows(hidden * att.unsqueeze(1), pq, len(context))
            count = add_rows(torch.ones_like(att), pq, len(context)).log1p().unsqueeze(1) / 3
            share = torch.stack([att * 3, (att + 1e-4).log() / 4], 1)
            hidden = (
                hidden
                + self.pool_out(torch.cat([pooled, count], 1)).float().index_select(0, pq)
                + share @ self.pool_share
            )
        return self.pair_output(hidden).float()[:, 0], hidden

    def score(
        self, subject: Tensor, relation: Tensor, time: Tensor, history: History, hidden: Tensor | None = None
    ) -> Tensor:
        """As :meth:`Model.score`. ``hidden`` names, for each query, an entry of the history to leave out."""
        ordered, order = time.sort(stable=True)
        counts = ordered.unique_consecutive(return_counts=True)[1].tolist()
        parts = []
        for rows in order.split(
            _group_sizes(counts, 512 if time.is_cpu else 4096, _most_times(history.num_entities))
        ):
            inputs = self.features(history)(
                subject[rows], relation[rows], time[rows], None if hidden is None else hidden[rows]
            )
            parts.append(self._logits(subject[rows], relation[rows], inputs, history))
        if len(counts) == 1:
            return parts[0] if len(parts) == 1 else torch.cat(parts)
        return torch.cat(parts).index_select(0, order.argsort())

    def batches(self, history: History) -> Sequence[Batch]:
        """Snapshots in random order, with each subject's queries together, as they share their inputs."""
        points = history.points
        moment = torch.searchsorted(history.steps, points.time)
        if history.task == "forecast" and len(history.steps) > 1:
            points, moment = points.take(moment > 0), moment[moment > 0]
        moment = torch.randperm(len(history.steps)).to(history.device)[moment]
        subject = torch.randperm(history.num_entities).to(history.device)[points.subject]
        order = (moment * history.num_entities + subject).argsort(stable=True)
        size = min(self.settings.batch_size, max(len(order) // _FEWEST_STEPS, 32))
        counts = moment.unique(return_counts=True)[1].tolist()
        parts = points.take(order).split(_group_sizes(counts, size, _most_times(history.num_entities)))
        if self.settings.x_recent:
            when = torch.stack([part.time[0] for part in parts]).cpu().argsort().argsort() / len(parts)
            return [
                parts[position]
                for position in (when * self.settings.x_recent + torch.rand(len(parts))).argsort().tolist()
            ]
        return [parts[position] for position in torch.randperm(len(parts)).tolist()]

    def loss(self, batch: Batch, history: History) -> Tensor:
        """Cross-entropy. In completion each query's own fact is hidden from all of its inputs."""
        subject, relation, answer, time, hidden, back = *batch, None
        if history.task == "forecast":  # equal queries are scored once
            keys = (
                time.unique(return_inverse=True)[1] * history.num_entities + subject
            ) * self.num_relations + relation
            keys, back = keys.unique(return_inverse=True)
            first = back.new_empty(len(keys)).scatter_(0, back, torch.arange(len(back), device=back.device))
            subject, relation, time, hidden = subject[first], relation[first], time[first], None
        draws, bias = draws_for(self.settings.negatives, history.num_entities), None

        def choose(met: Tensor) -> Tensor:
            nonlocal bias
            columns, biases = sample_candidates(
                torch.cat([met, subject, answer]).unique(), history.num_entities, draws
            )
            columns, position = columns.unique(return_inverse=True)
            bias = add_rows(biases.exp(), position, len(columns)).log()
            return columns

        inputs = self.features(history)(subject, relation, time, hidden, choose if draws else None)
        if inputs.columns is not None:
            subject, answer = (
                torch.searchsorted(inputs.columns, ids.contiguous()) for ids in (subject, answer)
            )
        logits = self._logits(subject, relation, inputs, history)
        rows = torch.arange(len(answer), device=answer.device) if back is None else back
        chances = (logits if bias is None else logits + bias).log_softmax(1)
        own = chances.view(-1).index_select(0, rows * chances.size(1) + answer)
        if self.settings.x_filter:
            others = add_rows(own.exp(), rows, len(chances))[rows] - own.exp()
            own = own - (1 - others).clamp(min=1e-3).log()
        return -own.mean()

    def explain(
        self, subject: int, relation: int, time: int, answers: Tensor, history: History, top: int
    ) -> list[list[Evidence]]:
        """Hides nearby facts one at a time. A fact's weight is how far the answer's log-probability falls."""
        start, end = history.bounds
        readable = end < time if history.task == "forecast" else torch.ones_like(end, dtype=torch.bool)
        own, gap = history.subject == subject, torch.maximum(start - time, time - end)
        via = torch.isin(history.subject, history.object[own & readable]) & ~own
        asked = history.relation == relation

        def log_chances(hidden: Tensor | None) -> Tensor:
            columns = answers.new_tensor([[subject], [relation], [time]]).repeat(
                1, 1 if hidden is None else len(hidden)
            )
            return self.score(columns[0], columns[1], columns[2], history, hidden).log_softmax(1)

        whole, found = log_chances(None)[0], []
        for answer in answers:
            near = (readable & (history.object == answer)).nonzero()[:, 0]
            near = near[gap[near].argsort(stable=True)]
            kinds = ((own & asked, 12), (own, 12), (via, 6), (asked, 4))
            entries = torch.cat([near[mask[near]][:count] for mask, count in kinds] + [near[:2]]).unique()
            weights = whole[answer] - log_chances(entries)[:, answer] if len(entries) else whole[:0]
            found.append(strongest(weights, entries.unsqueeze(1), top))
        return found

    def embeddings(self, history: History) -> dict[str, Tensor]:
        return {"entities": self._vectors(history), "relations": self.relations}
