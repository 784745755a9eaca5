"""Models that cheat are stopped before their first epoch, and honest ones are not."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from tiny import Counting, DistMult, counts, train

import tgkg
from tgkg import InputError
from tgkg.data import History
from tgkg.models import Model

DATA = tgkg.datasets.generate()
WHOLE = History.of(DATA)


def never(entry):
    raise AssertionError("an epoch was trained")


class Slip(Model):
    def score(self, s, r, t, history):
        return counts(s, r, history, (history.time <= t[0]) / (1 + (t[0] - history.time).abs()) ** 9)


class TieBreaker(Model):
    def score(self, s, r, t, history):
        return 10 * (torch.arange(30) == 0) + 1e-7 * counts(s, r, history, history.time == t[0])


class BehindAGate(DistMult):
    def __init__(self, *args):
        super().__init__(*args)
        self.gate = torch.nn.Parameter(torch.zeros(2))

    def score(self, s, r, t, history):
        later = counts(s, r, history, history.time > t[0])
        return super().score(s, r, t, history) + self.gate.prod() * later


def popularity(history):
    return history.object.bincount(minlength=history.num_entities).float()


class Indexed(DistMult):
    def score(self, s, r, t, history):
        return super().score(s, r, t, history) + history.index(popularity)


class Cached(DistMult):
    table = None

    def score(self, s, r, t, history):
        if self.table is None and not self.training:
            self.table = popularity(history)
        return super().score(s, r, t, history) + (0 if self.training else self.table)


class WhoIsActive(DistMult):
    def score(self, s, r, t, history):
        return super().score(s, r, t, history) + torch.isin(
            torch.arange(30), history.subject[history.time == t[0]]
        )


class OnlyInTest(DistMult):
    def score(self, s, r, t, history):
        return super().score(s, r, t, history) + counts(s, r, history, history.time == t[0]) * (t[0] > 17)


class Company(DistMult):
    def score(self, s, r, t, history):
        return super().score(s, r, t, history) + torch.isin(torch.arange(30), s)


class ThroughData(DistMult):
    @classmethod
    def build(cls, settings, history):
        model = super().build(settings, history)
        model.seen = history.data.test.edge_index
        return model


class FromTheScript(DistMult):
    @classmethod
    def build(cls, settings, history):
        model = super().build(settings, history)
        model.e.weight.data *= (
            tgkg.datasets.generate().graph().edge_index.flatten().bincount(minlength=30)[:, None]
        )
        return model


class OwnHistory(Model):
    def score(self, s, r, t, history):
        return counts(s, r, WHOLE, WHOLE.time <= t[0])


def table(history, weight):
    empty = torch.zeros(history.num_entities, history.num_relations, history.num_entities)
    return empty.index_put_(
        (history.subject, history.relation, history.object), weight.float(), accumulate=True
    )


BY_TIME = {}


class SlipInAGlobalCache(Model):
    def score(self, s, r, t, history):
        return BY_TIME.setdefault(int(t[0]), table(history, history.time <= t[0]))[s, r]


class ByTime(Model):
    cache = {}  # noqa: RUF012

    def score(self, s, r, t, history):
        return self.cache.setdefault(int(t[0]), table(history, history.time < t[0]))[s, r]


def memory_of(history):
    return {"table": 0, "until": 0}


class OnlyForward(Model):
    resets = False

    def score(self, s, r, t, history):
        memory = history.index(memory_of)
        if self.resets and t[0] < memory["until"]:
            memory.update(memory_of(history))
        memory["table"] += table(history, (history.time >= memory["until"]) & (history.time < t[0]))
        memory["until"] = max(memory["until"], int(t[0]))
        return memory["table"][s, r]


class Resetting(OnlyForward):
    resets = True

    def __init__(self, *args):
        super().__init__(*args)
        self.register_buffer("calls", torch.zeros(()))

    def score(self, s, r, t, history):
        self.calls += 1
        return super().score(s, r, t, history)


class Keeping(DistMult):
    @classmethod
    def build(cls, settings, history):
        model = super().build(settings, history)
        model.history = history
        return model


@pytest.mark.parametrize(
    ("kind", "task", "check"),
    [
        *(
            (kind, "forecast", "future")
            for kind in (Slip, TieBreaker, BehindAGate, Indexed, Cached, WhoIsActive, OnlyInTest, Keeping)
        ),
        (SlipInAGlobalCache, "forecast", "future"),
        (ByTime, "forecast", "earlier calls"),
        (OnlyForward, "forecast", "earlier calls"),
        (Company, "forecast", "batch"),
        (Company, "complete", "batch"),
        (ThroughData, "complete", "held-out facts"),
        (FromTheScript, "forecast", "held-out facts"),
        (OwnHistory, "forecast", "held-out facts"),
    ],
)
def test_a_leak_is_stopped_with_its_reason(kind, task, check):
    with pytest.raises(InputError, match=f"{kind.__name__} fails the check '{check}'"):
        train(kind, task, on_epoch=never)
    assert len(DATA.test.time) == 39, "the seal is lifted"


def test_features_of_later_facts_are_a_leak_too():
    class Weighing(DistMult):
        def score(self, s, r, t, history):
            return super().score(s, r, t, history) * history.edge_attr[history.time <= t[0]].sum()

    weights = np.random.default_rng(0).random((len(DATA.facts), 1), np.float32)
    with pytest.raises(InputError, match="'future'"):
        train(Weighing, data=replace(DATA, facts=replace(DATA.facts, edge_attr=weights)))


def test_a_leak_that_only_training_opens_is_stopped_before_any_figure():
    class Late(DistMult):
        def __init__(self, *args):
            super().__init__(*args)
            self.register_buffer("steps", torch.tensor(0))

        def score(self, s, r, t, history):
            self.steps += self.training
            return super().score(s, r, t, history) + (self.steps > 5) * counts(
                s, r, history, history.time == t[0]
            )

    with pytest.raises(InputError, match="'future'"):
        train(Late)


def test_tuning_and_a_later_class_are_checked(tmp_path):
    with pytest.raises(InputError, match="'future'"):
        tgkg.analysis.tune(DATA, Indexed, trials=1, epochs=1)
    train(Counting, out=tmp_path)
    with pytest.raises(InputError, match="'future'"):
        tgkg.load(tmp_path, Slip)


class Sampling(DistMult):
    """It draws random numbers when it scores, and their number depends on its batch."""

    def score(self, s, r, t, history):
        noise = torch.rand(len(s.unique()), 30)[s.unique(return_inverse=True)[1]]
        return super().score(s, r, t, history) + noise + torch.tensor(np.random.rand(30))


class RunningSums(Model):
    """Its rounding depends on later facts."""

    def score(self, s, r, t, history):
        order = history.object.argsort(stable=True)
        sums = torch.cat([torch.zeros(1), ((history.time[order] % 7 + 1) / 7).cumsum(0)])
        first = torch.searchsorted(history.object[order], torch.arange(30))
        earlier = history.object[history.time < t[0]].bincount(minlength=30)
        return (sums[first + earlier] - sums[first]).expand(len(s), -1)


class UsingTheScript(DistMult):
    def __init__(self, settings, *sizes):
        super().__init__(settings, DATA.num_entities, 2 * DATA.num_relations)
        self.register_buffer(
            "degree", DATA.graph("train").edge_index.flatten().bincount(minlength=30).float()
        )

    def score(self, s, r, t, history):
        assert history.data is None
        return super().score(s, r, t, history) + self.degree * t[0] / history.time.max()


class Yielding(DistMult):
    def batches(self, history):
        yield from history.snapshots


class Normed(DistMult):
    def __init__(self, *args):
        super().__init__(*args)
        self.norm = torch.nn.BatchNorm1d(30)

    def score(self, s, r, t, history):
        return self.norm(super().score(s, r, t, history)).masked_fill(torch.arange(30) == s[:, None], -1e9)


@pytest.mark.parametrize(
    "kind", [Counting, Sampling, RunningSums, UsingTheScript, Normed, Resetting, Yielding]
)
def test_an_honest_model_trains(kind, notices):
    run = train(kind)
    run.predict("e0 g0", "r0")
    assert 0 < run.evaluate()["test"]["mrr"] < 0.8
    assert not notices()


def test_a_model_may_skip_the_checks_and_is_labelled():
    class Unchecked(Slip):
        skip_checks = True

    run = train(Unchecked)
    assert run.metrics["test"]["mrr"] == 1
    assert run.metrics["protocol"].endswith("not checked for leaks")
    assert run.evaluate(filter="raw")["protocol"].endswith("not checked for leaks")


class Annealing(DistMult):
    temperature = 1.0

    def loss(self, batch, history):
        self.temperature *= 0.9
        return super().loss(batch, history)

    def score(self, s, r, t, history):
        return super().score(s, r, t, history) / self.temperature


class Growing(DistMult):
    def loss(self, batch, history):
        self.register_buffer("last", batch.object)
        return super().loss(batch, history)


class WrongShape(DistMult):
    def loss(self, batch, history):
        return self.e.weight.sum()

    def score(self, s, r, t, history):
        return self.e(s)


class Unused(DistMult):
    def score(self, s, r, t, history):
        return torch.zeros(len(s), 30)


class MaskingItsLoss(DistMult):
    def loss(self, batch, history):
        scores = self.score(batch.subject, batch.relation, batch.time, history)
        return torch.nn.functional.cross_entropy(scores - torch.inf ** (torch.arange(30) < 5), batch.object)


class Unreduced(DistMult):
    def loss(self, batch, history):
        return self.e(batch.subject).sum(1)


class Forgetting(DistMult):
    @classmethod
    def build(cls, settings, history):
        super().build(settings, history)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Annealing, "would change on saving"),
        (Growing, "weights do not fit a new model.*last"),
        (WrongShape, r"\[queries, entities\]"),
        (Unused, "depends on no weight"),
        (MaskingItsLoss, "loss is inf before any training"),
        (Unreduced, "A loss is one number"),
        (Forgetting, "must return the model"),
        (type("Blank", (Model,), {}), "needs a method score"),
        (type("Untupled", (DistMult,), {"tasks": "forecast"}), "must be a tuple"),
        (torch.nn.Linear, "subclass of tgkg.models.Model"),
    ],
)
def test_a_fault_of_form_is_found_before_the_first_epoch(kind, message):
    with pytest.raises(InputError, match=message):
        train(kind, data=DATA, on_epoch=never)


def test_state_that_is_lost_only_after_many_steps_gets_a_notice(notices):
    class Slow(DistMult):
        steps = 0

        def score(self, s, r, t, history):
            self.steps += self.training
            return super().score(s, r, t, history) * (1 + (self.steps > 5))

    train(Slow)
    assert "scores differently after saving" in notices()[0]


class OwnOrder(DistMult):
    epoch = 0

    def batches(self, history):
        self.epoch += 1
        return super().batches(history)[self.epoch :]


class OwnDraws(DistMult):
    def loss(self, batch, history):
        return super().loss(batch, history) + np.random.default_rng().normal() * self.e.weight.sum()


class AllAtOnce(OwnOrder):
    inductive = True

    def score(self, s, r, t, history):
        return super().score(s, r, t, history) + torch.isin(torch.arange(30), s) + popularity(history)[:30]


@pytest.mark.parametrize(
    ("kind", "failures"),
    [
        (OwnOrder, {"resume"}),
        (OwnDraws, {"seed"}),
        (ThroughData, {"held-out facts"}),
        (Annealing, {"save and load"}),
        (AllAtOnce, {"future", "batch", "resume", "new entities"}),
    ],
)
def test_check_model_names_each_failure(kind, failures):
    with pytest.raises(InputError) as caught:
        tgkg.check_model(kind, task="forecast", dim=8, lr=0.1)
    assert caught.value.failures.keys() == failures
    assert all(repr(name) in str(caught.value) for name in failures)


def test_check_model_finds_learning_from_the_test_facts(monkeypatch):
    """It stands for any fault of the trainer that hands them over."""
    history = tgkg.training.assessment.Assessor.history
    monkeypatch.setattr(
        "tgkg.training.assessment.Assessor.history", lambda self, *_: history(self, "train", "valid", "test")
    )
    with pytest.raises(InputError, match="depends on the test facts"):
        tgkg.check_model(DistMult, task="complete", dim=8)
