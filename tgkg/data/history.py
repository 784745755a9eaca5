"""The facts that a model may read, as tensors on its device."""

import copy
import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tgkg.data import seal
from tgkg.data.calendar import Calendar
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import Facts
from tgkg.data.index import distinct, inverted
from tgkg.data.vocabulary import Vocabulary, words_of

_COLUMNS = ("subject", "relation", "_object", "time", "end", "row", "twin", "edge_attr", "weight")


class Batch(NamedTuple):
    """Training queries (subject, relation, ?, time) with their answers.

    ``entry`` is each fact's position in its :class:`History`, or -1 for padding.
    """

    subject: Tensor
    relation: Tensor
    object: Tensor
    time: Tensor
    entry: Tensor

    def take(self, rows: Tensor | slice) -> "Batch":
        """The chosen rows."""
        return Batch(*(column[rows] for column in self))

    def shuffled(self) -> "Batch":
        """The rows in an order drawn from torch's global CPU generator."""
        return self.take(torch.randperm(len(self.time)).to(self.time.device))

    def split_evenly(self, most: int) -> list["Batch"]:
        """The fewest consecutive batches of about one size, with at most ``most`` rows each."""
        return self.split(math.ceil(len(self.time) / math.ceil(len(self.time) / most)))

    def split(self, sizes: int | list[int]) -> list["Batch"]:
        """Consecutive batches, as :meth:`torch.Tensor.split` cuts them."""
        return [Batch(*columns) for columns in zip(*(column.split(sizes) for column in self), strict=True)]


