"""RPC's relation correspondence unit."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter, functional
from torch_geometric.nn import Linear, MessagePassing
from torch_geometric.typing import OptTensor, PairTensor


class RelationCorrespondenceConv(MessagePassing):
    r"""The relation correspondence unit (RCU) of RPC: a convolution on a graph whose nodes are relations.

    .. math::
        \mathbf{h}'_r = \sigma \bigl( \mathbf{W}_{\text{root}} \mathbf{h}_r +
        \operatorname{mean}_{n \in \mathcal{N}(r)} \mathbf{W}_{\text{kind}(n, r)} \mathbf{h}_n \bigr)

    :class:`~tgkg.transforms.RelationCorrespondenceGraph` makes that graph. PyG's explainers mask the edges
    between entities, so they leave this layer alone.

    Args:
        in_channels: The input width, a pair of them for a bipartite graph, or -1 to infer it.
        out_channels: The output width.
        num_edge_types: The kinds of edge, each with its own weight.
        root_weight: Whether to add the root term. Without it, as in RPC, a relation sees itself only
            through a self-loop.
        negative_slope: The slope of :math:`\sigma`, a leaky ReLU. At 1 the layer is linear.
        aggr: How messages are combined.
        bias: Whether to add a bias.
        kwargs: Further arguments of :class:`~torch_geometric.nn.conv.MessagePassing`.
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        num_edge_types: int = 3,
        root_weight: bool = True,
        negative_slope: float = 0.23,
        aggr: str = "mean",
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(aggr=aggr, **kwargs)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.num_edge_types = num_edge_types
        self.negative_slope = negative_slope
        source, target = (in_channels, in_channels) if isinstance(in_channels, int) else in_channels
        self.lin = Linear(source, num_edge_types * out_channels, bias=False)
        self.root_lin = Linear(target, out_channels, bias=False) if root_weight else None
        self.bias = Parameter(torch.empty(out_channels)) if bias else None
        self.explain = False
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws all weights anew."""
        super().reset_parameters()
        self.lin.reset_parameters()
        if self.root_lin is not None:
            self.root_lin.reset_parameters()
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    def forward(self, x: Tensor | PairTensor, edge_index: Tensor, edge_type: OptTensor = None) -> Tensor:
        """The new relation states.

        Args:
            x: Relation states, or those of the sources and of the targets.
            edge_index: The edges between relations, ``[2, edges]``.
            edge_type: The kind of each edge. Without it, all are of the first kind.
        """
        x = (x, x) if isinstance(x, Tensor) else x
        side = int(self.flow == "source_to_target")
        messages = self.lin(x[1 - side]).to(self.lin.weight.dtype)  # [sources, kinds * out_channels]
        table = messages.view(-1, self.out_channels)
        # propagate_type: (table: Tensor, edge_type: OptTensor)
        out = self.propagate(edge_index, table=table, edge_type=edge_type, size=(len(x[0]), len(x[1])))
        if self.root_lin is not None:
            out = out + self.root_lin(x[side])
        return functional.leaky_relu(out if self.bias is None else out + self.bias, self.negative_slope)

    def message(self, table: Tensor, edge_index_j: Tensor, edge_type: OptTensor) -> Tensor:
        """The row of ``table`` for each edge's source and kind."""
        row = edge_index_j * self.num_edge_types
        return table.index_select(0, row if edge_type is None else row + edge_type)
