"""Transforms of one graph, applied to a batch of them."""

import functools
from collections.abc import Callable
from typing import Any

from torch_geometric.data import Batch


def graph_by_graph(forward: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Has a transform's ``forward`` turn a ``Batch`` into the batch of its graphs' results."""

    @functools.wraps(forward)
    def batched(transform: Any, data: Any) -> Any:
        if not isinstance(data, Batch):
            return forward(transform, data)
        return Batch.from_data_list([forward(transform, graph) for graph in data.to_data_list()])

    return batched
