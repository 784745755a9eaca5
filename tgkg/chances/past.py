"""What the facts before an origin say about a pair (subject, relation) or a whole fact.

Times here are ticks, and all tensors are on the CPU. A *pair* is ``subject * relations + relation``, with
inverse relations. A *fact* is ``pair * entities + object``, in the table's own direction.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tgkg.chances.ticks import Ticks
from tgkg.data.facts import Facts, first_of_each
from tgkg.data.features.traces import Decay, Traces
from tgkg.data.index import TimeIndex, distinct

SCALES = (0.5, 2.0, 7.0, 30.0, 120.0, float("inf"))  # in median gaps
WIDTH = len(SCALES) + 1  # of one stream's inputs
LIFTS = 6  # two cycles, for all facts, the relation and the key itself
_PHASES = 24
_PRIOR_FACTS = 4.0  # with which a key follows its parent's calendar
_LEAST_RATE = 1e-4


class Stream:
    """The facts under each key of one kind: their decayed counts, and their counts by phase.

    Args:
        key: That of each fact, perhaps for several copies of the facts in turn.
        tick: That of each fact.
        decay: The scales.
        phases: ``[cycles, facts]``, if :meth:`in_phase` is wanted.
        weight: The facts that each entry stands for, if not one.
    """

    def __init__(
        self,
        key: Tensor,
        tick: Tensor,
        decay: Decay,
        phases: Tensor | None = None,
        weight: Tensor | None = None,
    ) -> None:
        copies = len(key) // max(len(tick), 1)
        tick = tick.repeat(copies)
        self.traces = Traces(key, tick, tick, decay, weight)
        self._by_phase: list[tuple[TimeIndex, Tensor | None]] = []
        for phase in () if phases is None else phases:
            index = TimeIndex(distinct(key)[1] * _PHASES + phase.repeat(copies), tick)
            order = index.take_order()
            self._by_phase.append((index, None if weight is None else F.pad(weight[order].cumsum(0), (1, 0))))

    def before(self, key: Tensor, origin: Tensor) -> Tensor:
        """The decayed counts ``[keys, scales]``. The last is the plain count."""
        return self.traces.of_keys(key, origin)

    def count(self, key: Tensor, start: Tensor, stop: Tensor) -> Tensor:
        """The entries of each key from ``start`` to before ``stop``. The arguments broadcast."""
        slot, is_key = self.traces.find(key.contiguous())
        return (self.traces.by_time.position(slot, stop) - self.traces.by_time.position(slot, start)) * is_key

    def in_phase(self, key: Tensor, origin: Tensor, phases: Tensor) -> Tensor:
        """The facts ``[cycles, keys, leads]`` before ``origin [keys]`` in each of the ``phases``."""
        slot, is_key = (part.unsqueeze(1) for part in self.traces.find(key))
        counts = []
        for (index, totals), phase in zip(self._by_phase, phases, strict=True):
            group = slot * _PHASES + phase
            start, stop = index.start(group), index.position(group, origin.unsqueeze(1))
            counts.append((stop - start if totals is None else totals[stop] - totals[start]) * is_key)
        return torch.stack(counts)

    def seen_before(self, origin: int) -> Tensor:
        """The keys with a fact before ``origin``."""
        return self.traces.keys[self.traces.earliest < origin]


class Inputs(NamedTuple):
    """What a network reads of some keys at their origins, about the ticks that lie some leads ahead."""

    history: Tensor  # [keys, inputs]
    relation: Tensor  # [keys]
    usual: Tensor  # [keys]: the logarithm of the key's own recent rate
    lead: Tensor  # [keys or 1, leads]
    lifts: Tensor  # [keys, leads, LIFTS]

    def take(self, rows: Tensor) -> "Inputs":
        """The chosen keys."""
        return Inputs(*(part if len(part) == 1 else part.index_select(0, rows) for part in self))


class Past:
    """Indexes facts, with steps for times, so that any origin sees only those before it.

    Args:
        facts: Point facts.
        num_entities: The number of entities.
        num_relations: The number of relations, without inverses.
        ticks: The run's ticks.
    """

    def __init__(self, facts: Facts, num_entities: int, num_relations: int, ticks: Ticks) -> None:
        self.num_entities = num_entities
        self.num_forward_relations = num_relations
        self.num_relations = 2 * num_relations
        self.ticks = ticks
        self.decay = Decay(tuple(scale * ticks.gap for scale in SCALES), 1, False, torch.device("cpu"))
        tick = (facts.time - ticks.first) // ticks.size
        rows = first_of_each([tick, *facts.triple])
        rows = rows[tick[rows] >= 0]
        subject, relation, object_, self.tick = (
            torch.from_numpy(column[rows]) for column in (*facts.triple, tick)
        )
        distinct_ticks, place = np.unique(tick[rows], return_inverse=True)
        phase_table = torch.from_numpy(ticks.phases(distinct_ticks))  # [cycles, distinct ticks]
        phases = phase_table[:, place]

        def tallied(key: Tensor) -> Stream:
            """For few keys: one entry for all of a key's facts in a tick."""
            stride = len(distinct_ticks)
            cells, counts = (key * stride + torch.from_numpy(place)).unique(return_counts=True)
            at = cells % max(stride, 1)
            return Stream(
                cells // max(stride, 1),
                torch.from_numpy(distinct_ticks)[at],
                self.decay,
                phase_table[:, at],
                counts,
            )

        self.key = self.fact(subject, relation, object_)
        self.facts = Stream(self.key, self.tick, self.decay, phases)
        self.pairs = Stream(torch.cat(self.ends(self.key)), self.tick, self.decay, phases)
        self.entities = Stream(torch.cat([subject, object_]), self.tick, self.decay)
        self.meetings = Stream(self.meeting(subject, object_), self.tick, self.decay)
        self.relations = tallied(relation)
        self.everything = tallied(torch.zeros_like(self.key))

    def fact(self, subject: Tensor, relation: Tensor, target: Tensor) -> Tensor:
        """The fact that a query and its answer make, if need be by turning an inverse round."""
        inverse = relation >= self.num_forward_relations
        pair = (
            torch.where(inverse, target, subject) * self.num_relations + relation % self.num_forward_relations
        )
        return pair * self.num_entities + torch.where(inverse, subject, target)

    def rows_in(self, window: range) -> slice:
        """Where some ticks lie in ``key`` and ``tick``."""
        return slice(*torch.searchsorted(self.tick, torch.tensor([window.start, window.stop])).tolist())

    def facts_in(self, window: range) -> Tensor:
        """The distinct facts of some ticks."""
        return self.key[self.rows_in(window)].unique()

    def triple(self, fact: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The subject, relation and object of each fact."""
        pair = fact // self.num_entities
        return pair // self.num_relations, pair % self.num_relations, fact % self.num_entities

    def ends(self, fact: Tensor) -> tuple[Tensor, Tensor]:
        """The pair that asks for each fact's object, and the one that asks for its subject."""
        _, relation, object_ = self.triple(fact)
        return fact // self.num_entities, object_ * self.num_relations + relation + self.num_forward_relations

    def meeting(self, one: Tensor, other: Tensor) -> Tensor:
        """The key of two entities, in either order."""
        return torch.minimum(one, other) * self.num_entities + torch.maximum(one, other)

    def rates(self, counts: Tensor, origin: Tensor) -> Tensor:
        """Decayed ``counts [keys, scales]`` as facts a tick."""
        age = origin.clamp(min=1).unsqueeze(1)
        rates = self.decay.rates
        return counts / torch.where(rates < 0, (rates * age).expm1() / rates.expm1(), age)

    def _described(self, counts: Tensor, origin: Tensor) -> Tensor:
        overall = ((counts[:, -1:] + 0.1) / origin.clamp(min=1).unsqueeze(1)).log()
        return torch.cat([(4 * counts).log1p(), overall], dim=1) / 4  # [keys, WIDTH]

    def _exposure(self, origin: Tensor, phases: Tensor) -> Tensor:
        """The share ``[cycles, keys, leads]`` of the ticks before each origin that have these phases."""
        sampled = np.unique(
            np.linspace(0, int(origin.max()), min(int(origin.max()) + 1, 100_003)).astype(np.int64)
        )
        position = torch.searchsorted(torch.from_numpy(sampled), origin).unsqueeze(1)  # [keys, 1]
        shares = []
        for earlier, phase in zip(self.ticks.phases(sampled), phases, strict=True):
            so_far = np.vstack([np.zeros(_PHASES), np.eye(_PHASES)[earlier].cumsum(0)])  # [ticks + 1, phases]
            shares.append(torch.from_numpy(so_far).float()[position, phase] / position.clamp(min=1))
        return torch.stack(shares)

    def _inputs(
        self, streams: list[tuple[Stream, Tensor]], relation: Tensor, origin: Tensor, lead: Tensor
    ) -> Inputs:
        """The first of the ``streams`` is the keys' own."""
        forward = relation % self.num_forward_relations
        streams = [*streams, (self.relations, forward), (self.everything, torch.zeros_like(relation))]
        counts = [stream.before(key, origin) for stream, key in streams]
        history = torch.cat([self._described(part, origin) for part in counts], dim=1)
        usual = (self.rates(counts[0], origin)[:, 2:].mean(1) + _LEAST_RATE).log()

        # How much busier than usual each phase has been: for all facts, then the relation, then the key.
        shared = len(lead) == 1 and bool((origin == origin[0]).all())
        phases = torch.from_numpy(
            self.ticks.phases(((origin[:1] if shared else origin).unsqueeze(1) + lead).numpy())
        )
        exposure = self._exposure(origin[:1] if shared else origin, phases)
        ratios = [torch.ones(())]
        for level in (-1, -2, 0):
            stream, key = streams[level]
            total = counts[level][:, -1:]
            in_phase = stream.in_phase(key, origin, phases) / exposure.clamp(min=1e-6)
            ratio = (in_phase + _PRIOR_FACTS * ratios[-1]) / (total + _PRIOR_FACTS)
            ratios.append(torch.where(exposure > 0, ratio, 1))
        lifts = torch.cat([(child / parent).log() for parent, child in pairwise(ratios)])
        return Inputs(history, relation, usual, lead, lifts.permute(1, 2, 0))

    def of_pairs(self, pair: Tensor, origin: Tensor, lead: Tensor) -> Inputs:
        """The inputs of the network that gives a pair's rate."""
        streams = [(self.pairs, pair), (self.entities, pair // self.num_relations)]
        return self._inputs(streams, pair % self.num_relations, origin, lead)

    def of_facts(self, fact: Tensor, origin: Tensor, lead: Tensor) -> Inputs:
        """The inputs of the network that gives a known fact's chance to recur."""
        subject, relation, object_ = self.triple(fact)
        streams = [(self.facts, fact), (self.meetings, self.meeting(subject, object_))]
        streams += [(self.pairs, pair) for pair in self.ends(fact)]
        streams += [(self.entities, subject), (self.entities, object_)]
        return self._inputs(streams, relation, origin, lead)
