"""The relational convolution of RPC and RE-GCN."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn import Linear, MessagePassing
from torch_geometric.typing import OptTensor, PairTensor
from torch_geometric.utils import scatter

from tgkg.nn.products import linear


class SnapshotRGCNConv(MessagePassing):
    r"""A relational convolution for one snapshot of a temporal knowledge graph.

    .. math::
        \mathbf{x}'_o = \mathbf{W}_{\text{root}} \mathbf{x}_o + \operatorname{mean}_{(s, r, o)}
        \mathbf{W} (a \, \mathbf{x}_s + b \, \mathbf{h}_r)

    The learned :math:`a` and :math:`b` are a convolution of width 1 over the two rows. A node with no
    incoming edge gets :math:`\mathbf{W}_{\text{idle}} \mathbf{x}_o`. That is the only product over all
    nodes: the rest of the work grows with the edges, and none with the relations.

    Args:
        in_channels: The input width, a pair of them for a bipartite graph, or -1 to infer it.
        out_channels: The output width.
        num_relations: The number of edge types.
        num_bases: If given, each relation has its own :math:`\mathbf{W}_r`, mixed from this many shared
            matrices, and the mean is taken for each relation and then summed, as in R-GCN.
        convolve: Whether :math:`a` and :math:`b` are learned. RE-GCN fixes both at 1.
        embed_relations: Whether the layer learns :math:`\mathbf{h}_r`. If not, pass ``relation_x``.
        aggr: How messages are combined.
        bias: Whether to add a bias.
        kwargs: Further arguments of :class:`~torch_geometric.nn.conv.MessagePassing`.
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        num_relations: int,
        num_bases: int | None = None,
        convolve: bool = True,
        embed_relations: bool = True,
        aggr: str = "mean",
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(aggr=aggr, **kwargs)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.num_relations = num_relations
        source, target = (in_channels, in_channels) if isinstance(in_channels, int) else in_channels
        self.lin = Linear(source, (num_bases or 1) * out_channels, bias=False, weight_initializer="glorot")
        self.root_lin = Linear(target, out_channels, bias=False, weight_initializer="glorot")
        self.idle_lin = Linear(target, out_channels, bias, "glorot", bias_initializer="zeros")
        # The rows of this weight are the relations' states. As a Linear, it can infer its width.
        self.relations = Linear(source, num_relations, False, "glorot") if embed_relations else None
        self.kernel = Parameter(torch.empty(2)) if convolve else None
        self.basis_weight = Parameter(torch.empty(num_relations, num_bases)) if num_bases else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws all weights anew."""
        super().reset_parameters()
        for lin in (self.lin, self.root_lin, self.idle_lin):
            lin.reset_parameters()
            if lin.in_channels > 0:
                for matrix in lin.weight.data.split(self.out_channels):
                    torch.nn.init.xavier_uniform_(matrix, gain=2**0.5)
        if self.relations is not None:
            self.relations.reset_parameters()
        if self.kernel is not None:
            torch.nn.init.ones_(self.kernel)
        if self.basis_weight is not None:
            torch.nn.init.normal_(self.basis_weight, std=self.basis_weight.size(1) ** -0.5)

    def forward(
        self, x: Tensor | PairTensor, edge_index: Tensor, edge_type: Tensor, relation_x: OptTensor = None
    ) -> Tensor:
        """The new node states.

        Args:
            x: Node states, or those of the sources and of the targets.
            edge_index: The snapshot's edges, ``[2, edges]``.
            edge_type: The relation of each edge.
            relation_x: Your own relation states, as wide as the sources'.
        """
        x = (x, x) if isinstance(x, Tensor) else x
        side = int(self.flow == "source_to_target")  # that of the targets
        targets = x[side]  # [targets, in_channels]
        target = edge_index[side]  # [edges]
        if min(self.lin.in_channels, self.root_lin.in_channels) < 0:
            self._infer_widths(x[1 - side], targets)
        if relation_x is None:
            if self.relations is None:
                raise ValueError("This layer was made with embed_relations=False, so it needs relation_x.")
            relation_x = self.relations.weight

        # Each node starts as idle. Its incoming edges then share the step from there to the root term.
        out = linear(targets, self.idle_lin.weight, self.idle_lin.bias).to(self.root_lin.weight.dtype)
        if x[0] is x[1]:  # each gather costs a gradient as large as all nodes
            ends = targets.index_select(0, edge_index.flatten()).unflatten(0, edge_index.shape).unbind()
        else:
            ends = x[0].index_select(0, edge_index[0]), x[1].index_select(0, edge_index[1])
        in_degree = scatter(torch.ones_like(target), target, dim_size=len(out))  # [targets]
        degree = in_degree.index_select(0, target)[:, None]  # [edges, 1]
        step = linear(ends[side], self.root_lin.weight - self.idle_lin.weight, varying=True)
        out.index_add_(0, target, step.to(out.dtype) / degree)
        if self.basis_weight is not None:  # the mean is then over the edges of one target and relation
            key = target * self.num_relations + edge_type
            ordered = key.sort().values
            alike = torch.searchsorted(ordered, key, right=True) - torch.searchsorted(ordered, key)
            degree = alike[:, None]

        # propagate_type: (sent: Tensor, relation_x: Tensor, edge_type: Tensor, degree: Tensor, root: Tensor)
        return self.propagate(
            edge_index,
            sent=ends[1 - side],
            relation_x=relation_x,
            edge_type=edge_type,
            degree=degree,
            root=out,
            size=(len(x[0]), len(x[1])),
        )

    def _infer_widths(self, sources: Tensor, targets: Tensor) -> None:
        """Calls each lazy map once. They are read by weight, so nothing else would size them."""
        for lin, x in (
            (self.lin, sources),
            (self.root_lin, targets),
            (self.idle_lin, targets),
            (self.relations, sources),
        ):
            if lin is not None:
                lin(x[:0])

    def message(self, sent: Tensor, relation_x: Tensor, edge_type: Tensor) -> Tensor:
        """The message on each edge, from its source's state."""
        relation = relation_x.index_select(0, edge_type)
        mixed = sent + relation if self.kernel is None else self.kernel[0] * sent + self.kernel[1] * relation
        out = linear(mixed, self.lin.weight, varying=True)  # [edges, bases * out_channels]
        if self.basis_weight is None:
            return out
        weight = self.basis_weight.index_select(0, edge_type)  # [edges, bases]
        return (out.unflatten(1, (-1, self.out_channels)) * weight[:, :, None]).sum(1)

    def aggregate(self, inputs: Tensor, index: Tensor, degree: Tensor, root: Tensor) -> Tensor:
        """The root term plus the messages. Sums and means touch only the rows that have an edge."""
        inputs = inputs.to(root.dtype)
        if self.aggr in ("mean", "sum", "add"):
            return root.index_add_(0, index, inputs / degree if self.aggr == "mean" else inputs)
        return root + self.aggr_module(inputs, index, dim_size=len(root))

    def __repr__(self) -> str:
        channels = f"{self.in_channels}, {self.out_channels}"
        return f"{type(self).__name__}({channels}, num_relations={self.num_relations})"