class History:
    """Facts and their inverses, sorted by time and then by subject.

    A subject query is an object query on the inverse relation, ``relation + num_forward_relations``.
    A forecasting model gets facts of all times here, and must read only those before a query's time.

    Args:
        facts: Facts with steps for times, and no unknown bound.
        names: The name of each entity.
        num_relations: The number of relations, without inverses.
        unit: The median gap between training snapshots. An age is a difference of steps over this.
        task: ``"forecast"`` or ``"complete"``.
        device: Where the tensors live.
        about: The data set that gives the calendar and what is known of the entities. It is not kept.

    Attributes:
        subject: One entry for each fact and direction, as in ``relation``, ``object`` and ``time``.
        end: The last step of each entry, or ``None`` for point facts.
        row: The position of each entry's source in the data set's ``facts``. An inverse shares it.
        weight: The rows or the weight of each entry in its step, or ``None`` if that is 1 for all.
        x: The entities' features, or ``None``.
        edge_attr: The features of each entry, or ``None``. An inverse shares them.
        twin: The position of each entry's inverse.
        num_relations: The number of relations **with** inverses.
        num_forward_relations: The number without.
        all_steps: For completion, the steps of all splits' facts, if :meth:`of` made this history.
    """

    def __init__(
        self,
        facts: Facts,
        names: Sequence[str],
        num_relations: int,
        unit: float = 1.0,
        task: str = "forecast",
        device: torch.device | str = "cpu",
        about: TemporalDataset | None = None,
    ) -> None:
        self.names = names
        self.unit = unit
        self.task = task
        self.device = torch.device(device)
        self.num_entities = len(names)
        self.num_forward_relations = num_relations
        self.num_relations = 2 * num_relations  # with inverses
        self.calendar = Calendar() if about is None else about.calendar
        x = None if about is None else about.x
        self.x = None if x is None else torch.tensor(x[: len(names)], device=device)
        self._directory = None if about is None else about.directory
        self._keys = names if about is None else about.entities.keys[: len(names)]
        self._data: TemporalDataset | None = None
        self._holds_held_out = False
        self.all_steps: np.ndarray | None = None
        self._indexes: dict[tuple[Any, ...], Any] = {}

        def both(forward: np.ndarray, inverse: np.ndarray) -> Tensor:
            return torch.from_numpy(np.concatenate([forward, inverse])).to(device)

        subject = both(facts.subject, facts.object)  # [entries]: the facts, then their inverses
        time = both(facts.time, facts.time)
        _, snapshot = distinct(time)
        order = snapshot.mul_(self.num_entities).add_(subject).argsort(stable=True)
        ordered = partial(torch.take, index=order)
        self.subject = ordered(subject)
        self.time = ordered(time)
        self.relation = ordered(both(facts.relation, facts.relation + num_relations))
        self.end = None if facts.end is None else ordered(both(facts.end, facts.end))
        row = np.arange(len(facts)) if facts.row is None else facts.row
        self.row = ordered(both(row, row))
        self.twin = ordered(inverted(order).roll(len(facts)))  # before sorting, it stood half a list away
        self._object = self.subject.index_select(0, self.twin)
        self.weight = None if facts.weight is None else ordered(both(facts.weight, facts.weight)).float()
        self.edge_attr = None
        if facts.edge_attr is not None:
            self.edge_attr = torch.tensor(facts.edge_attr, device=device)[order % max(len(facts), 1)]

    @classmethod
    def of(cls, data: TemporalDataset, *splits: str, device: torch.device | str = "cpu") -> "History":
        """The history of the named splits of ``data``, or of all."""
        names = data.entities.names
        history = cls(data.part(*splits), names, data.num_relations, data.unit, data.task, device, data)
        history._data = data
        history._holds_held_out = set(splits) != {"train"}
        if data.task == "complete":
            history.all_steps = np.unique(np.concatenate(data.events.bounds))
        return history

    def detached(self) -> "History":
        """A copy from which the data set cannot be reached, as a model gets it."""
        other = self.before(None)
        other._data = None
        return other

    def before(self, step: int | None) -> "History":
        """The entries before ``step``, or all, as views. It has indexes of its own."""
        other = copy.copy(self)
        other.forget_indexes()
        if step is not None:
            stop = int((self.time < step).sum())
            for name in _COLUMNS:
                if (column := getattr(self, name)) is not None:
                    setattr(other, name, column[:stop])
        return other

    @property
    def data(self) -> TemporalDataset | None:
        """The whole data set, if you made this history with :meth:`of`. A model's history has none."""
        seal.note_asking_for_data()
        return self._data

    @property
    def object(self) -> Tensor:
        """The object of each entry."""
        if self._data is not None and self._holds_held_out:
            self._data.require_unsealed("a History of its own")
        return self._object

    def __len__(self) -> int:
        return len(self.time)

    def words(self, known: int) -> list[list[str]]:
        """The words of each entity's name and attributes. The first ``known`` set the bins of numbers."""
        named = [words_of(name) for name in self.names]
        if self._directory is None:
            return named
        described = self._directory.words(Vocabulary(self.names, self._keys), known)
        return [own + more for own, more in zip(named, described, strict=True)]

    def inverse(self, relation: Tensor) -> Tensor:
        """The inverse of each relation."""
        return (relation + self.num_forward_relations) % self.num_relations

    def index[Index](self, build: Callable[..., Index], *arguments: Hashable) -> Index:
        """``build(self, *arguments)``, computed once and kept."""
        key = (build, arguments)
        if key not in self._indexes:
            self._indexes[key] = build(self, *arguments)
        return self._indexes[key]

    def forget_indexes(self, build: Callable[..., Any] | None = None) -> None:
        """Frees all that was worked out from the facts, or only what ``build`` made."""
        self._indexes = {key: index for key, index in self._indexes.items() if build not in (None, key[0])}
        for name in () if build else ("bounds", "steps", "points", "snapshots"):
            vars(self).pop(name, None)

    @cached_property
    def bounds(self) -> tuple[Tensor, Tensor]:
        """The first and the last step of each entry. Those of a reversed interval are swapped."""
        if self.end is None:
            return self.time, self.time
        return torch.minimum(self.time, self.end), torch.maximum(self.time, self.end)

    @cached_property
    def steps(self) -> Tensor:
        """The distinct steps at which facts happen, start or end, in order."""
        return distinct(self.points.time)[0]

    @cached_property
    def points(self) -> Batch:
        """Every entry as a query. An interval gives two: at its start, and at its end."""
        entry = torch.arange(len(self), device=self.device)
        starts = Batch(self.subject, self.relation, self.object, self.time, entry)
        if self.end is None:
            return starts
        return Batch(*map(torch.cat, zip(starts, starts._replace(time=self.end), strict=True)))

    @cached_property
    def snapshots(self) -> list[Batch]:
        """The :attr:`points` of each of :attr:`steps`."""
        time, order = self.points.time.sort(stable=True)
        return self.points.take(order).split(time.unique_consecutive(return_counts=True)[1].tolist())
