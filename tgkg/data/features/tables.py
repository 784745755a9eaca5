"""The traces of a history's triples, answers and entities, with any one fact hidden."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from tgkg.data.features.traces import Decay, Traces
from tgkg.data.history import History

SCALES = {"forecast": (0.5, 2, 7, 30, 120, math.inf), "complete": (1.5, 5, 15, 60, math.inf)}
_MIX_WALK = -2  # the mix of relations fades as the slowest walk that fades at all

Sums = tuple[list[int], ...]


class Channels(NamedTuple):
    """The channels of a task's traces, perhaps with the ``endpoints`` of a :class:`Decay`.

    Walks, and the broad traces that every candidate has, each use a few sums of them.
    """

    task: str
    endpoints: bool = False

    def decay(self, unit: float = 1.0, device: torch.device | str = "cpu") -> Decay:
        return Decay(SCALES[self.task], unit, self.task == "complete", torch.device(device), self.endpoints)

    @property
    def walks(self) -> Sums:
        if self.task == "forecast":
            return [1], [3], [5]
        return *self._meets, [0], [0, 1, 6], [0, 3, 8], [0, 5, 10]

    @property
    def broad(self) -> Sums:
        if self.task == "forecast":
            return [0], [1], [2], [3], [4], [5]
        return *self._meets, [0], [1, 6], [3, 8], [5, 10]

    @property
    def _meets(self) -> Sums:
        return ([11], [12]) if self.endpoints else ()


def squash(traces: Tensor, gain: float = 4.0) -> Tensor:
    """``log(1 + gain · x) / 2``."""
    return (traces * gain).log1p_().mul_(0.5)


class Links(NamedTuple):
    """The (s, r′, o) that have a fact, for some sources (s, t). They are sorted by source, o and r′."""

    source: Tensor  # [links]
    object: Tensor  # [links]
    relation: Tensor  # [links]
    traces: Tensor  # [links, channels]


class Met(NamedTuple):
    """The distinct (source, o) of some :class:`Links`."""

    key: Tensor  # [met]: source * entities + o, in order
    source: Tensor  # [met]
    entity: Tensor  # [met]
    traces: Tensor  # [met, channels]: the sum over the links
    of_link: Tensor  # [links]


def _triples(history: History) -> Tensor:
    pair = history.subject * history.num_entities + history.object
    return pair * history.num_relations + history.relation


def _answers(history: History) -> Tensor:
    return history.relation * history.num_entities + history.object


class TraceTables:
    """Looks up traces in the tables ``triple`` of (s, o, r), ``answer`` of (r, o), and ``entity`` of (o).

    ``hidden`` always names, for each row, an entry that is left out with its inverse.
    """

    def __init__(self, history: History, channels: Channels) -> None:
        self.history = history
        self.channels = channels
        self.decay = channels.decay(history.unit, history.device)
        self.walk_channels = self._sums(channels.walks)  # [channels, walks]
        self.mix_channels = self.walk_channels[:, _MIX_WALK]  # [channels]
        self._broad_channels = self._sums(channels.broad)  # [channels, broad]
        self.traces: dict[str, Traces] = {}
        self.keys_of: dict[str, Callable[[], Tensor]] = {}  # each gives [entries]
        self._kept_keys: dict[str, Tensor] = {}  # they are large, and needed only to hide facts
        self.add("triple", partial(_triples, history))
        self.add("answer", partial(_answers, history))
        self.add("entity", partial(getattr, history, "object"))
        self._last_activity: tuple[Tensor, Tensor] | None = None  # times, and all entities' traces at them

    def add(self, table: str, keys_of: Callable[[], Tensor]) -> None:
        """Makes one more table, from a function that gives a key for each entry."""
        self.keys_of[table] = keys_of
        self.traces[table] = Traces(keys_of(), *self.history.bounds, self.decay)

    def _sums(self, groups: Sums) -> Tensor:
        """The matrix that adds up each group of channels."""
        identity = torch.eye(self.decay.channels, device=self.history.device)
        return torch.stack([identity[channels].sum(0) for channels in groups], dim=1)

    def broadly(self, traces: Tensor) -> Tensor:
        """The squashed broad channels of ``traces``."""
        return squash(traces @ self._broad_channels)

    def _without(
        self, hidden: Tensor | None, table: str, keys: Tensor, time: Tensor, traces: Tensor
    ) -> Tensor:
        """Takes the hidden facts out of the ``traces`` of ``keys``, in place."""
        if hidden is None:
            return traces
        if table not in self._kept_keys:
            self._kept_keys[table] = self.keys_of[table]()
        own_key = self._kept_keys[table][hidden]
        inverse_key = self._kept_keys[table][self.history.twin[hidden]]
        copies = (keys == own_key).long() + (keys == inverse_key)  # [rows]: how often a trace counts its fact
        changed = copies.nonzero()[:, 0]
        start, end = (bound[hidden[changed]] for bound in self.history.bounds)
        counted = copies[changed, None] * self.decay(start, end, time[changed])  # [changed, channels]
        traces[changed] = (traces[changed] - counted).clamp_(min=0)
        return traces

    def lookup(self, table: str, keys: Tensor, time: Tensor, hidden: Tensor | None) -> Tensor:
        """The traces ``[keys, channels]`` in one table."""
        return self._without(hidden, table, keys, time, self.traces[table].of_keys(keys, time))

    def links(self, subject: Tensor, time: Tensor, hidden: Tensor | None) -> Links:
        """The links of each source: a ``subject`` at a ``time``."""
        triples = self.traces["triple"]
        relations = self.history.num_relations
        span = self.history.num_entities * relations  # the keys of one subject
        source, slot = triples.between(subject * span, (subject + 1) * span, time)
        keys = triples.keys.index_select(0, slot)
        time = time.index_select(0, source)
        hidden = None if hidden is None else hidden[source]
        traces = self._without(hidden, "triple", keys, time, triples.of_slots(slot, time))
        # The channels that never decay count whole facts. A link whose only fact is hidden has none.
        kept = (traces.sum(1) > 0.5).nonzero()[:, 0]
        keys = keys[kept] % span
        return Links(source[kept], keys // relations, keys % relations, traces.index_select(0, kept))

    def activity(self, entities: Tensor | None, times: Tensor) -> Tensor:
        """The broad traces ``[times, entities, broad]`` of some entities, or of all, which are then kept."""
        if entities is None:
            last = self._last_activity  # read once, as another thread may replace it
            if last is None or not torch.equal(last[0], times):
                every = torch.arange(self.history.num_entities, device=times.device)
                last = self._last_activity = times, self.activity(every, times)
            return last[1].clone()
        keys = entities.repeat(len(times))  # [times * entities]
        traces = self.traces["entity"].of_keys(keys, times.repeat_interleave(len(entities)))
        return self.broadly(traces).view(len(times), len(entities), -1)

    def fixes(self, relation: Tensor, time: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What hiding changes in the broad traces of (r, o) and (o), which queries share.

        Returns:
            For both ends of each hidden fact: the query, the entity, and the two changes side by side.
        """
        ends = torch.stack([self.history.object[hidden], self.history.subject[hidden]], dim=1)  # [queries, 2]
        query = torch.arange(len(hidden), device=hidden.device).repeat_interleave(2)  # [2 * queries]
        entity = ends.flatten()

        def change(table: str, keys: Tensor) -> Tensor:
            shared = self.traces[table].of_keys(keys, time[query])
            own = self._without(hidden[query], table, keys, time[query], shared.clone())
            return self.broadly(own) - self.broadly(shared)

        answer_keys = relation[query] * self.history.num_entities + entity
        changes = torch.cat([change("answer", answer_keys), change("entity", entity)], dim=1)
        changes[1::2] *= (ends[:, 0] != ends[:, 1]).unsqueeze(1)  # a loop's one end is changed once
        return query, entity, changes
