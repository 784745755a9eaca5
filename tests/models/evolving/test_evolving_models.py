import copy
import functools
import math
from dataclasses import replace

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from tgkg.data import History
from tgkg.datasets import generate
from tgkg.models.evolving.regcn import REGCN
from tgkg.models.evolving.rpc import RPC
from tgkg.models.evolving.words import INSIDE, OUTSIDE, PLAIN, word_links
from tgkg.models.registry import choose_settings, presets

SMALL = {"dim": 8, "kernels": 3, "window": 4, "dropout": 0, "alpha": 0.5}
TRANSFER = {"rcu": True, "entity_pcu": True, "relation_pcu": True}
VARIANTS = [
    (RPC, {}),
    (RPC, {"num_bases": 2, "angle": 5, "similarity": "manhattan", "word_unit": "word"}),
    (
        RPC,
        {"rcu": False, "entity_pcu": False, "history_weight": 0, "relation_weight": 0, "name_words": False},
    ),
    (REGCN, {}),
    (REGCN, TRANSFER | {"history_weight": 0.5}),
]


@pytest.fixture(scope="module")
def data():
    return generate(facts=300, entities=20, snapshots=12)


@pytest.fixture
def history(data):
    return History.of(data)


def build(history, kind=RPC, **changes):
    torch.manual_seed(0)
    return kind.build(kind.settings_class.parse(SMALL | changes), history)


def padded(model):
    model = copy.deepcopy(model)
    model.pads = lambda device: True
    return model


def scores(model, history, time):
    return model.eval().score(torch.arange(6), torch.arange(6), torch.full((6,), time), history)


def gru(update, x, state):
    cell = torch.nn.GRUCell(8, 8)
    cell.weight_ih, cell.bias_ih = update.from_input.weight, update.from_input.bias
    cell.weight_hh, cell.bias_hh = update.from_state.weight, update.from_state.bias
    return functional.normalize(cell(x, state))


@pytest.mark.parametrize("time", [-5, 2, 7, 100])
@torch.no_grad()
def test_rpc_equals_a_slow_version(history, time):
    model = build(history).eval()
    cell, facts = model.cell, torch.stack(history.points[:4], 1)
    steps = ([None] * 4 + [step for step in history.steps.tolist() if step < time])[-4:]
    entities, relations = [model.entities()], [model.relations]
    for number, step in enumerate(steps):
        s, r, o, _ = facts[[row[3] == step for row in facts.tolist()]].T
        leaves = torch.zeros(20, 6).index_put_((s, r), torch.tensor(1.0))
        meets = functional.normalize((leaves.T @ leaves > 0).float(), p=1)
        touched = torch.stack([entities[-1][s[r == kind]].mean(0).nan_to_num() for kind in range(6)])
        x = cell.relation_input(torch.cat([model.relations, touched], 1))
        x += functional.leaky_relu(cell.rcu.lin(meets @ relations[-1]) + cell.rcu.bias, 0.23)
        extra = [0.5 * model.pcu(torch.stack(old[1:])) if number == 3 else 0 for old in (entities, relations)]
        relations.append(gru(cell.relation_update, x + extra[1], relations[-1]))
        x = entities[-1]
        for conv in cell.convs:
            x = functional.leaky_relu(conv(x, torch.stack([s, o]), r, relations[-1]), 0.23)
        entities.append(gru(cell.entity_update, functional.normalize(x) + extra[0], entities[-1]))
    states, earlier = entities[-1].tanh(), torch.zeros(6, 20)
    for s, r, o, t in facts.tolist():
        if s == r and t < time:
            earlier[s, o] = 1
    query = states[:6], relations[-1], model.heads.time2vec(torch.tensor(time)), states
    plain, repeats = (decoder(*query) for decoder in model.heads.decoders)
    expected = 0.7 * plain.softmax(1) + 0.3 * (repeats * earlier).softmax(1)
    assert_close(scores(model, history, time), expected.log())


