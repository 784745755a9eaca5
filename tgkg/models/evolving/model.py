"""The model that RPC and RE-GCN both are."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from tgkg.data.history import Batch, History
from tgkg.devices import profile
from tgkg.models.base import Model
from tgkg.models.evolving.cell import Cell
from tgkg.models.evolving.heads import Heads
from tgkg.models.evolving.settings import EvolvingSettings
from tgkg.models.evolving.windows import (
    SPARES,
    EarlierAnswers,
    PaddedBatches,
    PaddedWindows,
    Snapshot,
    Windows,
    aligned,
)
from tgkg.models.evolving.words import InitialEntities, word_links
from tgkg.models.sampling import announce_sampling, draws_for, sample_entities, usual_draws
from tgkg.nn import PeriodicCorrespondence
from tgkg.torch_private import writes_to

_ANGLE_WEIGHT = 0.5


class PeriodicChoice(NamedTuple):
    """The snapshots whose states PCU chose, most similar first, and their similarities."""

    steps: list[int]
    weights: list[float]


class _Encoded(NamedTuple):
    """What the heads need of one training batch."""

    entities: list[Tensor]  # the initial states, then those after each snapshot
    relations: list[Tensor]
    triples: Tensor  # [3, queries], with rows of the states for entities
    earlier: Tensor | None  # [queries, entities]: each query's earlier answers
    mask: Tensor | None = None  # [queries]: false for padding
    weights: Tensor | None = None  # [entities]: how many each stands for, in a sample


def _memo(history: History) -> dict[str, Any]:
    return {}


def _pad_rows(x: Tensor, rows: int) -> Tensor:
    return x if len(x) == rows else functional.pad(x, (0, 0, 0, rows - len(x)), value=x.size(1) ** -0.5)


def _with_spares(x: Tensor) -> Tensor:
    return _pad_rows(x, aligned(len(x) + SPARES))


class EvolvingModel(Model):
    """Evolves all entity and relation states over the snapshots before a query, then decodes them.

    Args:
        settings: The model's settings.
        num_entities: The number of entities.
        num_relations: The number of relations, with inverses.
        origin: The first training step.
        unit: The median gap between training snapshots, in steps.
        span: The length of the training period, in that unit.
        num_words: The number of distinct words in the entities' names.
        num_links: The number of words in all names together.
    """

    search_space: ClassVar[dict[str, Any]] = {
        "lr": (3e-4, 1e-2),
        "window": [1, 3, 6, 9],
        "dropout": [0.1, 0.2, 0.3, 0.4],
        "history_weight": [0.0, 0.3, 0.6, 0.9],
        "name_words": [True, False],
    }
    allows_bfloat16 = True
    entity_update: ClassVar[type[torch.nn.Module]]
    convolves_messages: ClassVar[bool]
    decodes_time: ClassVar[bool]
    settings: EvolvingSettings

    def __init__(
        self,
        settings: EvolvingSettings,
        num_entities: int,
        num_relations: int,
        origin: int = 0,
        unit: float = 1.0,
        span: float = 1.0,
        num_words: int = 0,
        num_links: int = 0,
    ) -> None:
        sizes = {"origin": origin, "unit": unit, "span": span, "num_words": num_words, "num_links": num_links}
        super().__init__(settings, num_entities, num_relations, **sizes)
        self.origin = origin
        self.unit = unit
        self.fixed_shapes = not draws_for(settings.negatives, num_entities)
        self.entities = InitialEntities(num_entities, settings.dim, num_words, num_links)
        self.relations = torch.nn.Parameter(
            torch.nn.init.xavier_normal_(torch.empty(num_relations, settings.dim))
        )
        self.cell = Cell(settings, num_relations, self.entity_update, self.convolves_messages)
        self.pcu = PeriodicCorrespondence(settings.similar_states, settings.similarity)
        self.heads = Heads(settings, num_entities, num_relations, span if self.decodes_time else None)
        self._training_spell = object()

    @classmethod
    def device_defaults(cls, num_entities: int, device: torch.device) -> dict[str, Any]:
        """Evolving every idle entity is most of a CPU's work, so it samples them from fewer entities on."""
        samples = num_entities > profile(device).evolved_entities
        return {"negatives": usual_draws(num_entities) if samples else 0}

    @classmethod
    def build(cls, settings: EvolvingSettings, history: History) -> Self:
        """A new model with the time scale and the words of ``history``."""
        announce_sampling(settings.negatives, history.num_entities)
        first, last = int(history.time[0]), int(history.time[-1])
        links, words = word_links(history.names if settings.name_words else [], settings.word_unit)
        model = cls(
            settings,
            history.num_entities,
            history.num_relations,
            origin=first,
            unit=history.unit,
            span=(last - first) / history.unit + 1,
            num_words=len(words),
            num_links=links.size(1),
        )
        if links.numel():
            model.entities.links.copy_(links)
        return model

    @property
    def _periodic(self) -> tuple[bool, bool]:
        """Whether PCU acts on entities and on relations. It needs two states before the last step."""
        acts = self.settings.window > 2 and self.settings.alpha > 0
        return acts and self.settings.entity_pcu, acts and self.settings.relation_pcu

    def evolve(
        self,
        window: list[Snapshot],
        padded: bool = False,
        chosen: Tensor | None = None,
        weights: Tensor | None = None,
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The entity states and the relation states: the initial ones, then those after each snapshot.

        An idle entity's state changes no other's. So it is enough to evolve some ``chosen`` entities, in
        order, if they include those of the window. ``weights`` gives the number that each stands for.
        """
        num_entities = self.num_entities if chosen is None else len(chosen)
        if chosen is not None:
            window = [
                snapshot._replace(edge_index=torch.searchsorted(chosen, snapshot.edge_index.contiguous()))
                for snapshot in window
            ]
        entity_pcu, relation_pcu = self._periodic
        initial_relations = _with_spares(self.relations) if padded else self.relations
        entities = [_with_spares(self.entities(chosen)) if padded else self.entities(chosen)]
        # With the clone, and zeros where PCU adds nothing, one compiled graph serves every step.
        relations = [initial_relations.clone()]
        entity_extra = 0 * entities[0] if padded and entity_pcu else None
        relation_extra = 0 * relations[0] if padded and relation_pcu else None
        for step, snapshot in enumerate(window, 1):
            if step == len(window) and entity_pcu:
                entity_extra = self._periodic_extra(entities[1:], num_entities, weights)
            if step == len(window) and relation_pcu:
                relation_extra = self._periodic_extra(relations[1:], self.num_relations, None)
            next_entities, next_relations = self.cell(
                entities[-1], relations[-1], initial_relations, snapshot, entity_extra, relation_extra
            )
            entities.append(next_entities)
            relations.append(next_relations)
        return entities, relations

    def _periodic_extra(self, states: list[Tensor], count: int, weights: Tensor | None) -> Tensor:
        """What PCU adds to the last step, from the first ``count`` rows of the ``states``."""
        similar = self.pcu(torch.stack(states)[:, :count], weights)  # [count, dim]
        return _pad_rows(self.settings.alpha * similar, len(states[0]))

    def pads(self, device: torch.device) -> bool:
        """Whether training pads everything to fixed shapes, so that its step can be captured."""
        return self.settings.tuned and self.fixed_shapes and profile(device).captures

    def _windows(self, history: History) -> Windows:
        return history.index(Windows, self.settings.window, self.settings.rcu)

    def _elapsed(self, time: Tensor) -> Tensor:
        return (time - self.origin) / self.unit

    def train(self, mode: bool = True) -> Self:
        """Sets the mode. A captured step changes weights unseen, so any training outdates kept states."""
        if mode or self.training:
            self._training_spell = object()
        return super().train(mode)

    def states(self, time: int, history: History) -> tuple[Tensor, Tensor]:
        """The entity and relation states from which step ``time`` is forecast.

        The last result is kept while the model predicts, so further queries on that window only decode.
        """
        windows = self._windows(history)
        predicts = not (
            self.training or torch.is_grad_enabled() or torch.is_autocast_enabled(history.device.type)
        )
        memo = history.index(_memo) if predicts else {}
        versions = [(weight.data_ptr(), writes_to(weight)) for weight in self.parameters()]
        key = self._training_spell, versions, repr(self.settings), windows.position(time)
        kept_key, states = memo.get("last", (None, None))  # read once, as another thread may replace it
        if kept_key != key:
            entities, relations = self.evolve(windows.before(time))
            states = entities[-1], relations[-1]
            memo["last"] = key, states
        return states

    def score(self, subject: Tensor, relation: Tensor, time: Tensor, history: History) -> Tensor:
        """The log-probabilities ``[queries, entities]`` of queries that share their time."""
        answers = self._earlier_answers(history)
        earlier = None if answers is None else answers.mask(subject, relation, time)
        states = self.states(int(time[0]), history)
        return self.heads.score(*states, subject, relation, self._elapsed(time[0]), earlier)

    def batches(self, history: History) -> Sequence[Batch]:
        """Whole snapshots in a random order, cut only if they exceed the batch size."""
        batches = super().batches(history)
        if not self.pads(history.device):
            return batches
        return PaddedBatches(batches, aligned(max(len(batch.time) for batch in batches), 8))

    def loss(self, batch: Batch, history: History) -> Tensor:
        """The cross-entropy of the objects, with that of the relations and the angle term if they are on."""
        encode = self._encode_padded if self.pads(history.device) else self._encode
        entities, relations, triples, earlier, mask, weights = encode(batch, history)
        time = self._elapsed(batch.time[0])
        loss = self.heads(entities[-1], relations[-1], triples, time, earlier, mask, weights)
        for step, state in enumerate(entities[1:] if self.settings.angle else (), 1):
            least_cosine = math.cos(math.radians(min(self.settings.angle * step, 180)))
            cosine = (entities[0] * state).sum(1)[: self.num_entities]  # [entities]
            excess = (least_cosine - cosine).relu()
            loss = loss + _ANGLE_WEIGHT * (excess if weights is None else excess * weights).sum()
        return loss

    def _earlier_answers(self, history: History) -> EarlierAnswers | None:
        return history.index(EarlierAnswers) if self.settings.history_weight else None

    def _encode(self, batch: Batch, history: History) -> _Encoded:
        """Evolves all entities; or those that the batch needs, and a sample of the others."""
        query = batch.subject, batch.relation, batch.time
        answers = self._earlier_answers(history)
        triples = torch.stack([batch.subject, batch.relation, batch.object])
        window = self._windows(history).before(int(batch.time[0]))
        chosen = weights = None
        if draws := draws_for(self.settings.negatives, self.num_entities):
            required = [batch.subject, batch.object, *(snapshot.edge_index[0] for snapshot in window)]
            required += [] if answers is None else [answers.pairs(*query)[1]]
            chosen, weights = sample_entities(torch.cat(required), self.num_entities, draws)
            triples[::2] = torch.searchsorted(chosen, triples[::2].contiguous())
        entities, relations = self.evolve(window, chosen=chosen, weights=weights)
        earlier = None if answers is None else answers.mask(*query, chosen)
        return _Encoded(entities, relations, triples, earlier, weights=weights)

    def _encode_padded(self, batch: Batch, history: History) -> _Encoded:
        """Evolves all entities with fixed shapes, and never waits for the device."""
        query = batch.subject, batch.relation, batch.time
        answers = self._earlier_answers(history)
        triples = torch.stack([batch.subject, batch.relation, batch.object])
        windows = history.index(PaddedWindows, self.settings.window, self.settings.rcu)
        entities, relations = self.evolve(windows.before(batch.time[:1].contiguous()), padded=True)
        earlier = None if answers is None else answers.padded_mask(*query, len(entities[0]))
        return _Encoded(entities, relations, triples, earlier, mask=batch.entry >= 0)

    def compile_parts(self, device: torch.device) -> None:
        """Compiles the cell and the heads, or without padding the part that reads no edges."""
        if self.pads(device):
            self.cell.compile(dynamic=False)
            self.heads.compile(dynamic=False)
        else:
            self.cell.blend = torch.compile(self.cell.blend, dynamic=True)

    @torch.no_grad()
    def periodic_choices(self, time: int, history: History) -> dict[str, PeriodicChoice]:
        """The snapshots that PCU draws on for step ``time``, under ``"entities"`` and ``"relations"``.

        A unit that does not act has no key. Call it in evaluation mode.
        """
        windows = self._windows(history)
        choices = {}
        first = windows.position(time) - self.settings.window
        trails = self.evolve(windows.before(time))
        for name, trail, on in zip(("entities", "relations"), trails, self._periodic, strict=True):
            if on:
                position, weight = self.pcu.choose(torch.stack(trail[1:-1]))
                real = position + first >= 0
                steps = [windows.steps[first + offset] for offset in position[real].tolist()]
                choices[name] = PeriodicChoice(steps, weight[real].tolist())
        return choices

    def row_names(self, history: History) -> dict[str, Sequence[Hashable]]:
        if self.entities.words is None:
            return {}
        return {"entities.words": word_links(history.names, self.settings.word_unit)[1]}

    @torch.no_grad()
    def embeddings(self, history: History) -> dict[str, Tensor]:
        """The initial states. :meth:`states` gives the evolved ones."""
        return {"entities": self.entities(), "relations": self.relations.detach()}
