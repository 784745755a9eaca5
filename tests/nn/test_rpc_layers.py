import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from layer_checks import CHECKS, LayerCase
from torch.nn import functional
from torch.testing import assert_close

from tgkg.errors import InputError
from tgkg.nn import (
    BitDropout,
    MaskedBatchNorm,
    PeriodicCorrespondence,
    RelationCorrespondenceConv,
    SnapshotRGCNConv,
    Time2Vec,
    TimeConvTransE,
)


def edge_types(num_edges):
    return {"edge_type": torch.randint(3, (num_edges,))}


RGCN = "SnapshotRGCNConv(4, 8, num_relations=3)"
CASES = {
    "rgcn": LayerCase(lambda *sizes, **more: SnapshotRGCNConv(*sizes, 3, **more), edge_types, RGCN),
    "bases": LayerCase(lambda *sizes, **more: SnapshotRGCNConv(*sizes, 3, 2, **more), edge_types, RGCN),
    "rcu": LayerCase(RelationCorrespondenceConv, edge_types, "RelationCorrespondenceConv(4, 8)", False),
}
facts = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2), st.integers(0, 4)), max_size=12)


def as_edges(triples):
    columns = torch.tensor(triples, dtype=torch.long).view(-1, 3).T
    return columns[[0, 2]], columns[1]


def randomised(layer):
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    return layer.double()


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("case", CASES)
def test_drop_in(case, check):
    check(CASES[case])


@given(facts, st.sampled_from([None, 2]), st.booleans(), st.sampled_from(["mean", "sum", "max"]))
def test_rgcn_follows_its_formula(triples, num_bases, convolve, aggr):
    conv = randomised(SnapshotRGCNConv(4, 3, 3, num_bases, convolve, aggr=aggr))
    x, relations = torch.randn(5, 4).double().requires_grad_(), torch.randn(3, 4).double()
    a, b = conv.kernel if convolve else (1, 1)
    rows = []
    for node in range(5):
        incoming, messages = [(s, r) for s, r, o in triples if o == node], []
        for s, r in incoming:
            weight = conv.lin.weight
            if num_bases:
                weight = torch.einsum("b,boi->oi", conv.basis_weight[r], weight.view(2, 3, 4))
            peers = sum(not num_bases or other == r for _, other in incoming)
            messages.append(weight @ (a * x[s] + b * relations[r]) / (peers if aggr == "mean" else 1))
        row = (conv.root_lin if incoming else conv.idle_lin).weight @ x[node] + conv.idle_lin.bias
        rows.append(row + (torch.stack(messages).amax(0) if messages and aggr == "max" else sum(messages)))
    out, expected = conv(x, *as_edges(triples), relations), torch.stack(rows)
    assert_close(out, expected)
    assert_close(*(torch.autograd.grad(result.square().sum(), x) for result in (out, expected)))


def test_rgcn_uses_its_own_relations_unless_given_some():
    conv, inputs = SnapshotRGCNConv(4, 8, 3), CASES["rgcn"].graph()
    assert_close(conv(*inputs), conv(*inputs, conv.relations.weight))
    with pytest.raises(ValueError, match="relation_x"):
        SnapshotRGCNConv(4, 8, 3, embed_relations=False)(*inputs)


@pytest.mark.parametrize("case", CASES.values())
def test_reversed_flow(case):
    forward, backward = case.layer(), case.layer(flow="target_to_source")
    backward.load_state_dict(forward.state_dict())
    x, edge_index, edge_type = case.graph()
    assert_close(backward(x, edge_index.flip(0), edge_type), forward(x, edge_index, edge_type))


@given(facts, st.booleans(), st.booleans())
def test_rcu_follows_its_formula(triples, typed, root):
    conv, x = randomised(RelationCorrespondenceConv(4, 2, root_weight=root)), torch.randn(5, 4).double()
    edge_index, edge_type = as_edges(triples)
    out = conv(x, edge_index, edge_type if typed else None)
    for node in range(5):
        heard = [conv.lin.weight.view(3, 2, 4)[kind * typed] @ x[s] for s, kind, o in triples if o == node]
        total = sum(heard) / max(len(heard), 1) + conv.bias + (conv.root_lin(x[node]) if root else 0)
        assert_close(out[node], functional.leaky_relu(total, 0.23))


