"""DAGE's settings."""

from dataclasses import dataclass
from typing import Literal

from tgkg.models.settings import Count, Settings, Share, Size, Weight


@dataclass
class DAGESettings(Settings):
    """The settings of :class:`~tgkg.models.dage.model.DAGE`. Windows count median gaps between snapshots.

    Args:
        layers: The most facts in a path.
        window: The second layer's window, or 0 to choose the windows from the data.
        first_window: The first layer's window, or 0 for all history. With ``window=0``, all history is cut
            to what ``query_edges`` allows.
        shrink: Each later window over the one before.
        windowed: Whether there are windows at all.
        query_edges: The mean number of edges a query that chosen windows aim for.
        batch_edges: The most edges in a batch, which bounds the memory. A larger query runs alone.
        gamma: The rate at which attention fades with age.
        softmax: Whether attention is normalised over each node's edges.
        time_fusion: Whether an edge's age enters its relation.
        enhance: Whether age features are mixed into messages.
        decay: Whether attention fades with age.
        dropout: The dropout on each layer's sum of messages.
    """

    epochs: Count = 4
    batch_size: Size = 256
    optimizer: Literal["adam", "adamw", "adagrad"] = "adamw"
    schedule: Literal["constant", "linear", "cycle"] = "cycle"
    weight_decay: Weight = 0.01
    clip: Weight = 1.0
    layers: Size = 3
    window: Count = 0
    first_window: Count = 0
    shrink: Share = 0.5
    windowed: bool = True
    query_edges: Size = 2800
    batch_edges: Size = 1_500_000
    gamma: Weight = 0.3
    softmax: bool = False
    time_fusion: bool = True
    enhance: bool = True
    decay: bool = True
    dropout: Share = 0.25