@pytest.mark.parametrize(("kind", "changes"), VARIANTS)
def test_padding_changes_neither_loss_nor_gradients_nor_statistics(history, kind, changes):
    plain = build(history, kind, batch_size=30, **changes).double()
    fixed, epochs = padded(plain), []
    for model in (plain, fixed):
        torch.manual_seed(1)
        epochs.append(sorted(model.batches(history), key=lambda batch: int(batch.time[0])))
    assert len({len(batch.time) for batch in epochs[1]}) == 1
    for position in (0, 7, -1):
        losses = [
            model.loss(epoch[position], history) for model, epoch in zip((plain, fixed), epochs, strict=True)
        ]
        assert_close(*losses)
        sum(losses).backward()
    for (name, weight), other in zip(plain.named_parameters(), fixed.parameters(), strict=True):
        assert weight.grad is not None, f"{name} is unused"
        assert_close(weight.grad, other.grad)
    assert_close(scores(plain, history, 9), scores(fixed, history, 9))


@pytest.fixture(scope="module")
def sparse_history():
    return History.of(generate(facts=240, entities=400, snapshots=12))


@pytest.mark.parametrize(("kind", "changes"), VARIANTS)
def test_a_sample_of_idle_entities_estimates_the_loss_over_all(sparse_history, kind, changes):
    batch, size = sparse_history.snapshots[8], sparse_history.num_entities
    whole, drawn_in_full, sampled = (
        build(sparse_history, kind, negatives=draws, **changes).eval() for draws in (0, size - 1, 40)
    )
    expected = whole.loss(batch, sparse_history)
    assert_close(drawn_in_full.loss(batch, sparse_history), expected)
    estimates = torch.stack([sampled.loss(batch, sparse_history) for _ in range(20)])
    assert estimates.std() > 0
    assert abs(estimates.mean() - expected) < estimates.std() < 0.1 * expected


def test_chosen_entities_evolve_as_they_do_among_all(sparse_history):
    model = build(sparse_history, entity_pcu=False).eval()
    window = model._windows(sparse_history).before(8)
    chosen = torch.cat([torch.arange(0, 200, 7), *(snapshot.edge_index[0] for snapshot in window)]).unique()
    assert len(chosen) < sparse_history.num_entities / 2
    (entities, relations), (some, same) = model.evolve(window), model.evolve(window, chosen=chosen)
    assert_close((some[-1], same[-1]), (entities[-1][chosen], relations[-1]))


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        out = operation(*args, **(kwargs or {}))
        self.calls.append((operation, getattr(out, "shape", None)))
        return out


@pytest.mark.parametrize(("kind", "changes"), VARIANTS[:2] + VARIANTS[-1:])
def test_padded_steps_can_be_captured(history, kind, changes):
    model, traces = padded(build(history, kind, **changes)), []
    for batch in model.batches(history)[:3]:
        model.zero_grad()
        with Recorder() as recorder, torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
            model.loss(batch, history).backward()
        traces.append(recorder.calls)
    assert traces[1] == traces[2]
    waits = ("_local_scalar_dense", "nonzero", "unique", "lift_fresh", "repeat_interleave", "masked_select")
    assert not [operation for operation, _ in traces[1] if any(word in str(operation) for word in waits)]


@pytest.mark.parametrize("pads", [True, False])
def test_compiling_makes_two_graphs(history, monkeypatch, pads):
    """With padding, the cell and the heads. Without, the entities' update with and without PCU's sum."""
    graphs, model = [], build(history)
    model = padded(model) if pads else model
    batches = model.batches(history)[:3]
    expected = [model.loss(batch, history) for batch in batches]
    torch.compiler.reset()
    counting = functools.partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph)
    monkeypatch.setattr(torch, "compile", counting)
    model.compile_parts(history.device)
    assert_close([model.loss(batch, history) for batch in batches], expected)
    assert len(graphs) == 2


