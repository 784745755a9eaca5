"""Trace's inputs for queries (s, r, ?, t) and candidates o: one function and one width each.

To add an input of a query or of a pair, write its function and list it in :data:`CONTEXT_INPUTS` or
:data:`PAIR_INPUTS`. The network takes its sizes from :func:`widths`. A run that was saved without the input
must still load without it: see ``store/upgrade.py``.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tgkg.data.features.cells import Cells, Columns
from tgkg.data.features.reach import reach_width
from tgkg.data.features.surroundings import Surroundings
from tgkg.data.features.tables import broad_width, squash, trace_width
from tgkg.data.index import add_rows


class Input(NamedTuple):
    """How to read an input for a batch, and its width for a task."""

    read: Callable[[Surroundings], Tensor]
    width: Callable[[str], int]


def subject_in_relation(around: Surroundings) -> Tensor:
    """``[queries, trace]``: the trace of (s, r)."""
    query, link, is_asked = around.readings
    traces = around.links.traces.index_select(0, link[is_asked])
    return squash(add_rows(traces, query[is_asked], len(around.queries)))


def subject_activity(around: Surroundings) -> Tensor:
    """``[queries, trace]``: the trace of (s)."""
    by_source = add_rows(around.links.traces, around.links.source, len(around.sources.id))
    return squash(by_source).index_select(0, around.sources.of_query)


def pair_activity(around: Surroundings) -> Tensor:
    """``[pairs, trace]``: the trace of (s, o)."""
    return squash(around.met.traces).index_select(0, around.pairs.met)


def candidate_activity(around: Surroundings) -> Tensor:
    """``[pairs, trace]``: the trace of (o)."""
    met = around.met
    hidden = around.queries.hidden_from(met.source)
    traces = around.tables.lookup("entity", met.entity, around.sources.time[met.source], hidden)
    return squash(traces).index_select(0, around.pairs.met)


def pair_reach(around: Surroundings) -> Tensor:
    """``[pairs, reach]``: :func:`reach` at the pairs, and zeros where o is not reached."""
    reached = around.reached
    found = torch.searchsorted(reached.key, around.met.key).clamp_(max=len(reached.key) - 1)  # [met]
    is_reached = reached.key[found] == around.met.key
    values = reached.values.index_select(0, found) * is_reached.unsqueeze(1)
    return values.index_select(0, around.pairs.met)


def _as_answer_to(relation: Tensor, around: Surroundings) -> Tensor:
    query = around.pairs.query
    keys = relation[query] * around.history.num_entities + around.pairs.entity
    hidden = around.queries.hidden_from(query)
    return squash(around.tables.lookup("answer", keys, around.queries.time[query], hidden))


def candidate_as_answer(around: Surroundings) -> Tensor:
    """``[pairs, trace]``: the trace of (r, o)."""
    return _as_answer_to(around.queries.relation, around)


def candidate_as_subject(around: Surroundings) -> Tensor:
    """``[pairs, trace]``: the trace of (o, r)."""
    return _as_answer_to(around.history.inverse(around.queries.relation), around)


# Saved weights depend on the order, so a new input goes last.
CONTEXT_INPUTS = (
    Input(subject_in_relation, trace_width),
    Input(subject_activity, trace_width),
)
PAIR_INPUTS = (
    Input(pair_activity, trace_width),
    Input(candidate_activity, trace_width),
    Input(pair_reach, reach_width),
    Input(candidate_as_answer, trace_width),
    Input(candidate_as_subject, trace_width),
)


def side_by_side(inputs: Sequence[Input], around: Surroundings) -> Tensor:
    """The values of all ``inputs``, in one row for each query or pair."""
    return torch.cat([one.read(around) for one in inputs], dim=1)


def relation_mix(around: Surroundings) -> Tensor:
    """``[queries, relations]``: how much s has had of each relation."""
    links = around.links
    relations = around.history.num_relations
    amount = links.traces @ around.tables.mix_channels  # [links]
    mix = add_rows(amount, links.source * relations + links.relation, len(around.sources.id) * relations)
    return squash(mix).view(-1, relations).index_select(0, around.sources.of_query)


# The next three exist for every candidate, and make the cheap score. They are never as large as
# queries × entities: the first two are sparse, and the third is shared by the queries of a time.


def answers(around: Surroundings, columns: Columns) -> Cells:
    """``[rows, broad]``: the trace of (r, o), looked up once for each distinct relation and time."""
    traces = around.tables.traces["answer"]
    size = around.history.num_entities
    asked = around.queries.grouped_by(around.queries.relation, around.history.num_relations)
    group, slot = traces.between(asked.id * size, (asked.id + 1) * size, asked.time, columns.chosen)
    entity = traces.keys[slot] % size
    kept = columns.among(entity)
    values = around.tables.broadly(traces.of_slots(slot[kept], asked.time[group[kept]]))
    return columns.cells(asked.of_query, group[kept], entity[kept], values)


def reach(around: Surroundings, columns: Columns) -> Cells:
    """``[rows, reach]``: walks from s and from names like s's, the names' cosine, and whether o is s."""
    size = around.history.num_entities
    key, values = around.reached
    return columns.cells(around.sources.of_query, key // size, key % size, values)


def activity(around: Surroundings, columns: Columns) -> Tensor:
    """``[times, columns, broad]``: the trace of (o) at each distinct time."""
    return around.tables.activity(columns.chosen, around.queries.times)


def fixes(around: Surroundings, columns: Columns) -> Cells | None:
    """``[rows, 2 * broad]``: what hiding a query's fact changes in :func:`answers` and :func:`activity`."""
    queries = around.queries
    if queries.hidden is None:
        return None
    query, entity, changes = around.tables.fixes(queries.relation, queries.time, queries.hidden)
    return columns.cells(around.sources.of_query, query, entity, changes)


class Widths(NamedTuple):
    """The widths of the fields of :class:`~tgkg.data.Features`."""

    context: int
    pair: int
    link: int
    broad: int
    reach: int


def widths(task: str) -> Widths:
    """The widths for a task."""
    return Widths(
        context=sum(one.width(task) for one in CONTEXT_INPUTS),
        pair=sum(one.width(task) for one in PAIR_INPUTS),
        link=trace_width(task),
        broad=broad_width(task),
        reach=reach_width(task),
    )
