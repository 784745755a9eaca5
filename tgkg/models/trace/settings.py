"""Trace's settings."""

from dataclasses import dataclass
from typing import Any, Literal

from tgkg.models.settings import Count, Optimizer, Settings, Share, Size, Weight

# With a forecast's defaults, completion is 0.02 worse on ICEWS14.
_FOR_COMPLETION = {
    "batch_size": 512,
    "optimizer": "adamw",
    "lr": 0.003,
    "weight_decay": 0.05,
    "vector_dim": 128,
    "links": 256,
    "negatives": 0,
}
_FOR_MANY_FACTS = {"batch_size": 512, "vector_dim": 128, "links": 192, "negatives": 2048, "again": 0.0}
_MANY_FACTS = 200_000
_FACTS_TO_LEARN = 35_000  # over all epochs


@dataclass
class TraceSettings(Settings):
    """Trace's own settings. ``dim`` is the width of the network.

    Args:
        vector_dim: The width of entity and word vectors.
        dropout: The dropout on those vectors and on the mix of relations.
        names: Whether to use the words of names.
        calendar: Whether a forecast of dated facts heeds their cycles, and trains further ahead.
        peers: Whether a forecast walks a third hop, in data whose subjects and objects are two sides.
        links: The strongest (subject, relation, object) that the network reads for a query.
        hops: The neighbours from which two-hop walks go on.
        window: The facts that a walk may follow from each.
        recency: How closely a forecast's epoch follows time. 0 is a random order.
        again: The share of a forecast's facts, the latest, that each epoch goes through a second time.
        filtered: Whether a forecast's answer competes only with wrong ones, not with its query's others.
        negatives: Entities drawn for a sampled softmax. With 0, all are used, up to 100,000.
    """

    dim: Size = 48
    epochs: Count = 3
    batch_size: Size = 256
    optimizer: Optimizer = "muon"
    lr: Weight = 0.02
    schedule: Literal["constant", "linear", "cycle"] = "cycle"
    weight_decay: Weight = 0.03
    clip: Weight = 1.0
    vector_dim: Size = 64
    dropout: Share = 0.3
    names: bool = True
    calendar: bool = True
    peers: bool = True
    links: Size = 64
    hops: Count = 32
    window: Count = 64
    recency: Weight = 2.0
    again: Share = 0.5
    filtered: bool = True
    negatives: Count = 512


def defaults_for(task: str, facts: int) -> dict[str, Any]:
    """The settings that follow from the task and the number of training facts."""
    if task == "complete":
        return dict(_FOR_COMPLETION)
    epochs = min(max(round(_FACTS_TO_LEARN / max(facts, 1)), 1), TraceSettings.epochs)
    return {"epochs": epochs} | (_FOR_MANY_FACTS if facts >= _MANY_FACTS else {})