@pytest.mark.parametrize(
    ("similarity", "positions", "weights"),
    [
        ("cosine", [0, 2], [1, 0.8]),
        ("euclidean", [2, 1], [1 / 2, 1 / 5]),
        ("manhattan", [2, 1], [1 / 2, 1 / 5]),
    ],
)
def test_pcu_by_hand(similarity, positions, weights):
    means = {"cosine": [[6.0, 8], [3, 0], [0, 2], [3, 4]]}.get(similarity, [[6.0, 8], [3, 0], [3, 3], [3, 4]])
    states = torch.tensor(means)[:, None] + torch.tensor([[1.0], [-1.0]])
    pcu = PeriodicCorrespondence(2, similarity)
    assert pcu.choose(states)[0].tolist() == positions
    assert_close(pcu(states), weights[0] * states[positions[0]] + weights[1] * states[positions[1]])


def test_pcu_with_few_states():
    states = torch.tensor([[[6.0, 8]], [[3, 4]]])
    assert_close(PeriodicCorrespondence(2, "euclidean")(states), states[0] / 6)
    assert_close(PeriodicCorrespondence(2, "manhattan")(states), states[0] / 8)
    assert_close(PeriodicCorrespondence()(states[:1]), torch.zeros(1, 2))
    with pytest.raises(InputError, match="cosine"):
        PeriodicCorrespondence(similarity="cos")


def test_time2vec():
    layer = Time2Vec(4, span=10)
    (slope, frequency), (offset, phase) = layer.frequency, layer.phase
    expected = torch.stack([slope * 0.5 + offset, torch.sin(frequency * 5 + phase)]) / 2
    assert_close(layer(torch.tensor([0, 5]))[1], expected)


@pytest.mark.parametrize("shape", [(7, 3), (7, 3, 5)])
def test_masked_batch_norm_equals_torchs_on_the_kept_rows(shape):
    x, mask = torch.randn(shape) * 3 + 1, torch.arange(7) % 3 > 0
    ours, theirs = MaskedBatchNorm(3), torch.nn.BatchNorm1d(3)
    assert_close(ours(x, mask)[mask], theirs(x[mask]))
    assert_close(ours.eval()(x), theirs.eval()(x))
    assert ours.train()(x[:1]).isfinite().all()


@pytest.mark.parametrize("kernel_size", [1, 3, 5])
def test_time_conv_transe_equals_torchs_layers(kernel_size):
    layer = TimeConvTransE(6, kernels=5, kernel_size=kernel_size, dropout=0)
    subject, relation, time, candidates = (
        torch.randn(4, 6),
        torch.randn(4, 6),
        torch.randn(2, 6),
        torch.randn(9, 6),
    )

    def norm(x):
        return functional.batch_norm(x, None, None, training=True)

    stack = torch.stack([subject, relation, time[0].expand(4, 6), time[1].expand(4, 6)], 1)
    maps = norm(functional.conv1d(norm(stack), layer.decoder.kernel, padding="same")).relu()
    expected = norm(layer.decoder.lin(maps.flatten(1))).relu() @ candidates.T
    assert_close(layer(subject, relation, time, candidates), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.0, 0.2, 0.5, 0.9])
def test_bit_dropout_keeps_its_rate_and_the_mean(rate):
    layer, x = BitDropout(rate), torch.ones(20_001, 3, requires_grad=True)
    out = layer(x)
    assert_close((out == 0).float().mean(0), torch.full((3,), rate), atol=0.015, rtol=0)
    assert_close(out.max().item(), 1 / (1 - rate))
    assert_close(torch.autograd.grad(out.sum(), x)[0], out)
    assert layer.eval()(x).equal(x)
