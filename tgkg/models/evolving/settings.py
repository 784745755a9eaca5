"""The settings of RPC and RE-GCN."""

from dataclasses import dataclass
from typing import Annotated, Literal

from tgkg.models.settings import Count, Range, Settings, Share, Size, Weight


@dataclass
class EvolvingSettings(Settings):
    """The settings of RPC, which RE-GCN shares with other defaults.

    Args:
        window: The snapshots before a query that the encoder reads (k).
        layers: Convolutions on each snapshot.
        num_bases: Shared matrices from which each relation mixes its own weight, or 0 for one weight.
        kernels: Kernels in each decoder.
        dropout: The rate after each convolution and in the decoders.
        rcu: Whether relations hear from those that they meet at an entity.
        entity_pcu: Whether the entities' last step also reads the most similar earlier states.
        relation_pcu: The same for relations.
        similar_states: The earlier states that PCU sums (m).
        similarity: How PCU compares states.
        alpha: The weight of PCU's sum (α).
        history_weight: The share of the decoder that scores only a query's earlier answers, or 0 for none.
        relation_weight: The share of the loss that goes to predicting relations, or 0 for none.
        name_words: Whether an entity's initial state includes the words of its name.
        word_unit: ``phrase`` takes the text in a name's last brackets as one word and the rest as another;
            ``word`` takes each word.
        angle: The degrees a step that a state may turn from its initial state unpunished, or 0 for any.
        negatives: The idle entities that a training step evolves, to stand for all. With 0, all are used up
            to 100,000. On a CPU past 4,096 entities the default is a twelfth of them, and at most 2,048.
    """

    dim: Size = 200
    epochs: Count = 20
    batch_size: Size = 8192
    lr: Weight = 0.001
    schedule: Literal["constant", "linear", "cycle"] = "linear"
    weight_decay: Weight = 1e-5
    clip: Weight = 1.0
    window: Size = 9
    layers: Size = 2
    num_bases: Count = 0
    kernels: Size = 50
    dropout: Share = 0.2
    rcu: bool = True
    entity_pcu: bool = True
    relation_pcu: bool = True
    similar_states: Size = 2
    similarity: Literal["cosine", "euclidean", "manhattan"] = "cosine"
    alpha: Weight = 0.01
    history_weight: Annotated[float, Range(0, 0.99)] = 0.3
    relation_weight: Share = 0.3
    name_words: bool = True
    word_unit: Literal["phrase", "word"] = "phrase"
    angle: Annotated[float, Range(0, 180)] = 0.0
    negatives: Count = 0
