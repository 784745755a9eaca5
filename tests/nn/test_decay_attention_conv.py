import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from layer_checks import CHECKS, LayerCase
from torch.testing import assert_close

from tgkg.nn import DecayAttentionConv

CASE = LayerCase(
    make=lambda in_channels, out_channels, **options: DecayAttentionConv(
        in_channels, out_channels, 3, **options
    ),
    edge_arguments=lambda count: {
        "edge_type": torch.randint(4, (count,)),
        "edge_age": torch.randint(9, (count,)),
    },
    text="DecayAttentionConv(4, 8, num_relations=3)",
)
VARIANTS = [
    {},
    {"softmax": True},
    {"time_fusion": False},
    {"enhance": False},
    {"decay": False},
    {"gamma": 0.9},
]


@pytest.mark.parametrize("check", CHECKS)
def test_drop_in(check):
    check(CASE)


def age_features(encoder, age):
    hidden, phase = encoder.lin_age(torch.tensor([math.log(1 + age) / 3])).chunk(2)
    trend, wave = encoder.lin_trend(hidden.relu()).sigmoid(), phase.sin() + phase.cos()
    return 0.5 * trend * wave + 0.5 * trend


def relation_with_time(conv, relation, age):
    vector = conv.relation[relation]
    if not conv.time_fusion:
        return vector
    waves = torch.tensor(
        [wave(age / 10_000 ** (j / 16)) for wave in (math.sin, math.cos) for j in range(0, 16, 2)]
    )
    return vector + conv.lin_time_value(F.leaky_relu(conv.lin_time(waves)))


def edge_by_edge(conv, x, edge_index, edge_type, edge_age, query):
    """The layer's equations, for one edge at a time."""
    rows, weights = [], torch.zeros(len(edge_type))
    for target in range(len(x)):
        edges = (edge_index[1] == target).nonzero().flatten().tolist()
        messages, attention = [], []
        for edge in edges:
            source, age = edge_index[0, edge], float(edge_age[edge])
            h = conv.lin_in(x[source])
            *of_edge, candidate = conv.lin_relation(relation_with_time(conv, edge_type[edge], age)).split(
                [8, 8, 16, 8]
            )
            u, f, a = (conv.lin_source(h) + conv.lin_query(query[source]) + torch.cat(of_edge)).split(
                [8, 8, 16]
            )
            m = (1 - u.sigmoid()) * h + u.sigmoid() * torch.tanh(candidate + f.sigmoid() * h)
            if conv.enhance:
                features = age_features(conv.age_encoder, age)
                g = (
                    conv.message_gate @ F.leaky_relu(m @ conv.message_weight + conv.lin_features(features))
                    + 2
                ).sigmoid()
                m = g * m + (1 - g) * features
            messages.append(m)
            attention.append((conv.attention @ a.relu()).sigmoid())
        total = torch.zeros(8)
        for edge, m, c in zip(edges, messages, attention, strict=True):
            a = c.exp() / torch.stack(attention).exp().sum() if conv.softmax else c
            if conv.decay_gate is not None:
                e = math.exp(-conv.gamma * edge_age[edge])
                g = (conv.decay_gate[0] * a + conv.decay_gate[1] * e + conv.decay_gate[2]).sigmoid()
                a = g * a + (1 - g) * a * e
            total, weights[edge] = total + a * m, a
        rows.append(
            conv.lin_out(total) / math.sqrt(max(len(edges), 1)) + conv.lin_root(x[target]) + conv.bias
        )
    return torch.stack(rows), weights


def perturbed(**options):
    conv = CASE.layer(**options)
    for parameter in conv.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return conv


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_values_and_gradients_match_a_loop_over_edges(options):
    conv, graph, query = perturbed(**options), CASE.graph(), torch.randn(6, 8)
    out, (edge_index, weights) = conv(*graph, query, return_attention_weights=True)
    expected, expected_weights = edge_by_edge(conv, *graph, query)
    assert_close(out, expected)
    assert_close(weights, expected_weights.unsqueeze(1))
    assert edge_index is graph[1]
    gradients = [torch.autograd.grad(y.square().sum(), list(conv.parameters())) for y in (out, expected)]
    assert_close(*gradients, rtol=1e-4, atol=1e-4)


@given(st.integers(1, 6), st.integers(0, 12), st.sampled_from(VARIANTS))
def test_a_table_of_ages_changes_nothing(nodes, edges, options):
    conv, (*graph, rows), ages = CASE.layer(**options), CASE.graph(nodes, edges), 50 * torch.rand(9)
    assert_close(conv(*graph, rows, ages=ages), conv(*graph, ages[rows]))


def test_compiled_look_ups_give_the_same_gradients():
    conv, inputs = perturbed(), (*CASE.graph(6, 40), torch.randn(6, 8), torch.arange(9.0))
    torch.compiler.reset()
    compiled = torch.compile(conv, backend="eager", fullgraph=True)
    gradients = [
        torch.autograd.grad(f(*inputs).square().sum(), list(conv.parameters())) for f in (conv, compiled)
    ]
    assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_reversed_flow_reads_the_edges_backwards():
    conv, (x, edge_index, *rest) = CASE.layer(softmax=True), CASE.graph()
    backwards = CASE.layer(softmax=True, flow="target_to_source")
    backwards.load_state_dict(conv.state_dict())
    assert_close(backwards(x, edge_index.flip(0), *rest), conv(x, edge_index, *rest))
