"""What the trainer, the evaluator and a run ask of a model."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from tgkg.data.dataset import TemporalDataset
from tgkg.data.history import Batch, History
from tgkg.devices import profile
from tgkg.errors import InputError
from tgkg.models.settings import Settings
from tgkg.models.weights import trainable

_IGNORED = -100  # the target that cross-entropy passes over


class Evidence(NamedTuple):
    """A reason for an answer: its strength, and its facts as positions in the history."""

    weight: float
    entries: list[int]


class CannotExplain(InputError):
    """The model gives no reasons."""


def strongest(weights: Tensor, entries: Tensor, top: int) -> list[Evidence]:
    """The ``top`` rows of ``entries`` by weight, as evidence. Only positive weights count."""
    order = weights.argsort(descending=True, stable=True)[:top]
    pairs = zip(weights[order].tolist(), entries[order].tolist(), strict=True)
    return [Evidence(weight, facts) for weight, facts in pairs if weight > 0]


def distinct_queries(
    subject: Tensor, relation: Tensor, time: Tensor, history: History
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The subject, relation and time of each distinct query, and the place among them of each one given."""
    steps, step = time.unique(return_inverse=True)
    keys = (step * history.num_entities + subject) * history.num_relations + relation
    keys, place = keys.unique(return_inverse=True)  # sorted by time, subject and relation
    source = keys // history.num_relations
    return (
        source % history.num_entities,
        keys % history.num_relations,
        steps[source // history.num_entities],
        place,
    )


class Model(torch.nn.Module):
    """The base of all models. A subclass needs only its layers and :meth:`score`.

    Args:
        settings: An instance of :attr:`settings_class`.
        num_entities: The number of entities.
        num_relations: The number of relations, with inverses.
        sizes: Any other plain values that the subclass's constructor takes. A run stores them.
    """

    settings_class: ClassVar[type[Settings]] = Settings
    """The dataclass of this model's settings. Its presets are the TOML file beside the model's file."""
    search_space: ClassVar[dict[str, Any]] = {"lr": (1e-4, 1e-2)}
    """What ``tgkg tune`` varies: a tuple is a range on a log scale, a list holds choices."""
    tasks: tuple[str, ...] = ("forecast",)
    """The tasks that the model can learn."""
    inductive: bool = False
    """Whether it can score entities that are added after training."""
    horizon: int = 0
    """The steps past the next one for which it trains. A prediction further ahead gets a notice."""
    allows_bfloat16: bool = False
    """Whether a tuned run may multiply in bfloat16, which keeps under three digits."""
    skip_checks: ClassVar[bool] = False
    """Whether to train and evaluate it even if it could cheat. Its figures are then labelled as unchecked."""
    fixed_shapes: bool = False
    """Whether on a GPU all batches have one size and :meth:`loss` never waits for the device, so that a
    step can be captured as a CUDA graph."""
    varying_sizes: bool = False
    """Whether its products change size at every step. A CPU then stays in float32, as building a bfloat16
    kernel for each size costs about what the kernel saves."""
    settings: Any
    remaking: dict[str, Any] | None = None  # for a user's class: see training/making.py

    def __init__(self, settings: Settings, num_entities: int, num_relations: int, **sizes: Any) -> None:
        super().__init__()
        self.settings = settings
        self.num_entities = num_entities
        self.num_relations = num_relations
        self.num_forward_relations = num_relations // 2  # without inverses
        self.sizes = {"num_entities": num_entities, "num_relations": num_relations, **sizes}

    @classmethod
    def data_defaults(cls, data: TemporalDataset) -> dict[str, Any]:
        """The defaults that depend on the data. A preset wins over them."""
        return {}

    @classmethod
    def device_defaults(cls, num_entities: int, device: torch.device) -> dict[str, Any]:
        """The defaults that depend on the device, under the same names for each. A run records them."""
        return {}

    @classmethod
    def build(cls, settings: Any, history: History) -> Self:
        """A new model for the training facts in ``history``. Override it to derive sizes or fill buffers."""
        return cls(settings, history.num_entities, history.num_relations)

    def score(self, subject: Tensor, relation: Tensor, time: Tensor, history: History) -> Tensor:
        """The logits ``[queries, entities]`` of (subject, relation, ?, time).

        When forecasting, the queries of one call share their time. Callers bound the size of the result.
        """
        raise InputError(f"{type(self).__name__} needs a method score(subject, relation, time, history).")

    def batches(self, history: History) -> Sequence[Batch]:
        """One epoch's batches, shuffled with torch's global CPU generator.

        A forecast's batch holds queries of one snapshot, and the first snapshot is only history.
        """
        size = self.settings.batch_size
        if history.task == "complete":
            return history.points.shuffled().split(size)
        parts = [
            part
            for snapshot in history.snapshots[1:] or history.snapshots
            for part in snapshot.shuffled().split_evenly(size)
        ]
        return [parts[position] for position in torch.randperm(len(parts)).tolist()]

    def loss(self, batch: Batch, history: History) -> Tensor:
        """The mean loss of a batch: by default, cross-entropy over all entities.

        An answer that scores minus infinity cannot be learned, and is left out.
        """
        logits = self.score(batch.subject, batch.relation, batch.time, history).float()
        is_masked = logits.detach().gather(1, batch.object.unsqueeze(1))[:, 0].isneginf()  # [queries]
        if not (profile(history.device).queues_work or is_masked.any()):
            return torch.nn.functional.cross_entropy(logits, batch.object)
        finite = logits.clamp(min=torch.finfo(logits.dtype).min)  # a row may have no finite score
        total = torch.nn.functional.cross_entropy(
            finite, batch.object.masked_fill(is_masked, _IGNORED), reduction="sum"
        )
        return total / (~is_masked).sum().clamp(min=1)

    def epoch_work(self, history: History) -> float:
        """An epoch's cost, from which a CPU decides whether to compile: by default, queries × weights."""
        return len(history) * sum(weight.numel() for weight in trainable(self))

    def compile_parts(self, device: torch.device) -> bool | None:
        """Applies :func:`torch.compile` where it pays, or returns false. It is called for long runs only."""
        return False

    def use_sparse_gradients(self) -> bool:
        """Switches to sparse gradients if they pay, and says so. The trainer asks if it can take them."""
        tables = (torch.nn.Embedding, torch.nn.EmbeddingBag)
        return any(module.sparse for module in self.modules() if isinstance(module, tables))

    def select(self, validate: Callable[[], float]) -> None:
        """Makes, after training, any choice that rests on ``validate()``: the validation MRR as it stands."""

    def explain(
        self, subject: int, relation: int, time: int, answers: Tensor, history: History, top: int
    ) -> list[list[Evidence]]:
        """For each of one query's ``answers``, up to ``top`` reasons, strongest first."""
        raise CannotExplain("This model cannot explain its answers.")

    @classmethod
    def explains(cls) -> bool:
        """Whether the class has an :meth:`explain` of its own."""
        return cls.explain is not Model.explain

    def row_names(self, history: History) -> dict[str, Sequence[Hashable]]:
        """For a warm start: what each row stands for, in weights that are not by entity or by relation."""
        return {}

    def embeddings(self, history: History) -> dict[str, Tensor]:
        """Any learned tables, under ``"entities"`` and ``"relations"`` (inverses included)."""
        return {}
