"""What the subjects of a batch have done. It is looked up once, and every input reads it.

For a query (s, r, ?, t), each step narrows or widens the one before:

- A *source* is a distinct (s, t). Queries that share one share its look-ups.
- A *link* is a source's (s, r′, o) that has a fact.
- A source has *met* each o of its links.
- A *reading* is a query with one link of its source.
- A *pair* is a query with the o of one of its strongest readings.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from tgkg.data.features.cells import Cells
from tgkg.data.features.reach import Reach
from tgkg.data.features.seasons import Seasons
from tgkg.data.features.tables import Links, Met, TraceTables, squash
from tgkg.data.index import add_rows, matches, rank_within

_DEEPER = 8  # how much further down the ranking links with the query's own relation are kept


class Groups(NamedTuple):
    """The distinct pairs of an id and a time among the queries."""

    id: Tensor  # [groups]: a subject or a relation
    time: Tensor  # [groups]
    moment: Tensor  # [groups]: a position among the batch's times
    of_query: Tensor  # [queries]


class Queries:
    """A batch of (subject, relation, ?, time). Each may have an entry of the history ``hidden`` from it.

    Traces are read at ``time``. The step that is ``asked`` may be a later one. A *moment* is a distinct
    pair of that step and of any ``part``.
    """

    def __init__(
        self,
        subject: Tensor,
        relation: Tensor,
        time: Tensor,
        hidden: Tensor | None,
        asked: Tensor,
        part: Tensor | None,
    ) -> None:
        self.subject = subject
        self.relation = relation
        self.time = time
        self.hidden = hidden
        self.asked, self.moment = asked.unique(return_inverse=True)
        if part is not None:
            keys, self.moment = (part * len(self.asked) + self.moment).unique(return_inverse=True)
            self.asked = self.asked[keys % len(self.asked)]
        self.times = torch.empty_like(self.asked).scatter_(0, self.moment, time)  # time is times[moment]

    def __len__(self) -> int:
        return len(self.subject)

    def grouped_by(self, ids: Tensor, size: int) -> Groups:
        """The queries by their time and their ``ids``, which are below ``size``."""
        keys, of_query = (self.moment * size + ids).unique(return_inverse=True)
        return Groups(keys % size, self.times[keys // size], keys // size, of_query)

    def each_alone(self) -> Groups:
        """A group for each query, under its subject."""
        return Groups(
            self.subject, self.time, self.moment, torch.arange(len(self), device=self.subject.device)
        )

    def hidden_from(self, query: Tensor) -> Tensor | None:
        """The hidden entry of each of these queries."""
        return None if self.hidden is None else self.hidden[query]


class Readings(NamedTuple):
    """Every link of each query's source."""

    query: Tensor  # [readings], in order
    link: Tensor  # [readings]
    is_asked: Tensor  # [readings]: whether r′ is the query's r


class Pairs(NamedTuple):
    """The candidates that get more than the cheap score."""

    query: Tensor  # [pairs], in order
    met: Tensor  # [pairs]: a position in Met
    entity: Tensor  # [pairs]


class Surroundings:
    """The look-ups of one batch.

    Attributes:
        kept_links: The strongest readings. A cell's ``column`` is a position in ``pairs``.
        kept_relations: The r′ of each row of ``kept_links.values``.
    """

    def __init__(
        self, queries: Queries, tables: TraceTables, reach: Reach, most_links: int, seasons: Seasons | None
    ) -> None:
        self.queries = queries
        self.seasons = seasons
        self.phases = None if seasons is None else seasons.phases(queries.asked)  # [cycles, times]
        self.tables = tables
        self.history = tables.history
        if queries.hidden is None:
            self.sources = queries.grouped_by(queries.subject, self.history.num_entities)
        else:  # each query sees another history, so sources and queries are the same
            self.sources = queries.each_alone()
        self.links: Links = tables.links(self.sources.id, self.sources.time, queries.hidden)
        self.met = self._met()
        self.reached = reach(self.sources.id, self.sources.time, queries.hidden, self.met)
        self.readings = self._readings()
        self.pairs, self.kept_links, self.kept_relations = self._strongest(most_links)

    def _met(self) -> Met:
        size = self.history.num_entities
        keys, of_link = (self.links.source * size + self.links.object).unique_consecutive(return_inverse=True)
        return Met(keys, keys // size, keys % size, add_rows(self.links.traces, of_link, len(keys)), of_link)

    def _readings(self) -> Readings:
        query, link = matches(self.links.source, self.sources.of_query)
        is_asked = self.links.relation.index_select(0, link) == self.queries.relation.index_select(0, query)
        return Readings(query, link, is_asked)

    def _strongest(self, most_links: int) -> tuple[Pairs, Cells, Tensor]:
        """Keeps each query's strongest readings, so that a hub costs about what other subjects do."""
        strength = squash(self.links.traces)  # [links, channels]
        place = rank_within(self.links.source, strength.sum(1))  # [links]: 0 for a source's strongest
        depth = most_links * (1 + (_DEEPER - 1) * self.readings.is_asked)  # [readings]
        kept = (place.index_select(0, self.readings.link) < depth).nonzero()[:, 0]
        query = self.readings.query[kept]  # [kept]
        link = self.readings.link[kept]  # [kept]

        stride = max(len(self.met.key), 1)
        keys, pair = (query * stride + self.met.of_link[link]).unique_consecutive(return_inverse=True)
        met = keys % stride  # [pairs]
        pairs = Pairs(keys // stride, met, self.met.entity[met])

        # Most of a hub's links were just cut. Only the others become rows.
        is_used = torch.zeros_like(self.links.source).index_fill_(0, link, 1)  # [links]
        used = is_used.nonzero()[:, 0]  # [rows]
        row = is_used.cumsum(0).sub_(1).index_select(0, link)  # [kept]
        cells = Cells(query, pair, row, strength.index_select(0, used))
        return pairs, cells, self.links.relation.index_select(0, used)
