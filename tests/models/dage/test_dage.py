from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from tgkg.data import History
from tgkg.datasets import generate
from tgkg.models.dage.budget import pack
from tgkg.models.dage.model import DAGE
from tgkg.models.dage.settings import DAGESettings
from tgkg.models.registry import choose_settings
from tgkg.transforms import TWDGraph
from tgkg.transforms.expansion import Expansion

DATA = generate()
HISTORY = History.of(DATA)


def build(history=HISTORY, **settings):
    torch.manual_seed(0)
    return DAGE.build(DAGESettings(**{"dim": 8, "window": 4} | settings), history).eval()


def history_of(facts, entities=DATA.num_entities, unit=1.0):
    return History(facts, [""] * entities, DATA.num_relations, unit)


def queries(step=15, history=HISTORY):
    batch = history.snapshots[step]
    return batch.subject, batch.relation, batch.time


def edges_of(model, subject, time):
    return sum(len(hop.edge_type) for hop in Expansion(HISTORY).hops(subject, time, model.windows))


def test_scores_match_the_public_graph_and_layer_with_a_stock_cell():
    model, subject, relation, time = build(), 1, 2, 15
    twd = TWDGraph(subject, time, window=4)(DATA.graph())
    state = torch.zeros(DATA.num_entities, 8)
    for layer, conv in enumerate(model.convs, start=1):
        edges = twd.layer[twd.edge_index[1]] == layer
        graph = twd.entity[twd.edge_index[:, edges]], twd.edge_type[edges], twd.edge_age[edges]
        reached = torch.isin(torch.arange(len(state)), twd.entity[twd.layer == layer])
        incoming = conv(state, *graph, conv.relation[relation].expand_as(state))
        state = model.cell(incoming, state) * reached.unsqueeze(1)
    assert 1 < reached.sum() < len(state)
    scores = model.score(*torch.tensor([[subject], [relation], [time]]), HISTORY)
    assert_close(scores, model.readout(state).T)


@pytest.mark.parametrize("settings", [{}, {"softmax": True}, {"windowed": False}], ids=str)
def test_a_score_depends_on_neither_later_facts_nor_other_queries(settings):
    model, asked = build(**settings), queries()
    scores = model.score(*asked, HISTORY)
    assert torch.equal(model.score(*asked, history_of(DATA.events[DATA.events.time < 15])), scores)
    assert not torch.allclose(model.score(*asked, history_of(DATA.events[DATA.events.time < 14])), scores)
    assert_close(model.score(*(column[3:4] for column in asked), HISTORY), scores[3:4])


def test_score_cuts_its_queries_by_edges():
    whole, cut, seen = build(), build(batch_edges=600), []
    for conv in cut.convs:
        conv.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[2])))
    assert_close(cut.score(*queries(), HISTORY), whole.score(*queries(), HISTORY))
    assert len(seen) > 3
    assert np.reshape(seen, (-1, 3)).sum(1).max() <= 600


def test_loss_is_cross_entropy_over_all_entities():
    model, batch = build(window=1, first_window=2), HISTORY.points.shuffled().take(slice(80))
    logits = model.score(batch.subject, batch.relation, batch.time, HISTORY)
    assert 0 < (logits[range(80), batch.object] == 0).sum() < 80
    losses = model.loss(batch, HISTORY), F.cross_entropy(logits, batch.object)
    assert_close(*losses)
    assert_close(*(torch.autograd.grad(loss, list(model.parameters())) for loss in losses))


def test_batches_hold_each_fact_once_and_keep_to_both_budgets():
    model = build(batch_size=16, batch_edges=1500)
    batches = model.batches(HISTORY)
    entries = torch.cat([batch.entry for batch in batches]).sort().values
    assert torch.equal(entries, (HISTORY.time > 0).nonzero().flatten())
    for batch in batches:
        subject, _, time = torch.stack([batch.subject, batch.relation, batch.time]).unique(dim=1)
        assert len(batch.time) <= 16
        assert edges_of(model, subject, time) <= 1500
    assert len(batches) > len(build(batch_size=16).batches(HISTORY))


@given(st.lists(st.integers(1, 9)), st.integers(1, 20))
def test_packed_runs_are_full_and_within_budget(costs, most):
    start = 0
    for end in pack((np.array(costs), most)):
        assert sum(costs[start:end]) <= most or end == start + 1
        assert end == len(costs) or sum(costs[start : end + 1]) > most
        start = end
    assert start == len(costs)


@pytest.mark.parametrize(("budget", "all_history"), [(70, False), (200, True)])
def test_chosen_windows_are_the_longest_within_the_budget(budget, all_history):
    later = HISTORY.points.take(HISTORY.time > 0)
    subject, _, time = torch.stack([later.subject, later.relation, later.time]).unique(dim=1)
    model = build(window=0, query_edges=budget)
    first, second, _ = model.windows
    assert (first is None) == all_history
    assert edges_of(model, subject, time) <= 1.05 * budget * len(time)  # the choice rests on a sample
    assert edges_of(build(window=second + 1, first_window=first or 0), subject, time) > 0.95 * budget * len(
        time
    )


def test_a_budget_that_cannot_be_met_gives_a_notice(caplog):
    assert build(window=0, query_edges=5).windows == (1, 1, 1)
    assert "query_edges=5" in caplog.text


def test_icews14s_gets_about_the_published_windows_from_the_default_budget(benchmark_data):
    model = DAGE.build(DAGESettings(), History.of(benchmark_data("ICEWS14s", "forecast"), "train"))
    assert model.windows[0] is None
    assert 13 <= model.windows[1] <= 17


