"""The time-window decay graph of a user's own queries, as PyG data or a NetworkX graph."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from tgkg.data.facts import Facts
from tgkg.data.graph import TemporalGraph
from tgkg.data.history import History
from tgkg.data.vocabulary import Vocabulary
from tgkg.errors import InputError
from tgkg.transforms.batches import graph_by_graph
from tgkg.transforms.expansion import Expansion, shrinking_windows

if TYPE_CHECKING:
    import networkx

Integers = int | Sequence[int] | Tensor


class TWDGraph(BaseTransform):
    """Turns a :class:`~tgkg.TemporalGraph` into the time-window decay graphs of some queries.

    Layer 0 holds each query's subject. Each later layer holds the entities of the one before, and those that
    their facts reach, in either direction, within that layer's window before the query's time.

    The result is one :class:`~torch_geometric.data.Data`, on the device of the input, with these fields:

    - For each node: its ``entity``, ``query`` and ``layer``.
    - For each edge: ``edge_index``; ``edge_type``, which is ``num_relations`` higher for an inverse, and
      ``2 * num_relations`` for a self-loop; ``edge_age``, in units; ``edge_time``, the step; and
      ``edge_fact``, the position among the input's edges, or -1 for a self-loop.

    Args:
        subject: The subject of each query.
        time: The step of each query, or one for all.
        window: The greatest age of a fact in layer 2, or ``None`` for any.
        first_window: The same for layer 1.
        shrink: Each later window over the one before. A window is at least 1.
        num_layers: The number of layers after the subject's.
        unit: The steps in one unit of age. By default, the median gap between the graph's snapshots.
    """

    def __init__(
        self,
        subject: Integers,
        time: Integers,
        window: int | None = 15,
        first_window: int | None = None,
        shrink: float = 0.5,
        num_layers: int = 3,
        unit: float | None = None,
    ) -> None:
        self.subject, times = (
            torch.as_tensor(values, dtype=torch.long).flatten() for values in (subject, time)
        )
        if len(times) not in (1, len(self.subject)):
            raise InputError(f"Give one time, or one for each of the {len(self.subject)} subjects.")
        if num_layers < 1 or any(size is not None and size <= 0 for size in (window, first_window, unit)):
            raise InputError("num_layers, window, first_window and unit must be above 0.")
        self.time = times.expand_as(self.subject)
        self.unit = unit
        self.windows = shrinking_windows(first_window, window, shrink, num_layers)

    @graph_by_graph
    def forward(self, data: TemporalGraph) -> Data:
        """The graphs of the queries over the facts in ``data``. An interval counts at its start."""
        if ((self.subject < 0) | (self.subject >= data.num_nodes)).any():
            raise InputError(f"A subject must be an entity id from 0 to {data.num_nodes - 1}.")
        gaps = data.time.unique().diff().double()
        unit = self.unit or (float(gaps.quantile(0.5)) if len(gaps) else 1.0)
        columns = data.edge_index[0], data.edge_type, data.edge_index[1], data.time
        facts = Facts(*(column.cpu().numpy() for column in columns))
        history = History(
            facts, [""] * data.num_nodes, int(data.num_relations), unit, device=data.time.device
        )
        expansion = Expansion(history)
        subject = self.subject.to(history.device)
        time = self.time.to(history.device)
        hops = expansion.hops(subject, time, self.windows)

        sizes = [len(subject), *(len(hop.entity) for hop in hops)]
        firsts = subject.new_tensor([0, *itertools.accumulate(sizes)]).unsqueeze(1)  # each layer's first node
        edge_index = torch.cat([hop.edge_index + firsts[at : at + 2] for at, hop in enumerate(hops)], dim=1)
        query = torch.cat([torch.arange(len(subject), device=history.device), *(hop.query for hop in hops)])
        steps = torch.cat([hop.edge_age for hop in hops])
        rows = (history.row[expansion.entry[hop.position]] for hop in hops)
        return Data(
            edge_index=edge_index,
            edge_type=torch.cat([hop.edge_type for hop in hops]),
            edge_age=steps / unit,
            edge_time=time[query[edge_index[0]]] - steps,
            edge_fact=torch.cat(
                [F.pad(row, (0, loops), value=-1) for row, loops in zip(rows, sizes, strict=False)]
            ),
            entity=torch.cat([subject, *(hop.entity for hop in hops)]),
            query=query,
            layer=torch.repeat_interleave(subject.new_tensor(sizes)),
            num_nodes=sum(sizes),
            num_relations=data.num_relations,
        )

    @staticmethod
    def to_networkx(
        graph: Data, entities: Vocabulary | None = None, relations: Vocabulary | None = None
    ) -> "networkx.MultiDiGraph":
        """A result of this transform, to draw with ``networkx.multipartite_layout(..., "layer")``.

        Nodes have ``entity``, ``query`` and ``layer``. Edges have ``relation``, which is ``None`` for a
        self-loop, ``inverse``, ``time`` and ``age``. Given the vocabularies, names replace the ids.
        """
        import networkx

        result = networkx.MultiDiGraph()
        nodes = torch.stack([graph.entity, graph.query, graph.layer], dim=1).tolist()
        for node, (entity, query, layer) in enumerate(nodes):
            result.add_node(node, entity=entities[entity] if entities else entity, query=query, layer=layer)
        edges = torch.stack([*graph.edge_index, graph.edge_type, graph.edge_time], dim=1).tolist()
        for (source, target, edge_type, time), age in zip(edges, graph.edge_age.tolist(), strict=True):
            direction, relation = divmod(edge_type, graph.num_relations)
            name = None if direction == 2 else relations[relation] if relations else relation
            result.add_edge(source, target, relation=name, inverse=direction == 1, time=time, age=age)
        return result

    def __repr__(self) -> str:
        return f"{type(self).__name__}(queries={len(self.subject)}, windows={self.windows})"
