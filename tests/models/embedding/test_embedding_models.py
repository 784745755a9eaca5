"""Each model against its formula, written out for one fact at a time."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tgkg
from tgkg.data import History
from tgkg.models import model_class
from tgkg.training import Trainer


def spectra(model, r):
    spectrum = torch.fft.fft(model.relations[r] * math.pi)
    low = spectrum * torch.exp(-model.settings.alpha * torch.fft.fftfreq(len(spectrum)).abs())
    return low, spectrum - low


def compound(model, s, r, o, scale):
    shift = model.relation_shifts[r] * math.pi
    factors = [model.entities[s], model.entities[o], (scale**2 + shift**2).sqrt()]
    return ((model.entities[s] + shift) * scale) @ model.entities[o], factors


def terdy(model, s, r, o, t):
    low, high = (torch.fft.ifft(part).real for part in spectra(model, r))
    time, w = model.time_shifts[t], model.long_weights[r]
    long = low + (time.mean() if model.settings.time_smoothing else time)
    short = high + (torch.diff(time, prepend=time[:1]) if model.settings.time_gradient else time)
    return compound(model, s, r, o, (w * long + (1 - w) * short) * model.time_scales[t])


def tcompounde(model, s, r, o, t):
    return compound(
        model, s, r, o, (model.relations[r] * math.pi + model.time_shifts[t]) * model.time_scales[t]
    )


def ttemp(model, s, r, o, t):
    timed = torch.cat([model.relations[r], model.times[t]])
    static = model.static_relations[r] if model.settings.static else torch.zeros(1)
    score = (model.entities[s] * (timed + static) * model.tails[o]).sum()
    for types, entity in ((model.head_types, s), (model.tail_types, o)) if model.settings.types else ():
        score = score * torch.sigmoid(types.entity_types[entity] @ types.relation_types[r])
    return score, [model.entities[s], model.tails[o], timed, static]


def as_complex(row):
    return torch.complex(*row.chunk(2, dim=-1))


def tcomplex(model, s, r, o, t):
    source, target = as_complex(model.entities[s]), as_complex(model.entities[o])
    timed = as_complex(model.relations[r]) * as_complex(model.times[t])
    return (source * timed * target.conj()).sum().real, [source, timed, target]


def tntcomplex(model, s, r, o, t):
    score, (source, timed, target) = tcomplex(model, s, r, o, t)
    static = as_complex(model.static_relations[r])
    return score + (source * static * target.conj()).sum().real, [
        source,
        timed,
        target,
        source,
        static,
        target,
    ]


CASES = [
    (terdy, {}),
    (terdy, {"long_weight": 0.9, "time_smoothing": False}),
    (terdy, {"weighting": "learned", "time_gradient": False}),
    (terdy, {"weighting": "repetition"}),
    (tcompounde, {}),
    (ttemp, {}),
    (ttemp, {"types": False, "static": False}),
    (tcomplex, {}),
    (tntcomplex, {}),
]


def built(name, intervals=False, **settings):
    history = History.of(tgkg.datasets.generate(task="complete", intervals=bool(intervals)), "train")
    kind = model_class(name)
    settings |= {"intervals": intervals} if intervals else {}
    model = kind.build(kind.settings_class(**{"dim": 10, "n3": 0.3, "smoothness": 0.2} | settings), history)
    for weight in model.parameters():
        if weight.requires_grad:
            torch.nn.init.uniform_(weight, 0 if weight.size(1) == 1 else -0.7, 0.7)
    return model, history


@pytest.mark.parametrize("size", [3, 24])  # fewer and more rows than the tables have
@pytest.mark.parametrize(("formula", "settings"), CASES)
@torch.no_grad()
def test_scores_and_loss_follow_the_formula(formula, settings, size):
    name = formula.__name__
    model, history = built(name, **settings, **({"frequency": 5.0} if name == "terdy" else {}))
    batch = history.points.shuffled().take(slice(size))
    facts = list(zip(*(column.tolist() for column in batch[:4]), strict=True))
    scores = torch.tensor([[formula(model, s, r, o, t)[0] for o in range(30)] for s, r, _, t in facts])
    torch.testing.assert_close(model.score(batch.subject, batch.relation, batch.time, history), scores)

    n3 = sum(factor.abs().pow(3).sum() for fact in facts for factor in formula(model, *fact)[1]) / size
    times = model.times if name == "ttemp" else None
    if times is None:
        times = (
            as_complex(model.times)
            if "complex" in name
            else torch.complex(model.time_shifts, model.time_scales)
        )
    expected = (
        F.cross_entropy(scores, batch.object) + 0.3 * n3 + 0.2 * times.diff(dim=0).abs().pow(3).sum() / 19
    )
    if name == "terdy":
        low, high = map(torch.stack, zip(*(spectra(model, r) for _, r, _, _ in facts), strict=True))
        expected += 5.0 * (torch.linalg.norm(high) - torch.linalg.norm(low - high)) / size**2
    torch.testing.assert_close(model.loss(batch, history), expected)


def test_an_unseen_time_takes_the_nearest_earlier_step():
    model, _ = built("tcomplex")
    model.steps.mul_(10)
    assert model.step_of(torch.tensor([-5, 0, 19, 20, 9999])).tolist() == [0, 0, 1, 2, 19]


def test_repetition_weight_is_the_smoothed_share_of_triples_seen_once():
    model, history = built("terdy", weighting="repetition")
    pairs = torch.stack([history.subject, history.object])[:, history.relation == 1]
    once = (np.unique(pairs, axis=1, return_counts=True)[1] == 1).sum()
    assert float(model.long_weights[1]) == pytest.approx((once + 1) / (pairs.size(1) + 2))


def test_intervals_train_on_both_endpoints_or_on_a_step_inside():
    model, history = built("ttemp", "endpoints", batch_size=10**6)
    (batch,) = model.batches(history)
    assert sorted(batch.time.tolist()) == sorted(history.time.tolist() + history.end.tolist())
    model, history = built("ttemp", "sampling", batch_size=10**6)
    (batch,) = model.batches(history)
    start, end = history.time[batch.entry], history.end[batch.entry]
    assert len(batch.time) == len(history)
    assert ((start <= batch.time) & (batch.time <= end)).all()
    assert ((start < batch.time) & (batch.time < end)).any()


@pytest.mark.parametrize("name", ["terdy", "ttemp", "tntcomplex"])
def test_the_objective_compiles_whole(name):
    model, history = built(name)
    batch = model.batches(history)[0]
    inputs = (model, batch.subject, batch.relation, batch.object, model.step_of(batch.time))
    compiled = torch.compile(type(model).objective, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(*inputs), model.loss(batch, history))


@pytest.mark.parametrize("name", ["ttemp", "trace"])
@pytest.mark.all_steps
def test_a_sampled_softmax_learns_about_as_well(name, monkeypatch, caplog):
    data = tgkg.datasets.generate(task="complete")
    full = tgkg.train(data, name, epochs=4, progress=False).metrics["valid"]["mrr"]
    monkeypatch.setattr("tgkg.models.sampling._MOST_ENTITIES", 20)
    sampled = tgkg.train(data, name, epochs=4, progress=False).metrics["valid"]["mrr"]
    assert "sampled softmax" in caplog.text
    assert sampled != full
    assert sampled == pytest.approx(full, abs=0.08)


@pytest.mark.parametrize("name", ["terdy", "ttemp", "tntcomplex"])
def test_sparse_updates_equal_dense_ones(name, monkeypatch):
    monkeypatch.setattr("tgkg.devices.has_bfloat16", lambda device: False)
    history, kind = History.of(tgkg.datasets.generate(task="complete"), "train"), model_class(name)
    models = []
    for tuned in (True, False):
        torch.manual_seed(0)
        models.append(kind.build(kind.settings_class(dim=8, epochs=1, negatives=5, tuned=tuned), history))
        list(Trainer(models[-1], history).epochs())
        tables = [weight for weight in models[-1].parameters() if len(weight) == history.num_entities]
        assert {table.grad.is_sparse for table in tables} == {tuned}
    torch.testing.assert_close(*(model.state_dict() for model in models), atol=1e-4, rtol=1e-3)
