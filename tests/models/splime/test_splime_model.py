from collections import Counter

import pytest
import torch

import tgkg
from tgkg.data import History
from tgkg.datasets import generate
from tgkg.models.splime import static
from tgkg.models.splime.model import SpliMe, SpliMeSettings
from tgkg.transforms.splime import Folding
from tgkg.transforms.splime.methods import PARAMETERS, Method

STATIC = [("transe", 1), ("transe", 2), ("distmult", 2), ("complex", 2), ("rotate", 2)]
DATA = generate(task="complete", intervals=True)


def build(**settings):
    history = History.of(DATA, "train")
    return SpliMe.build(SpliMeSettings(**{"dim": 6, "bin_size": 30} | settings), history), history


def pyg_scores(model, subject, relation, time):
    """PyG's own forward for every candidate, with the predicates that the NumPy side gives."""
    segments, entities = model.segments, torch.arange(DATA.num_entities)
    predicates = segments.predicate(relation.numpy() % DATA.num_relations, segments.bins.of(time.numpy()))
    rows = []
    for entity, asked, predicate in zip(subject, relation, torch.from_numpy(predicates), strict=True):
        ends = [entity.expand_as(entities), entities][:: 1 if asked < DATA.num_relations else -1]
        rows.append(model.static.kge(ends[0], predicate.expand_as(entities), ends[1]))
    margin = model.static.kge.margin if model.settings.static == "rotate" else 0
    return model.scale * (torch.stack(rows) - margin)


@pytest.mark.parametrize(("name", "p_norm"), STATIC)
def test_scores_are_those_of_pyg(name, p_norm, monkeypatch):
    monkeypatch.setattr(static, "_L1_TERMS", 1000)
    model, history = build(static=name, p_norm=p_norm)
    query = torch.randint(30, (40,)), torch.randint(6, (40,)), torch.randint(-5, 25, (40,))
    torch.testing.assert_close(model.score(*query, history), pyg_scores(model, *query), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("name", "p_norm"), STATIC)
def test_with_all_negatives_the_loss_is_cross_entropy(name, p_norm):
    model, history = build(static=name, p_norm=p_norm, negatives=0, regularization=0, batch_size=40)
    batch = model.batches(history)[0]
    logits = pyg_scores(model, batch.subject, batch.relation, batch.time)
    losses = model.loss(batch, history), torch.nn.functional.cross_entropy(logits, batch.object)
    results = [(loss, torch.autograd.grad(loss, list(model.parameters()))) for loss in losses]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("name", "p_norm"), STATIC)
def test_sampled_negatives_teach_each_model(name, p_norm):
    model, history = build(static=name, p_norm=p_norm, negatives=8, dim=16, regularization=0.001)
    optimizer, points = torch.optim.Adam(model.parameters(), 0.05), history.points

    def error():
        logits = model.score(points.subject, points.relation, points.time, history)
        return torch.nn.functional.cross_entropy(logits, points.object)

    before = error()
    for _ in range(25):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = model.loss(model.batches(history)[0], history)
        loss.backward()
        optimizer.step()
    assert error() < 0.8 * before


def epoch_triples(model, history):
    (batch,) = model.batches(history)
    forward = batch.take(batch.relation < DATA.num_relations)
    assert 2 * len(forward.time) == len(batch.time)
    columns = forward.subject, model.predicate(forward.relation, forward.time), forward.object
    return Counter(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize("method", [name for name in PARAMETERS if name != "random"])
@pytest.mark.parametrize(("rows", "filter_"), [("all", "none"), ("distinct", "intra")])
def test_an_epoch_holds_the_rows_of_the_transform(method, rows, filter_):
    model, history = build(method=method, rows=rows, batch_size=10**6)
    triples = Folding(method, bin_size=30, filter=filter_).fit(DATA).apply(DATA)
    assert epoch_triples(model, history) == Counter(zip(*triples.part("train").triple, strict=True))


def test_sampling_takes_one_row_a_fact_and_reaches_all():
    model, history = build(method="timestamp", batch_size=10**6)
    epochs = [epoch_triples(model, history) for _ in range(60)]
    assert {epoch.total() for epoch in epochs} == {len(DATA.part("train"))}
    assert set().union(*epochs) == set(
        epoch_triples(*build(method="timestamp", rows="all", batch_size=10**6))
    )


def test_batches_have_one_size_and_miss_no_fact():
    model, history = build(batch_size=97)
    batches = model.batches(history)
    assert len({len(batch.time) for batch in batches}) == 1 and len(batches[0].time) <= 97
    assert len(torch.cat([batch.entry for batch in batches]).unique()) == len(DATA.part("train"))


def test_a_relation_is_the_mean_of_its_predicates():
    model, history = build(static="transe")
    tables, own = model.embeddings(history), model.static.kge.rel_emb.weight[model.segments.relation == 1]
    assert len(own) > 1 and tables["entities"].shape == (30, 6)
    torch.testing.assert_close(tables["relations"][[1, 4]], torch.stack([own.mean(0), -own.mean(0)]))


def test_a_loaded_run_keeps_its_cuts_without_fitting(tmp_path, monkeypatch):
    run = tgkg.train(
        DATA, "splime", method="random", bin_size=30, epochs=1, out=tmp_path / "run", device="cpu"
    )
    monkeypatch.delattr(Method, "segments_of")
    loaded = tgkg.load(tmp_path / "run", device="cpu")
    cuts = [own.tolist() for own in loaded.model.cuts()]
    assert cuts == [own.tolist() for own in run.model.cuts()] and sum(map(len, cuts)) == 3
    query = {"subject": "e0 g0", "relation": "r1", "time": 7}
    assert loaded.predict(**query).equals(run.predict(**query))


def test_ranking_rows_asks_each_row_on_both_sides():
    rows = Folding(bin_size=30, filter="none").fit(DATA).apply(DATA).to_dataset()
    run = tgkg.train(rows, "splime", method="vanilla", epochs=1, device="cpu")
    assert run.evaluate()["test"]["queries"] == 2 * len(rows.part("test")) > 2 * len(DATA.part("test"))
