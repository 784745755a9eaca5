"""What history says about each candidate of a query, as sparse tables of traces."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from tgkg.data.features.reach import Reach
from tgkg.data.features.tables import TraceTables, squash
from tgkg.data.history import History
from tgkg.data.index import add_rows, matches, rank_within

_DEEPER = 8  # how much further down the ranking links with the query's own relation are kept


class Cells(NamedTuple):
    """Some cells of the matrix of queries and candidates: ``values[row]`` stands at ``(query, column)``."""

    query: Tensor
    column: Tensor
    row: Tensor
    values: Tensor


class Features(NamedTuple):
    """The inputs of a batch of queries (s, r, ?, t). All traces are squashed.

    Args:
        context: For each query, the traces of (s, r) and of (s).
        mix: For each query, how much s has had of each relation.
        pairs: For entities o that s has met: the traces of (s, o), (o), (r, o) and (o, r), and ``reach``.
        links: The trace of each (s, r′, o). Here ``column`` is a position in ``pairs``.
        link_relation: The r′ of each row of ``links.values``.
        answers: The broad trace of (r, o).
        reach: Two-hop walks from s and from names like s's, the cosine of the names, and whether o is s.
        activity: ``[times, columns, broad]``: the trace of (o) at each distinct time of the batch.
        moment: Each query's position among those times.
        fixes: What hiding a fact adds to ``answers`` and ``activity``, side by side.
        columns: The entity of each column, if they are not all entities in order.
    """

    context: Tensor
    mix: Tensor
    pairs: Cells
    links: Cells
    link_relation: Tensor
    answers: Cells
    reach: Cells
    activity: Tensor
    moment: Tensor
    fixes: Cells | None
    columns: Tensor | None


class _Columns:
    """The candidates of a batch: all entities, or a sample."""

    def __init__(self, chosen: Tensor | None, history: History) -> None:
        self.chosen, self._column = chosen, None
        if chosen is not None:
            self._column = chosen.new_full((history.num_entities,), -1)
            self._column[chosen] = torch.arange(len(chosen), device=chosen.device)

    def of(self, entity: Tensor) -> Tensor:
        """Each entity's column, or -1."""
        return entity if self._column is None else self._column.index_select(0, entity)

    def among(self, entity: Tensor) -> Tensor | slice:
        """The positions in ``entity`` that have a column."""
        return slice(None) if self.chosen is None else (self.of(entity) >= 0).nonzero()[:, 0]

    def cells(self, owner_of: Tensor, owner: Tensor, entity: Tensor, values: Tensor) -> Cells:
        """Gives each query the ``values`` of its owner. They are listed in order of ``owner``."""
        kept = self.among(entity)
        query, row = matches(owner[kept], owner_of)
        return Cells(query, self.of(entity[kept]).index_select(0, row), row, values[kept])