def test_ages_are_in_units_so_seconds_score_as_days_do():
    model, (subject, relation, time) = build(), queries()
    seconds = history_of(replace(DATA.events, time=1_700_000_000 + 86_400 * DATA.events.time), unit=86_400.0)
    scores = model.score(subject, relation, 1_700_000_000 + 86_400 * time, seconds)
    assert torch.equal(scores, model.score(subject, relation, time, HISTORY))


def test_huge_ages_share_a_small_table():
    history = history_of(replace(DATA.events, time=10**12 * DATA.events.time))
    model = build(history, window=0)
    assert model.score(*queries(history=history), history).isfinite().all()
    assert len(model.first_ages) <= 1024


def test_entities_added_after_training_score_like_known_ones():
    model, (subject, relation, time), facts = build(), queries(), DATA.events
    moved = history_of(
        replace(facts, subject=facts.subject + 200_000, object=facts.object + 200_000), 200_030
    )
    scores = model.score(subject[:4] + 200_000, relation[:4], time[:4], moved)
    assert_close(scores[:, 200_000:], model.score(subject[:4], relation[:4], time[:4], HISTORY))
    assert not scores[:, :200_000].any()


def test_the_paper_preset_changes_only_the_softmax():
    assert choose_settings(DAGE, "ICEWS14s", "paper", {}) == choose_settings(
        DAGE, "ICEWS14s", None, {"softmax": True}
    )


def all_chains(model, subject, relation, time):
    """The best weight of each (answer, chain of entries), by listing every path."""
    _, hops, weights = model._walk(*torch.tensor([[subject], [relation], [time]]), HISTORY)
    paths = [(0, (), 1.0)]
    for hop, weight in zip(hops, weights, strict=True):
        entries = Expansion(HISTORY).entry[hop.position].tolist()
        edges = list(enumerate(zip(*hop.edge_index.tolist(), weight.tolist(), strict=True)))
        paths = [
            (target, (*chain, *entries[edge : edge + 1]), strength * value)
            for node, chain, strength in paths
            for edge, (source, target, value) in edges
            if source == node
        ]
    entity = hops[-1].entity.tolist()
    return {
        (entity[node], chain): strength for node, chain, strength in sorted(paths, key=lambda path: path[2])
    }


def test_explanations_are_the_strongest_chains_from_the_subject():
    model, subject = build(window=2, first_window=5), 1
    walks = all_chains(model, subject, 0, 15)
    chains = {key: walks[key] for key in walks if len(HISTORY.row[list(key[1])].unique()) == len(key[1])}
    assert len(chains) < len(walks)
    explained = model.explain(subject, 0, 15, torch.arange(DATA.num_entities), HISTORY, 4)
    assert [] in explained
    assert max(map(len, explained)) == 4
    for answer, reasons in enumerate(explained):
        weights = sorted(
            (weight for (end, chain), weight in chains.items() if end == answer and chain), reverse=True
        )
        assert [weight for weight, _ in reasons] == pytest.approx(weights[:4], rel=1e-5)
        for weight, entries in reasons:
            assert weight == pytest.approx(chains[answer, tuple(entries)], rel=1e-5)
            assert [subject, *HISTORY.object[entries].tolist()] == [
                *HISTORY.subject[entries].tolist(),
                answer,
            ]
            assert (HISTORY.time[entries] < 15).all()


def test_removing_the_top_path_costs_more_than_removing_random_facts():
    model = build(window=2, dim=16, batch_size=64, dropout=0.0).train()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for batch in [batch for _ in range(4) for batch in model.batches(HISTORY)]:
        optimizer.zero_grad()
        model.loss(batch, HISTORY).backward()
        optimizer.step()
    model.eval().requires_grad_(False)

    drops, random = [], np.random.default_rng(0)
    for query in torch.stack(queries(18), dim=1).unique(dim=0).tolist():
        asked = torch.tensor(query).unsqueeze(1)
        score, answer = model.score(*asked, HISTORY)[0].max(0, keepdim=True)
        read = TWDGraph(query[0], query[2], window=2)(DATA.graph()).edge_fact.unique()[1:]
        for _, entries in model.explain(*query, answer, HISTORY, 1)[0]:
            path = HISTORY.row[entries].unique()
            removed = path, random.choice(read, len(path), replace=False)
            left = [history_of(DATA.events[~np.isin(DATA.events.row, rows)]) for rows in removed]
            drops.append([float(score - model.score(*asked, history)[0, answer]) for history in left])
    of_path, of_random = np.array(drops).T
    assert len(drops) >= 10
    assert of_path.mean() > 2 * abs(of_random.mean())


def test_the_compiled_hop_equals_the_plain_one_and_is_traced_twice(monkeypatch):
    graphs, real = [], torch.compile

    def counting(function, dynamic, options):
        return real(function, dynamic=dynamic, backend=lambda graph, _: graphs.append(graph) or graph)

    monkeypatch.setattr(torch, "compile", counting)
    torch.compiler.reset()
    plain, compiled = build(dropout=0.0).train(), build(dropout=0.0).train()
    compiled.compile_parts(HISTORY.device)
    unreached = HISTORY.points.take(HISTORY.time == 0)
    shuffled = HISTORY.points.shuffled()
    for batch in [unreached.take(slice(8)), *(shuffled.take(slice(size)) for size in (8, 1, 2, 100))]:
        losses = compiled.loss(batch, HISTORY), plain.loss(batch, HISTORY)
        assert_close(*losses)
        sum(losses).backward()
    assert_close(*([weight.grad for weight in model.parameters()] for model in (compiled, plain)))
    assert len(graphs) == 2
