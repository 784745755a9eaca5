"""Trace's inputs for queries (s, r, ?, t) and candidates o: one function and one width each.

To add an input of a query or of a pair, write its function and list it in :data:`CONTEXT_INPUTS` or
:data:`PAIR_INPUTS`. The network takes its sizes from :func:`widths`. A run that was saved without the input
must still load without it: see ``store/upgrade.py``.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.data.calendar import CYCLES
from tgkg.data.features.cells import Cells, Columns
from tgkg.data.features.reach import reach_width
from tgkg.data.features.seasons import LIFTS
from tgkg.data.features.surroundings import Surroundings
from tgkg.data.features.tables import Channels, squash
from tgkg.data.index import add_rows, places

_FURTHEST = 4.0  # the logarithm of a distance ahead, past which training has seen none


class Design(NamedTuple):
    """Which inputs a network has: traces, those of some ``cycles``, and perhaps a walk through peers."""

    channels: Channels
    cycles: tuple[str, ...] = ()
    peers: bool = False


class Input(NamedTuple):
    """How to read an input for a batch, and its width, which is 0 where it does not apply."""

    read: Callable[[Surroundings], Tensor]
    width: Callable[[Design], int]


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
    found = places(reached.key, around.met.key).clamp_(max=len(reached.key) - 1)  # [met]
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


def calendar(around: Surroundings) -> Tensor:
    """``[queries, phases + 1]``: the hour, weekday and month that are asked, and how far ahead that is."""
    assert around.seasons is not None and around.phases is not None
    queries = around.queries
    phases = [
        F.one_hot(phase, CYCLES[cycle][0])
        for cycle, phase in zip(around.seasons.cycles, around.phases, strict=True)
    ]
    ahead = ((queries.asked - queries.times) / around.history.unit).log1p().clamp_(max=_FURTHEST)
    return torch.cat([*phases, ahead.unsqueeze(1)], dim=1).index_select(0, queries.moment)


def pair_seasons(around: Surroundings) -> Tensor:
    """``[pairs, cycles * LIFTS]``: how much more usual (s, r, o) has been at the phases that are asked."""
    assert around.seasons is not None and around.phases is not None
    queries, history, query = around.queries, around.history, around.pairs.query
    pair = queries.subject[query] * history.num_entities + around.pairs.entity
    keys = pair * history.num_relations + queries.relation[query]
    phases = around.phases[:, queries.moment]
    return around.seasons.of_triples(keys, query, queries.time, phases, queries.hidden)


def _trace(design: Design) -> int:
    return design.channels.decay().channels


def _reach(design: Design) -> int:
    return reach_width(design.channels, design.peers)


def _phases(design: Design) -> int:
    return sum(CYCLES[cycle][0] for cycle in design.cycles) + bool(design.cycles)


def _lifts(design: Design) -> int:
    return LIFTS * len(design.cycles)


# Saved weights depend on the order, so a new input goes last.
CONTEXT_INPUTS = (
    Input(subject_in_relation, _trace),
    Input(subject_activity, _trace),
    Input(calendar, _phases),
)
PAIR_INPUTS = (
    Input(pair_activity, _trace),
    Input(candidate_activity, _trace),
    Input(pair_reach, _reach),
    Input(candidate_as_answer, _trace),
    Input(candidate_as_subject, _trace),
    Input(pair_seasons, _lifts),
)


def side_by_side(inputs: Sequence[Input], around: Surroundings, design: Design) -> Tensor:
    """The values of all ``inputs``, in one row for each query or pair."""
    return torch.cat([one.read(around) for one in inputs if one.width(design)], dim=1)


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
    """``[rows, broad + cycles]``: the trace and the lifts of (r, o), once for each relation and time."""
    traces = around.tables.traces["answer"]
    size = around.history.num_entities
    asked = around.queries.grouped_by(around.queries.relation, around.history.num_relations)
    group, slot = traces.between(asked.id * size, (asked.id + 1) * size, asked.time, columns.chosen)
    entity = traces.keys.index_select(0, slot).sub_(asked.id.index_select(0, group), alpha=size)
    entity, group, slot = columns.among(entity, group, slot)
    found = traces.of_slots(slot, asked.time.index_select(0, group))
    values = around.tables.broadly(found)
    if around.seasons is not None and around.phases is not None:
        lifts = around.seasons.of_answers(slot, found[:, -1], group, around.phases[:, asked.moment])
        values = torch.column_stack([values, *lifts])
    return columns.cells(asked.of_query, group, entity, values)


def reach(around: Surroundings, columns: Columns) -> Cells:
    """``[rows, reach]``: walks from s and from names like s's, the names' cosine, and whether o is s."""
    size = around.history.num_entities
    key, values = around.reached
    entity, source, values = columns.among(key % size, key // size, values)
    return columns.cells(around.sources.of_query, source, entity, values)


def activity(around: Surroundings, columns: Columns) -> Tensor:
    """``[times, columns, broad]``: the trace of (o) at each distinct time."""
    return around.tables.activity(columns.chosen, around.queries.times)


def fixes(around: Surroundings, columns: Columns) -> Cells | None:
    """``[rows, 2 * broad]``: what hiding a query's fact changes in :func:`answers` and :func:`activity`."""
    queries = around.queries
    if queries.hidden is None:
        return None
    query, entity, changes = around.tables.fixes(queries.relation, queries.time, queries.hidden)
    entity, query, changes = columns.among(entity, query, changes)
    return columns.cells(around.sources.of_query, query, entity, changes)


class Widths(NamedTuple):
    """The widths of the fields of :class:`~tgkg.data.Features`."""

    context: int
    pair: int
    link: int
    broad: int
    reach: int
    cycles: int


def widths(design: Design) -> Widths:
    """The widths for a design."""
    return Widths(
        context=sum(one.width(design) for one in CONTEXT_INPUTS),
        pair=sum(one.width(design) for one in PAIR_INPUTS),
        link=_trace(design),
        broad=len(design.channels.broad),
        reach=_reach(design),
        cycles=len(design.cycles),
    )
