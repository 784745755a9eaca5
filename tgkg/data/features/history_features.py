"""From a batch of queries to all of its inputs."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from tgkg.data.calendar import Calendar
from tgkg.data.features import inputs
from tgkg.data.features.cells import Cells, Columns
from tgkg.data.features.reach import Reach
from tgkg.data.features.seasons import Seasons
from tgkg.data.features.surroundings import Queries, Surroundings
from tgkg.data.features.tables import Channels, TraceTables
from tgkg.data.history import History


class Features(NamedTuple):
    """The inputs of a batch of queries (s, r, ?, t). All traces are squashed.

    Args:
        context: ``[queries, width]``: the traces of (s, r) and of (s).
        mix: ``[queries, relations]``: how much s has had of each relation.
        pairs: For entities o that s has met: the traces of (s, o) and (o), ``reach``, and the traces of
            (r, o) and (o, r). Its ``values`` have a row for each cell.
        links: The trace of each (s, r′, o). Here ``column`` is a position in ``pairs``.
        link_relation: The r′ of each row of ``links.values``.
        answers: The broad trace of (r, o), and its lift in each cycle.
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

    def split(self, sizes: list[int]) -> list["Features"]:
        """The features of consecutive parts of the queries, with one wait for the device."""
        if len(sizes) == 1:
            return [self]
        queries = torch.arange(len(self.moment), device=self.moment.device)
        starts = list(accumulate(sizes, initial=0))
        edges = self.moment.new_tensor(starts)
        moments = Cells(queries, queries, self.moment, self.activity)
        by_cell = self.pairs._replace(row=torch.arange(len(self.pairs.row), device=queries.device))
        fields = [moments, by_cell, self.links, self.answers, self.reach, *filter(None, [self.fixes])]
        bounds = torch.stack([cells.bounds(edges) for cells in fields], dim=1).tolist()  # [parts, fields, 4]
        parts = []
        for (start, stop), found in zip(pairwise(starts), bounds, strict=True):
            moment, pairs, links, answers, reach, *fixes = (
                cells.part(start, *inside) for cells, inside in zip(fields, found, strict=True)
            )
            first_pair = found[1][0]
            parts.append(
                Features(
                    context=self.context[start:stop],
                    mix=self.mix[start:stop],
                    pairs=pairs,
                    links=links._replace(column=links.column - first_pair),
                    link_relation=self.link_relation[slice(*found[2][2:])],
                    answers=answers,
                    reach=reach,
                    activity=moment.values,
                    moment=moment.row,
                    fixes=fixes[0] if fixes else None,
                    columns=self.columns,
                )
            )
        return parts


class HistoryFeatures:
    """Turns queries into :class:`Features`, by looking up stored :class:`~tgkg.data.Traces`.

    Args:
        history: The facts. For forecasting, only those before a query's time are read.
        named: The number of names that fix the words, or 0 to ignore names.
        links: The strongest (s, r′, o) kept for a query. Those with r′ = r are kept eight times as deep.
        hops: The strongest neighbours of s from which walks go on, with half as many similar names.
        window: The facts that a walk may follow from each.
        peers: Whether to walk a third hop, from the entities that have most in common with s.
        cycles: Any of ``"hour"``, ``"weekday"`` and ``"month"``, for a forecast.
        calendar: What their steps mean. By default the history's.
        endpoints: For completion, whether traces also count the facts that start or end at the very time.
    """

    def __init__(
        self,
        history: History,
        named: int = 0,
        links: int = 256,
        hops: int = 32,
        window: int = 64,
        peers: bool = False,
        cycles: tuple[str, ...] = (),
        calendar: Calendar | None = None,
        endpoints: bool = False,
    ) -> None:
        self.history = history
        self.most_links = links
        self.tables = TraceTables(history, Channels(history.task, endpoints))
        self.reach = Reach(history, self.tables, named, hops, window, peers)
        self.design = inputs.Design(self.tables.channels, cycles, peers)
        self.seasons = Seasons(self.tables, calendar or history.calendar, cycles) if cycles else None

    @torch.no_grad()
    def __call__(
        self,
        subject: Tensor,
        relation: Tensor,
        time: Tensor,
        hidden: Tensor | None = None,
        choose: Callable[[Tensor], Tensor] | None = None,
        lead: int | Tensor = 0,
        part: Tensor | None = None,
    ) -> Features:
        """The features of a batch, which should hold few distinct times.

        Args:
            subject: Each query's subject.
            relation: Its relation.
            time: Its step.
            hidden: For each query, an entry of the history to treat as absent, along with its inverse.
            choose: Takes the entities that the subjects have met, and returns the distinct entities to use
                as columns, those included. By default all are used.
            lead: With cycles, the steps before each query's time whose facts are not read.
            part: For :meth:`Features.split`, each query's part, in order. A part has one lead.
        """
        with torch.autocast(subject.device.type, enabled=False):
            origin = time if self.seasons is None else self.seasons.origin(time, lead)
            queries = Queries(subject, relation, origin, hidden, time, part)
            around = Surroundings(queries, self.tables, self.reach, self.most_links, self.seasons)
            pairs = around.pairs
            columns = Columns(None if choose is None else choose(pairs.entity), self.history.num_entities)
            pair_values = inputs.side_by_side(inputs.PAIR_INPUTS, around, self.design)
            return Features(
                context=inputs.side_by_side(inputs.CONTEXT_INPUTS, around, self.design),
                mix=inputs.relation_mix(around),
                pairs=Cells(pairs.query, columns.of(pairs.entity), pairs.met, pair_values),
                links=around.kept_links,
                link_relation=around.kept_relations,
                answers=inputs.answers(around, columns),
                reach=inputs.reach(around, columns),
                activity=inputs.activity(around, columns),
                moment=queries.moment,
                fixes=inputs.fixes(around, columns),
                columns=columns.chosen,
            )