def _shared(ids: Tensor, moment: Tensor, times: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct pairs of an id below ``size`` and a time, and the position of each query's pair."""
    keys, position = (moment * size + ids).unique(return_inverse=True)
    return keys % size, times[keys // size], position


def _rows(hidden: Tensor | None, rows: Tensor) -> Tensor | None:
    return None if hidden is None else hidden[rows]


class HistoryFeatures:
    """Turns queries into :class:`Features`, by looking up stored :class:`~tgkg.data.Traces`.

    Args:
        history: The facts. For forecasting, only those before a query's time are read.
        named: The number of names that fix the words, or 0 to ignore names.
        links: The strongest (s, r′, o) kept for a query. Those with r′ = r are kept eight times as deep.
        hops: The strongest neighbours of s from which walks go on, with half as many similar names.
        window: The facts that a walk may follow from each.
    """

    def __init__(
        self, history: History, named: int = 0, links: int = 256, hops: int = 32, window: int = 64
    ) -> None:
        self.history, self.most_links, self.tables = history, links, TraceTables(history)
        self.reach = Reach(history, self.tables, named, hops, window)

    @torch.no_grad()
    def __call__(
        self,
        subject: Tensor,
        relation: Tensor,
        time: Tensor,
        hidden: Tensor | None = None,
        choose: Callable[[Tensor], Tensor] | None = None,
    ) -> Features:
        """The features of a batch, which should hold few distinct times.

        Args:
            subject: Each query's subject.
            relation: Its relation.
            time: Its step.
            hidden: For each query, an entry of the history to treat as absent, along with its inverse.
            choose: Takes the entities that the subjects have met, and returns the distinct entities to use
                as columns, those included. By default all are used.
        """
        with torch.autocast(subject.device.type, enabled=False):
            return self._features(subject, relation, time, hidden, choose)

    def _features(
        self,
        subject: Tensor,
        relation: Tensor,
        time: Tensor,
        hidden: Tensor | None,
        choose: Callable[[Tensor], Tensor] | None,
    ) -> Features:
        tables, size, relations = self.tables, self.history.num_entities, self.history.num_relations
        times, moment = time.unique(return_inverse=True)
        # Queries with one subject and time share a *source*, unless each hides a fact of its own.
        every = torch.arange(len(subject), device=subject.device)
        source, when, source_of = (
            _shared(subject, moment, times, size) if hidden is None else (subject, time, every)
        )
        owner, other, link_relation, traces = tables.triples(source, when, hidden)
        met, met_of = (owner * size + other).unique_consecutive(return_inverse=True)
        met_traces, link_values = add_rows(traces, met_of, len(met)), squash(traces)
        reached, reach = self.reach(source, when, hidden, met, met_traces)

        query, link = matches(owner, source_of)
        same = link_relation.index_select(0, link) == relation.index_select(0, query)
        asked = add_rows(traces.index_select(0, link[same]), query[same], len(subject))
        mix = add_rows(
            traces @ tables.walks[:, -2], owner * relations + link_relation, len(source) * relations
        )
        place = rank_within(owner, link_values.sum(1)).index_select(0, link)
        kept = (place < self.most_links * (1 + (_DEEPER - 1) * same)).nonzero()[:, 0]
        query, link, stride = query[kept], link[kept], max(len(met), 1)
        pairs, pair_of = (query * stride + met_of[link]).unique_consecutive(return_inverse=True)
        pair_query, pair_met = pairs // stride, pairs % stride
        is_used = torch.zeros_like(owner).index_fill_(0, link, 1)  # most of a hub's links were just cut
        used, link = is_used.nonzero()[:, 0], is_used.cumsum(0).sub_(1).index_select(0, link)

        entity, found = met[pair_met] % size, torch.searchsorted(reached, met).clamp_(max=len(reached) - 1)
        of_met = [
            squash(met_traces),
            squash(tables.lookup("entity", met % size, when[met // size], _rows(hidden, met // size))),
            reach.index_select(0, found) * (reached[found] == met).unsqueeze(1),
        ]
        as_answer = [
            squash(
                tables.lookup(
                    "answer", by[pair_query] * size + entity, time[pair_query], _rows(hidden, pair_query)
                )
            )
            for by in (relation, self.history.inverse(relation))
        ]
        pair_values = torch.cat([torch.cat(of_met, dim=1).index_select(0, pair_met), *as_answer], dim=1)
        columns = _Columns(None if choose is None else choose(entity), self.history)
        return Features(
            context=squash(torch.cat([asked, add_rows(traces, owner, len(source))[source_of]], dim=1)),
            mix=squash(mix).view(-1, relations).index_select(0, source_of),
            pairs=Cells(pair_query, columns.of(entity), pair_met, pair_values),
            links=Cells(query, pair_of, link, link_values.index_select(0, used)),
            link_relation=link_relation.index_select(0, used),
            answers=self._answers(*_shared(relation, moment, times, relations), columns),
            reach=columns.cells(source_of, reached // size, reached % size, reach),
            activity=tables.activity(columns.chosen, times),
            moment=moment,
            fixes=None if hidden is None else columns.cells(every, *tables.fixes(relation, time, hidden)),
            columns=columns.chosen,
        )

    def _answers(self, relation: Tensor, time: Tensor, group_of: Tensor, columns: _Columns) -> Cells:
        """The traces of (r, o), looked up once for each distinct relation and time."""
        traces, size = self.tables.traces["answer"], self.history.num_entities
        group, slot = traces.between(relation * size, (relation + 1) * size, time, columns.chosen)
        entity = traces.keys[slot] % size
        kept = columns.among(entity)
        values = self.tables.broadly(traces.of_slots(slot[kept], time[group[kept]]))
        return columns.cells(group_of, group[kept], entity[kept], values)
