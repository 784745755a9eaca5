"""What makes a MessagePassing layer drop-in, as checks that any layer's tests can run.

CASE = LayerCase(
    make=lambda in_channels, out_channels, **options: MyConv(in_channels, out_channels, 3, **options),
    edge_arguments=lambda num_edges: {"edge_type": torch.randint(3, (num_edges,))},
    text="MyConv(4, 8, num_relations=3)",
)

@pytest.mark.parametrize("check", CHECKS)
def test_drop_in(check):
    check(CASE)
"""

import copy
import inspect
import re
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import GCNConv, MessagePassing, Sequential


class LayerCase(NamedTuple):
    """A layer under test.

    Args:
        make: ``make(in_channels, out_channels, **options)`` gives a new layer.
        edge_arguments: Given a number of edges, the arguments after ``edge_index``, by name and in order.
        text: The repr of ``make(4, 8)``.
        on_entities: False for a layer that runs on a second graph, and so takes no explainer's mask.
    """

    make: Callable[..., MessagePassing]
    edge_arguments: Callable[[int], dict]
    text: str
    on_entities: bool = True

    def graph(self, num_nodes=6, num_edges=14):
        """Positional inputs: x, edge_index and the edge arguments."""
        edge_index = torch.randint(max(num_nodes, 1), (2, num_edges))
        return torch.randn(num_nodes, 4), edge_index, *self.edge_arguments(num_edges).values()

    def layer(self, in_channels=4, **options):
        return self.make(in_channels, 8, **options).eval()


def check_signature(case):
    layer = case.layer()
    made, names = inspect.signature(type(layer).__init__).parameters, list(case.edge_arguments(1))
    assert list(made)[1:3] == ["in_channels", "out_channels"]
    assert {"aggr", "bias", "kwargs"} <= set(made)
    assert list(inspect.signature(layer.forward).parameters)[: 2 + len(names)] == ["x", "edge_index", *names]
    assert repr(layer) == case.text
    assert layer(*case.graph()).shape == (6, 8)
    assert len(list(case.layer(bias=False).parameters())) < len(list(layer.parameters()))


def check_lazy_channels(case):
    lazy, inputs = case.layer(-1), case.graph()
    out, eager = lazy(*inputs), case.layer()
    eager.load_state_dict(lazy.state_dict())
    assert_close(out, eager(*inputs))


def check_reset_parameters(case):
    layer = case.layer()
    for parameter in layer.parameters():
        parameter.data.fill_(float("nan"))
    layer.reset_parameters()
    assert [name for name, parameter in layer.named_parameters() if parameter.isnan().any()] == []


def check_bipartite(case):
    layer, (x, *edges) = case.layer(), case.graph()
    assert_close(layer((x, x), *edges), layer(x, *edges))
    edge_index = torch.stack([torch.randint(6, (14,)), torch.randint(2, (14,))])
    out = case.layer((4, 5))((x, torch.randn(3, 5)), edge_index, *edges[1:])
    assert out.shape == (3, 8)


def check_propagate_type(case):
    layer = case.layer()
    assert re.search(r"# propagate_type: \(", inspect.getsource(type(layer)))
    assert layer.propagate.__module__ != MessagePassing.__module__, "PyG generated no propagate"


def check_empty_graphs(case):
    layer = case.layer()
    assert layer(*case.graph(0, 0)).shape == (0, 8)
    x, edge_index, *rest = case.graph()
    for edges in (case.graph(6, 0)[1:], (edge_index % 3, *rest)):
        isolated = layer(x, *edges)[3:]
        assert isolated.isfinite().all()
        assert not torch.allclose(isolated[0], isolated[1]), "an isolated node lost its own state"


def check_gradients(case):
    layer = case.layer()
    for num_edges in (14, 0):
        x, *edges = case.graph(6, num_edges)
        layer(x.requires_grad_(), *edges).square().sum().backward()
        assert x.grad.isfinite().all() and x.grad.any()
        assert all(p.grad.isfinite().all() for p in layer.parameters() if p.grad is not None)


def check_order_and_numbering(case):
    layer, (x, edge_index, *rest) = case.layer(), case.graph()
    edges, nodes = torch.randperm(14), torch.randperm(6)
    shuffled = layer(x[nodes], nodes.argsort()[edge_index[:, edges]], *(column[edges] for column in rest))
    assert_close(shuffled, layer(x, edge_index, *rest)[nodes])


def check_batch(case):
    layer, graphs = case.layer(), [case.graph(6, 14), case.graph(5, 5)]
    names = ["x", "edge_index", *case.edge_arguments(1)]
    batch = Batch.from_data_list([Data(**dict(zip(names, graph, strict=True))) for graph in graphs])
    assert_close(layer(*(batch[name] for name in names)), torch.cat([layer(*graph) for graph in graphs]))


def check_sequential(case):
    layer, inputs = case.layer(), case.graph()
    header = ", ".join(["x", "edge_index", *case.edge_arguments(1)])
    model = Sequential(header, [(layer, f"{header} -> x"), torch.nn.ReLU()])
    assert_close(model(*inputs), layer(*inputs).relu())


def check_copy(case):
    layer, inputs = case.layer(), case.graph()
    assert_close(copy.deepcopy(layer)(*inputs), layer(*inputs))


def check_compile(case):
    """Counts graphs in default mode, since ``fullgraph=True`` accepts data-dependent shapes."""
    layer, inputs, graphs = case.layer(), case.graph(), []
    torch.compiler.reset()
    compiled = torch.compile(layer, backend=lambda graph, _: graphs.append(graph) or graph)
    assert_close(compiled(*inputs), layer(*inputs))
    compiled(*case.graph())
    assert len(graphs) == 1


def check_autocast(case):
    """Many equal edges into one node: a sum in bfloat16 would drift from the float32 result."""
    layer, (x, _, *rest) = case.layer(), case.graph(6, 1)
    many = torch.tensor([[1], [0]]).repeat(1, 3000), *(column.repeat_interleave(3000, 0) for column in rest)
    for inputs in (case.graph(), (x, *many)):
        exact = layer(*inputs)
        with torch.autocast("cpu", torch.bfloat16):
            out = layer(*inputs)
        assert out.dtype == torch.float32
        assert_close(out, exact, rtol=0, atol=0.03 * float(exact.detach().abs().max()))


def check_explainer(case):
    x, edge_index, *rest = case.graph()
    own_graph = case.graph(3, 5)

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.beside = case.layer(), GCNConv(4, 8)

        def forward(self, x, edge_index, rest):
            if case.on_entities:
                return self.layer(x, edge_index, *rest)
            return self.beside(x, edge_index) * self.layer(*own_graph).mean(0)

    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(Net(), GNNExplainer(epochs=2), "model", config, edge_mask_type="object")
    mask = explainer(x, edge_index, rest=rest).edge_mask
    assert mask.shape == (14,) and mask.any()


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]
