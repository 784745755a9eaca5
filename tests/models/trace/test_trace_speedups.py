"""What makes Trace quick must not change what it computes."""

from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import train

import tgkg
from tgkg import devices
from tgkg.data import History
from tgkg.data.features.names import NameWords
from tgkg.evaluation import Evaluator
from tgkg.models.trace.model import Trace
from tgkg.models.trace.settings import TraceSettings
from tgkg.training.assessment import Assessor

pytestmark = pytest.mark.all_steps


def dated():
    random = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=40).repeat(5)
    rows = [
        (f"s{random.integers(6)}", f"r{random.integers(2)}", f"o{random.integers(9)}", day) for day in days
    ]
    return tgkg.read_table(pd.DataFrame(rows, columns=["subject", "relation", "object", "time"]))


@pytest.mark.parametrize(
    "data", [dated(), tgkg.datasets.generate(), tgkg.datasets.generate(task="complete", intervals=True)]
)
def test_inputs_prepared_for_many_steps_give_each_its_own_loss(data, monkeypatch):
    history = History.of(data, "train")
    model = Trace.build(TraceSettings(dim=8, dropout=0), history)

    def losses(steps):
        monkeypatch.setattr(devices, "CPU", replace(devices.CPU, prepared_steps=steps))
        torch.manual_seed(0)
        return [model.loss(batch, history).item() for batch in model.batches(history)]

    assert losses(7) == pytest.approx(losses(1), abs=1e-4)


@pytest.mark.parametrize("name", ["trace", "recurrence"])
def test_joined_snapshots_and_kept_scores_equal_one_time_after_the_other(name):
    run = train(name, data=tgkg.datasets.generate(snapshots=200), epochs=1)
    assessor = Assessor(run.data, run.device)
    evaluator = Evaluator(run.data, "valid")
    history = assessor.history(*evaluator.readable)
    plain = evaluator.scores(lambda *query: run.model.score(*query, history))
    for score in (run.model.score, assessor.on_validation(run.model)):
        assert torch.allclose(evaluator.scores(score, history), plain, atol=1e-4)


def test_a_subclass_still_gets_one_time_a_call():
    class Strict(Trace):
        def score(self, subject, relation, time, history):
            assert len(time.unique()) == 1
            return super().score(subject, relation, time, history)

    assert train(Strict, epochs=1).metrics["test"]["queries"]


def test_only_the_commonest_words_get_vectors():
    data = tgkg.datasets.generate(entities=6)
    history = History(data.facts, ["a b", "a c", "a c", "b c", "c x", "y"], data.num_relations)
    words = NameWords(history, 6)
    assert words.commonest(2) == ["c", "a"]
    assert torch.equal(words.embed(torch.eye(2)), words.embed(torch.eye(3))[:, [2, 0]])


def test_a_model_that_validation_finds_worse_leans_on_the_baseline(tmp_path):
    run = train("trace", epochs=1, lr=1e-9, out=tmp_path, refit=True)
    weight, scale = run.record["checked_model"]["sizes"]["leaning"]
    assert weight > 0 and scale == run.record["baseline_scale"]
    assert run.metrics["valid"]["mrr"] >= train("recurrence").metrics["valid"]["mrr"]
    assert "leans on the baseline" in run.metrics["verdict"]
    loaded = tgkg.load(tmp_path)
    assert loaded.model.leaning == [weight, scale]
    pd.testing.assert_frame_equal(*(one.predict("e0 g0", "r0") for one in (run, loaded)))


def test_the_network_scores_validation_once_for_all_leanings(monkeypatch):
    data = tgkg.datasets.generate()
    assessor = Assessor(data, torch.device("cpu"))
    history = assessor.history("train", "valid")
    model = Trace.build(TraceSettings(), assessor.history("train"))
    assessor.validate(model)
    model.lean((0.5, 5.0))
    afresh = Evaluator(data, "valid").scores(model.score, history)
    monkeypatch.setattr(model.network, "forward", None)
    torch.testing.assert_close(
        Evaluator(data, "valid").scores(assessor.on_validation(model), history), afresh
    )


@pytest.mark.parametrize(("many_facts", "builds"), [(10**6, 1), (10, 2)])
def test_on_large_data_only_the_history_in_use_keeps_its_indexes(many_facts, builds, monkeypatch):
    monkeypatch.setattr("tgkg.training.assessment.MANY_FACTS", many_facts)
    assessor, build = Assessor(tgkg.datasets.generate(), torch.device("cpu")), mock.Mock()
    for _ in range(2):
        assessor.history("train").index(build)
        assessor.history("train", "valid")
    assert build.call_count == builds


def test_defaults_follow_the_data_unless_a_subclass_has_its_own():
    @dataclass
    class Longer(TraceSettings):
        epochs: int = 7

    class Patient(Trace):
        settings_class = Longer

    data = tgkg.datasets.generate(30_000, 500)
    assert (Trace.data_defaults(data), Patient.data_defaults(data)) == ({"epochs": 2}, {})
