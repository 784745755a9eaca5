"""From evolved states to scores and the loss."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from tgkg.models.evolving.settings import EvolvingSettings
from tgkg.nn import ConvTransE, Time2Vec, TimeConvTransE

_RULED_OUT = -1e30


def _without_padding(logits: Tensor, count: int) -> Tensor:
    """Rules out the columns from ``count`` on. Cutting them off would undo their alignment."""
    if logits.size(1) == count:
        return logits
    return logits.masked_fill(torch.arange(logits.size(1), device=logits.device) >= count, _RULED_OUT)


class Heads(torch.nn.Module):
    """The entity decoder, the history head and the relation decoder.

    Args:
        settings: The model's settings.
        num_entities: The number of entities. States may have more rows, which are padding.
        num_relations: The same for relations.
        span: The length of the training period, or ``None`` for decoders without time vectors.
    """

    def __init__(
        self, settings: EvolvingSettings, num_entities: int, num_relations: int, span: float | None
    ) -> None:
        super().__init__()
        self.num_entities = num_entities
        self.num_relations = num_relations
        self.relation_weight = settings.relation_weight
        history = settings.history_weight
        self.log_shares = [math.log(share) for share in (1 - history, history) if share]
        self.time2vec = None if span is None else Time2Vec(settings.dim, span)

        def decoder(kind: type[torch.nn.Module]) -> torch.nn.Module:
            return kind(settings.dim, kernels=settings.kernels, dropout=settings.dropout)

        kind = ConvTransE if span is None else TimeConvTransE
        self.decoders = torch.nn.ModuleList(decoder(kind) for _ in self.log_shares)
        self.relation_decoder = decoder(ConvTransE) if self.relation_weight else None

    def logits(
        self,
        entities: Tensor,
        subject_x: Tensor,
        relation_x: Tensor,
        time: Tensor,
        earlier: Tensor | None,
        mask: Tensor | None = None,
    ) -> list[Tensor]:
        """Each decoder's logits. The history head's are 0 but for ``earlier`` answers."""
        if self.time2vec is None:
            query = [torch.stack([subject_x, relation_x], 1)]
        else:
            query = [subject_x, relation_x, self.time2vec(time)]
        logits = [decoder(*query, entities, mask) for decoder in self.decoders]
        if earlier is not None:
            logits[1] = logits[1] * earlier
        return [_without_padding(part, self.num_entities) for part in logits]

    def mix(self, log_probabilities: list[Tensor]) -> Tensor:
        """The logarithm of the decoders' weighted mean."""
        if len(log_probabilities) == 1:
            return log_probabilities[0]
        plain, history = log_probabilities
        return torch.logaddexp(plain + self.log_shares[0], history + self.log_shares[1])

    def score(
        self,
        entities: Tensor,
        relations: Tensor,
        subject: Tensor,
        relation: Tensor,
        time: Tensor,
        earlier: Tensor | None,
    ) -> Tensor:
        """The log-probabilities ``[queries, entities]``."""
        entities = entities.tanh()
        query = entities.index_select(0, subject), relations.index_select(0, relation)
        return self.mix([part.log_softmax(1) for part in self.logits(entities, *query, time, earlier)])

    def forward(
        self,
        entities: Tensor,
        relations: Tensor,
        triples: Tensor,
        time: Tensor,
        earlier: Tensor | None,
        mask: Tensor | None,
        weights: Tensor | None,
    ) -> Tensor:
        """The mean loss of the ``triples``, ``[3, queries]``, that ``mask`` keeps.

        If the entities are a sample, ``weights`` gives the number that each stands for.
        """
        subject, relation, object_ = triples.unbind()
        entities = entities.tanh()  # [entities, dim]
        subject_x = entities.index_select(0, subject)  # [queries, dim]
        logits = self.logits(entities, subject_x, relations.index_select(0, relation), time, earlier, mask)
        logits = logits if weights is None else [part + weights.log() for part in logits]
        log_chances = [-functional.cross_entropy(part, object_, reduction="none") for part in logits]
        loss = -self.mix(log_chances)  # [queries]
        if self.relation_decoder is not None:
            pair = torch.stack([subject_x, entities.index_select(0, object_)], 1)  # [queries, 2, dim]
            guess = _without_padding(self.relation_decoder(pair, relations, mask), self.num_relations)
            relation_loss = functional.cross_entropy(guess, relation, reduction="none")
            loss = (1 - self.relation_weight) * loss + self.relation_weight * relation_loss
        return loss.mean() if mask is None else (loss * mask).sum() / mask.sum().clamp(min=1)
