"""DAGE: forecasts from the paths of recent facts that lead away from a query's subject."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from tgkg.data.history import Batch, History
from tgkg.data.index import spans
from tgkg.devices import profile
from tgkg.evaluation.chunking import of_many_times
from tgkg.models.base import Evidence, Model, distinct_queries
from tgkg.models.dage.budget import TrainingQueries, choose_windows, pack, training_edges
from tgkg.models.dage.hop import Advance, advance, compiled_advance
from tgkg.models.dage.paths import PathSearch
from tgkg.models.dage.settings import DAGESettings
from tgkg.nn.decay_attention_conv import DecayAttentionConv
from tgkg.transforms.expansion import Expansion, Hop, shrinking_windows

AGES = [*range(512), *(512 * 2 ** (step / 16) for step in range(512))]
"""An age is rounded up to one of these: a whole number of units at first, and later a step of 4.4%."""

_WORK_PER_ENTRY = 1500  # one entry of an edge's message takes a CPU as long as so many weights take a query


def _age_bounds(history: History) -> Tensor:
    """The most steps that round to each of :data:`AGES`, but for the last, which takes all older facts."""
    steps = torch.tensor(AGES[:-1], dtype=torch.float64) * history.unit
    return steps.clamp(max=2**62).long().to(history.device)


class DAGE(Model):
    """Passes messages outward from the subject, over a time-window decay graph. It has no entity embeddings.

    Args:
        settings: The settings.
        num_entities: The number of entities in training. Scores cover those of the history given.
        num_relations: The number of relations, with inverses.
        windows: For each layer, the greatest age of its facts, or ``None`` for any.
    """

    settings_class = DAGESettings
    search_space: ClassVar[dict[str, Any]] = {
        "lr": (1e-3, 2e-2),
        "dim": [32, 64],
        "gamma": [0.1, 0.3, 0.5, 0.7, 0.9],
        "dropout": [0.0, 0.1, 0.25],
        "shrink": [0.25, 0.5, 0.75],
    }
    inductive = True
    allows_bfloat16 = True
    varying_sizes = True
    convs: Any
    first_ages: Tensor
    later_ages: Tensor

    def __init__(
        self, settings: DAGESettings, num_entities: int, num_relations: int, windows: Sequence[int | None]
    ) -> None:
        super().__init__(settings, num_entities, num_relations, windows=list(windows))
        self.windows = tuple(windows)
        dim = settings.dim
        switches = {
            name: getattr(settings, name) for name in ("gamma", "softmax", "time_fusion", "enhance", "decay")
        }
        self.convs = torch.nn.ModuleList(
            DecayAttentionConv(dim, dim, num_relations, root_weight=False, bias=False, **switches)
            for _ in windows
        )
        self.cell = torch.nn.GRUCell(dim, dim)
        self.readout = torch.nn.Linear(dim, 1, bias=False)
        self.register_buffer("first_ages", self._ages(windows[:1]), persistent=False)
        self.register_buffer("later_ages", self._ages(windows[1:]), persistent=False)
        self._training_advance: Advance = advance

    def _ages(self, windows: Sequence[int | None]) -> Tensor:
        oldest = max((window or AGES[-1] for window in windows), default=1)
        return torch.tensor(AGES[: bisect.bisect_left(AGES, oldest) + 2], dtype=torch.float32)

    @classmethod
    def build(cls, settings: DAGESettings, history: History) -> Self:
        """A new model, whose windows are chosen from the training facts unless the settings fix them."""
        first = settings.first_window or None
        shape = (settings.shrink, settings.layers)
        if not settings.windowed:
            windows = shrinking_windows(None, None, *shape)
        elif settings.window:
            windows = shrinking_windows(first, settings.window, *shape)
        else:
            windows = choose_windows(history, settings.query_edges, first, *shape, settings.batch_edges)
        return cls(settings, history.num_entities, history.num_relations, windows)

    def epoch_work(self, history: History) -> float:
        edges = history.index(training_edges, self.windows, self.settings.batch_edges)
        return float(edges.sum()) * self.settings.dim * _WORK_PER_ENTRY

    def compile_parts(self, device: torch.device) -> bool:
        """Fuses each hop's gathers, messages and gates. A compiled softmax is not repeatable."""
        if self.settings.softmax and profile(device).repeatable:
            return False
        self._training_advance = compiled_advance()
        return True

    def _walk(
        self, subject: Tensor, relation: Tensor, time: Tensor, history: History
    ) -> tuple[Tensor, list[Hop], list[Tensor]]:
        """The scores of the last hop's nodes, the hops, and the weights of each one's edges."""
        # Only the expansion waits for the device, so all of it comes first.
        hops = history.index(Expansion).hops(subject, time, self.windows)
        take_hop = self._training_advance if self.training else advance
        state = self.readout.weight.new_zeros(len(subject), self.settings.dim)  # [nodes, dim]
        asked = relation  # [nodes]: the relation of each one's query
        weights = []
        for depth, (conv, hop) in enumerate(zip(self.convs, hops, strict=True)):
            ages = self.later_ages if depth else self.first_ages
            if depth:
                asked = relation.index_select(0, hops[depth - 1].query)
            age_rows = torch.bucketize(hop.edge_age, history.index(_age_bounds))  # [edges]
            graph = state, asked, hop.edge_index, hop.edge_type, age_rows, hop.query
            state, weight = take_hop(conv, self.cell, self.settings.dropout, ages, *graph)
            weights.append(weight)
        with torch.autocast(state.device.type, enabled=False):
            return self.readout(state).squeeze(1), hops, weights

    @of_many_times
    def score(self, subject: Tensor, relation: Tensor, time: Tensor, history: History) -> Tensor:
        """The logits ``[queries, entities]``, which are 0 where no path leads. Times may differ."""
        subject, relation, time, place = distinct_queries(subject, relation, time, history)
        most = min(self.settings.batch_edges, profile(time.device).scored_edges)
        edges = history.index(Expansion).count(subject, time, self.windows, most)
        logits = self.readout.weight.new_zeros(len(subject), history.num_entities)
        for start, stop in itertools.pairwise([0, *pack((edges.cpu().numpy(), most))]):
            scores, hops, _ = self._walk(subject[start:stop], relation[start:stop], time[start:stop], history)
            logits[hops[-1].query + start, hops[-1].entity] = scores
        return logits.index_select(0, place)

    def batches(self, history: History) -> Sequence[Batch]:
        """Queries of all times in random order, cut at ``batch_size`` facts or ``batch_edges`` edges.

        The answers to one query stay together, so its graph is built once an epoch.
        """
        settings = self.settings
        queries = history.index(TrainingQueries)
        edges = history.index(training_edges, self.windows, settings.batch_edges)
        order = torch.randperm(len(edges))  # [queries]
        sizes = queries.sizes.cpu()[order].numpy()
        ends = pack((edges[order.numpy()], settings.batch_edges), (sizes, settings.batch_size))
        order = order.to(history.device)
        _, facts = spans((queries.stop - queries.sizes)[order], queries.stop[order])
        facts_per_batch = np.add.reduceat(sizes, [0, *ends[:-1]])
        return queries.facts.take(facts).split(facts_per_batch.tolist())

    def loss(self, batch: Batch, history: History) -> Tensor:
        """Cross-entropy over all entities. Those that no path reaches score 0, so they are only counted."""
        subject, relation, time, place = distinct_queries(batch.subject, batch.relation, batch.time, history)
        scores, hops, _ = self._walk(subject, relation, time, history)  # [nodes]
        query = hops[-1].query  # [nodes]
        entities = history.num_entities

        # The logarithm of the softmax's denominator, for each query.
        zeros = scores.new_zeros(len(subject))  # [queries]
        peak = zeros.scatter_reduce(0, query, scores.detach(), "amax")
        unreached = entities - zeros.index_add(0, query, torch.ones_like(scores))
        totals = (unreached * (-peak).exp()).index_add(0, query, (scores - peak[query]).exp())

        node_keys = hops[-1].entity.add(query, alpha=entities)  # [nodes], in order
        answer_keys = batch.object.add(place, alpha=entities)  # [facts]
        found = torch.searchsorted(node_keys, answer_keys).clamp_(max=len(node_keys) - 1)
        answer_scores = scores.index_select(0, found) * (node_keys[found] == answer_keys)  # [facts]
        return ((totals.log() + peak).index_select(0, place) - answer_scores).mean()

    @torch.no_grad()
    def explain(
        self, subject: int, relation: int, time: int, answers: Tensor, history: History, top: int
    ) -> list[list[Evidence]]:
        """The strongest paths from the subject to each answer. A weight is the product of its attention."""
        subjects, relations, times = torch.tensor([[subject], [relation], [time]], device=history.device)
        _, hops, weights = self._walk(subjects, relations, times, history)
        entry = history.index(Expansion).entry
        search = PathSearch(hops, weights, entry, history.row)
        return [search.strongest(answer, top) for answer in answers.tolist()]

    def embeddings(self, history: History) -> dict[str, Tensor]:
        """The relations, with the vectors of all layers side by side."""
        return {"relations": torch.cat([conv.relation[:-1] for conv in self.convs], dim=1)}