def test_the_loss_has_its_three_terms(history):
    batch, model = history.snapshots[6], build(history, relation_weight=0).eval()
    entity_loss = functional.nll_loss(
        model.score(batch.subject, batch.relation, batch.time, history), batch.object
    )
    assert_close(model.loss(batch, history), entity_loss)

    first, *later = model.evolve(model._windows(history).before(6))[0]
    turns = [math.cos(math.radians(3 * j)) - (first * state).sum(1) for j, state in enumerate(later, 1)]
    model.settings.angle = 3
    assert_close(model.loss(batch, history), entity_loss + 0.5 * torch.stack(turns).relu().sum())

    model = build(history).eval()
    entities, relations = model.states(6, history)
    guess = model.heads.relation_decoder(
        entities.tanh()[torch.stack([batch.subject, batch.object], 1)], relations
    )
    expected = 0.7 * entity_loss + 0.3 * functional.cross_entropy(guess, batch.relation)
    assert_close(model.loss(batch, history), expected)


@pytest.mark.parametrize("kind", [RPC, REGCN])
@pytest.mark.parametrize(
    "change",
    [
        {"entity_pcu": False},
        {"relation_pcu": False},
        {"alpha": 1},
        {"similarity": "euclidean"},
        {"similar_states": 1},
    ],
)
def test_each_switch_of_pcu_acts(history, kind, change):
    whole, changed = build(history, kind, **TRANSFER), build(history, kind, **TRANSFER | change)
    assert not torch.allclose(scores(whole, history, 9), scores(changed, history, 9))


def test_unix_seconds_give_the_scores_of_small_steps(data, history):
    facts = replace(data.events, time=1_700_000_000 + 3600 * data.events.time)
    seconds = History(facts, history.names, data.num_relations, unit=3600)
    assert_close(
        scores(build(seconds), seconds, 1_700_000_000 + 3600 * 9), scores(build(history), history, 9)
    )


@torch.no_grad()
def test_states_are_kept_until_the_window_or_the_weights_change(history):
    model = build(history).eval()
    first = model.states(50, history)
    assert model.eval().states(60, history) is first
    model.load_state_dict(model.state_dict() | {"relations": model.relations + 1})
    second = model.states(60, history)
    model.train().relations.data.add_(1)
    third = model.eval().states(60, history)
    for old, new in ((first, second), (second, third), (third, model.states(5, history))):
        assert not torch.allclose(old[1], new[1])


def test_periodic_choices_name_the_snapshots_that_pcu_summed(history):
    model, seen = build(history, window=6, relation_pcu=False).eval(), []
    model.pcu.register_forward_hook(lambda _, inputs, out: seen.append((inputs[0], out)))
    ((name, (steps, weights)),) = model.periodic_choices(9, history).items()
    states, out = seen[0]
    assert name == "entities" and len(steps) == 2
    assert_close(out, sum(weight * states[step - 3] for step, weight in zip(steps, weights, strict=True)))
    assert model.periodic_choices(1, history)["entities"] == ([], [])


def test_word_links():
    names = ["Police_(South_Africa)", "South Africa", "Police (India)", "?"]
    expected = [[0, OUTSIDE, 0], [0, INSIDE, 1], [1, PLAIN, 1], [2, OUTSIDE, 0], [2, INSIDE, 2]]
    assert word_links(names, "phrase")[0].T.tolist() == expected
    assert word_links(["Judge (Govt) (India)", "India"], "phrase")[0][2].tolist() == [0, 1, 1]
    assert word_links(names, "word")[0][2].tolist() == [0, 1, 2, 1, 2, 0, 3]


@pytest.mark.parametrize("kind", [RPC, REGCN])
def test_presets(kind):
    assert {"ICEWS14s", "ICEWS18", "ICEWS05-15", "WIKI", "YAGO", "GDELT", "small", "paper"} <= set(
        presets(kind)
    )
    assert all(choose_settings(kind, None, name, {}).window for name in presets(kind))
    assert choose_settings(kind, "ICEWS14s", None, {}) == kind.settings_class()
