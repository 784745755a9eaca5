"""DAGE's layer: gated messages whose attention fades with the age of an edge."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn import Linear, MessagePassing
from torch_geometric.typing import OptTensor, Size
from torch_geometric.utils import degree, softmax

from tgkg.nn.age_encoder import AgeEncoder, sinusoids
from tgkg.nn.lookup import add_rows_uncompiled, look_up
from tgkg.nn.products import VaryingLinear

_SINUSOIDS = 16
_MESSAGE_GATE_OFFSET = 2.0  # at first, a message is mostly itself and little of its age features


class DecayAttentionConv(MessagePassing):
    r"""The decay-aware attention layer of DAGE, for graphs whose edges have a type and an age.

    An edge from :math:`j` to :math:`i`, of relation :math:`r` and age :math:`\Delta t`, sends

    .. math::
        \mathbf{h}_{rt} &= \mathbf{h}_r + \mathrm{MLP}(\mathrm{sinusoids}(\Delta t)) \\
        \mathbf{u}, \mathbf{f} &= \sigma(\mathbf{W}_g [\mathbf{x}_j; \mathbf{h}_{rt}; \mathbf{q}_j]) \\
        \mathbf{m} &= (1 - \mathbf{u}) \odot \mathbf{x}_j
            + \mathbf{u} \odot \tanh(\mathbf{W}_c \mathbf{h}_{rt} + \mathbf{f} \odot \mathbf{x}_j) \\
        \mathbf{m}_{ji} &= g \, \mathbf{m} + (1 - g) \, \mathbf{F}_{\Delta t} \\
        c &= \sigma(\mathbf{w}^\top \mathrm{relu}(
            \mathbf{W}_a [\mathbf{x}_j; \mathbf{h}_{rt}; \mathbf{q}_j])) \\
        a_{ji} &= g' c + (1 - g') \, c \, e^{-\gamma \Delta t} \\
        \mathbf{x}'_i &= \mathbf{W}_0 \mathbf{x}_i + \mathbf{W} \sum_j a_{ji} \mathbf{m}_{ji} / \sqrt{\deg i}

    where :math:`\mathbf{F}` are the features of :class:`AgeEncoder`, and :math:`g` and :math:`g'` are
    learned gates of the terms that they mix. The layer adds no edges of its own.

    Args:
        in_channels: The width of the input, ``-1`` to infer it, or a pair for sources and targets. Sources
            are first projected to ``out_channels`` unless they have that width.
        out_channels: The width of the messages, the query vectors and the output.
        num_relations: The number of edge types. One more, numbered ``num_relations``, is for self-loops.
        attention_channels: The hidden width of the attention and of the gate :math:`g`.
        gamma: The rate of decay :math:`\gamma` for each unit of age.
        softmax: Whether to take a softmax of :math:`c` over each target's edges.
        time_fusion: Whether to add an MLP of the age's sinusoidal encoding to :math:`\mathbf{h}_r`.
        enhance: Whether to mix the age features into the message.
        decay: Whether attention fades with age.
        root_weight: Whether to add :math:`\mathbf{W}_0 \mathbf{x}_i`.
        aggr: How messages are combined.
        bias: Whether to add a bias to the output.
        **kwargs: Other arguments of :class:`~torch_geometric.nn.conv.MessagePassing`.
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        num_relations: int,
        attention_channels: int = 16,
        gamma: float = 0.3,
        softmax: bool = False,
        time_fusion: bool = True,
        enhance: bool = True,
        decay: bool = True,
        root_weight: bool = True,
        aggr: str = "sum",
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(aggr=aggr, node_dim=0, **kwargs)

        self.in_channels = in_channels
        self.out_channels = out_channels
        self.num_relations = num_relations
        self.gamma = gamma
        self.softmax = softmax
        self.time_fusion = time_fusion
        self.enhance = enhance
        sources, targets = (in_channels, in_channels) if isinstance(in_channels, int) else in_channels
        width = out_channels
        hidden = attention_channels
        # The terms of the update gate, the forget gate, the attention and the candidate state, in that order.
        self.widths = [width, width, hidden, width]

        self.relation = Parameter(torch.empty(num_relations + 1, width))
        self.lin_in = None if sources == width else Linear(sources, width, bias=False)
        self.lin_source = VaryingLinear(width, sum(self.widths[:3]), bias=False)
        self.lin_query = VaryingLinear(width, sum(self.widths[:3]), bias=False)
        self.lin_relation = Linear(width, sum(self.widths))
        self.attention = Parameter(torch.empty(hidden))
        self.age_encoder = AgeEncoder(width) if enhance else None
        if time_fusion:
            self.lin_time = Linear(_SINUSOIDS, width)
            self.lin_time_value = Linear(width, width)
        if enhance:
            self.lin_features = Linear(width, hidden)
            self.message_weight = Parameter(torch.empty(width, hidden))
            self.message_gate = Parameter(torch.empty(hidden))
        self.decay_gate = Parameter(torch.empty(3)) if decay else None
        self.lin_out = VaryingLinear(width, width, bias=False)
        self.lin_root = Linear(targets, width, bias=False) if root_weight else None
        self.bias = Parameter(torch.empty(width)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws all weights again."""
        super().reset_parameters()
        for child in self.children():
            child.reset_parameters()
        torch.nn.init.normal_(self.relation)
        for weight in (self.attention, *((self.message_weight, self.message_gate) if self.enhance else ())):
            torch.nn.init.normal_(weight, std=len(weight) ** -0.5)
        for weight in (self.decay_gate, self.bias):
            if weight is not None:
                torch.nn.init.zeros_(weight)

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor | None],
        edge_index: Tensor,
        edge_type: Tensor,
        edge_age: Tensor,
        query: Tensor | None = None,
        ages: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Tensor | tuple[Tensor, tuple[Tensor, Tensor]]:
        """Passes messages along the edges.

        Args:
            x: The node features, or a pair for sources and targets.
            edge_index: The edges, ``[2, edges]``.
            edge_type: The relation of each edge.
            edge_age: The non-negative age of each edge or, with ``ages``, its position in that table.
            query: A vector for each source node, ``[sources, out_channels]``, that steers its messages.
            ages: A table of ages. Age features are then computed once an age, not once an edge.
            size: The numbers of sources and targets, if the targets have no features.
            return_attention_weights: Whether to return ``(out, (edge_index, weights))``, with the weights
                after decay as ``[edges, 1]``.
        """
        source, target = (x, x) if isinstance(x, Tensor) else x
        if size is None:
            size = (source.size(0), (source if target is None else target).size(0))
        dtype = self.relation.dtype  # autocast lowers the large products only
        state = (source if self.lin_in is None else self.lin_in(source)).to(dtype)  # [sources, width]
        # The gates and the attention are linear in the source and in the edge, so each part is mapped once.
        terms = self.lin_source(state)
        if query is not None:
            terms = terms + self.lin_query(query)
        update, forget, logit = (part.to(dtype) for part in terms.split(self.widths[:3], dim=1))

        row = None if ages is None else edge_age  # [edges]: each one's place in the table of ages
        ages = (edge_age if ages is None else ages).to(dtype)
        with torch.autocast(state.device.type, enabled=False):
            features: Any = None if self.age_encoder is None else self.age_encoder(ages)
            edge_update, edge_forget, edge_logit, candidate = self._edge_terms(edge_type, ages, row)
            age_features = look_up(features, row) if self.enhance else None
            age_gate = look_up(self.lin_features(features), row) if self.enhance else None

        source_index, target_index = edge_index if self.flow == "source_to_target" else edge_index.flip(0)

        def at_source(table: Tensor) -> Tensor:
            return look_up(table, source_index, small=False)

        edge_logit = at_source(logit) + edge_logit  # [edges, attention_channels]
        alpha = self._weights(edge_logit, look_up(ages, row), target_index, size[1])  # [edges, 1]
        # propagate_type: (sent: Tensor, update: Tensor, forget: Tensor, candidate: Tensor,
        #                  age_features: OptTensor, age_gate: OptTensor, alpha: Tensor)
        out = self.propagate(
            edge_index,
            sent=at_source(state),
            update=edge_update.add_(at_source(update)).sigmoid_(),
            forget=edge_forget.add_(at_source(forget)).sigmoid_(),
            candidate=candidate,
            age_features=age_features,
            age_gate=age_gate,
            alpha=alpha,
            size=size,
        )
        scale = degree(target_index, size[1], dtype).clamp(min=1).rsqrt()  # [targets]
        out = self.lin_out(out) * scale.unsqueeze(1)
        if self.lin_root is not None and target is not None:
            out = out + self.lin_root(target)
        if self.bias is not None:
            out = out + self.bias
        return (out, (edge_index, alpha)) if return_attention_weights else out

    def _edge_terms(self, edge_type: Tensor, ages: Tensor, row: OptTensor) -> list[Tensor]:
        """The linear maps of each edge's relation with time, computed once a relation and once an age.

        Each term is gathered apart, so that compiled code fuses it with its use and never stores it.
        """
        terms = [look_up(part, edge_type) for part in self.lin_relation(self.relation).split(self.widths, 1)]
        if not self.time_fusion:
            return terms
        encoding = sinusoids(ages, _SINUSOIDS)
        value = self.lin_time_value(F.leaky_relu(self.lin_time(encoding)))
        shifts = [
            look_up(part, row) for part in F.linear(value, self.lin_relation.weight).split(self.widths, 1)
        ]
        return [term.add_(shift) for term, shift in zip(terms, shifts, strict=True)]

    def _weights(self, logit: Tensor, age: Tensor, target_index: Tensor, num_targets: int) -> Tensor:
        """The attention of each edge, after decay."""
        alpha = (logit.relu() * self.attention).sum(1).sigmoid()
        if self.softmax:
            alpha = softmax(alpha, target_index, num_nodes=num_targets)
        if self.decay_gate is not None:
            faded = torch.exp(-self.gamma * age)
            of_alpha, of_faded, offset = self.decay_gate.unbind()
            kept = (of_alpha * alpha + of_faded * faded + offset).sigmoid()
            alpha = alpha * (kept + (1 - kept) * faded)
        return alpha.unsqueeze(1)

    def message(
        self,
        sent: Tensor,
        update: Tensor,
        forget: Tensor,
        candidate: Tensor,
        age_features: OptTensor,
        age_gate: OptTensor,
        alpha: Tensor,
    ) -> Tensor:
        """The weighted message of each edge."""
        candidate = candidate.addcmul(forget, sent).tanh_()
        message = sent.addcmul(update, candidate - sent)
        if age_features is None:
            return alpha * message
        hidden = F.leaky_relu(message @ self.message_weight + age_gate)  # [edges, attention_channels]
        gate = ((hidden * self.message_gate).sum(1, keepdim=True) + _MESSAGE_GATE_OFFSET).sigmoid()
        return (alpha * gate * message).addcmul_(alpha * (1 - gate), age_features)

    def aggregate(self, inputs: Tensor, index: Tensor, dim_size: int) -> Tensor:
        """Combines each target's messages."""
        if self.aggr in ("sum", "add") and inputs.is_cpu and torch.compiler.is_compiling():
            return add_rows_uncompiled(inputs, index, dim_size)
        return self.aggr_module(inputs, index, dim_size=dim_size, dim=0)

    def __repr__(self) -> str:
        channels = f"{self.in_channels}, {self.out_channels}"
        return f"{type(self).__name__}({channels}, num_relations={self.num_relations})"
