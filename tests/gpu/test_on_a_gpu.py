"""The GPU branches of every model. Without a GPU, test_simulation.py runs them on a simulated one."""

import os
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
import torch
from tiny import CASES, DistMult, Popularity, counts, exactly, interrupt, train

import tgkg
from tgkg import devices
from tgkg.data import History
from tgkg.models import model_class
from tgkg.models.trace.model import Trace
from tgkg.models.trace.settings import TraceSettings
from tgkg.training.step import Step

SIMULATED = "TGKG_SIMULATE_GPU" in os.environ
pytestmark = pytest.mark.skipif(not (SIMULATED or torch.cuda.is_available()), reason="needs a GPU")
CAPTURED = [case for case in CASES if case[0] not in ("trace", "dage", "recurrence")]
QUERIES = [("e0 g0", "r1", None), (None, "r1", "e0 g0"), ("e0 g0", None, "e1 g0")]


@pytest.fixture(scope="module", autouse=True)
def gpu():
    if SIMULATED:
        from simulated_gpu import simulated_gpu
    with simulated_gpu() if SIMULATED else nullcontext():
        yield


def on_gpu(name, task=None, intervals=False, steps=6, **options):
    """A run of a few steps an epoch, on the device that is chosen by default."""
    task = task or model_class(name).tasks[0]
    data = tgkg.datasets.generate(120, 12, 2, steps, task, intervals)
    return train(name, data=data, **{"device": None, "batch_size": 64, "epochs": 1} | options)


def losses(run):
    return [entry["loss"] for entry in run.record["log"]]


def assert_same_answers(run, other, tolerance=1e-3, **options):
    for query in QUERIES:
        chances = [one.predict(*query, top=30, **options).probability.tolist() for one in (run, other)]
        assert chances[0] == pytest.approx(chances[1], abs=tolerance)


@pytest.mark.parametrize(("name", "task"), CASES)
def test_a_run_trains_on_the_gpu_and_moves_between_devices(name, task, tmp_path):
    run = on_gpu(name, task, epochs=2, out=tmp_path / "gpu")
    assert run.metrics["device"].startswith("cuda:0 (")
    native = name != "recurrence" and torch.cuda.is_bf16_supported(including_emulation=False)
    assert run.metrics["precision"] == ("bfloat16" if native else "float32")
    assert run.record.get("captured", False) == ((name, task) in CAPTURED)

    on_cpu = tgkg.load(tmp_path / "gpu", device="cpu")
    assert on_cpu.evaluate()["test"]["mrr"] == pytest.approx(run.metrics["test"]["mrr"], abs=0.02)
    on_cpu.save(tmp_path / "cpu")
    back = tgkg.load(tmp_path / "cpu")
    assert all(tensor.is_cuda for tensor in back.model.state_dict().values())
    assert_same_answers(back, on_cpu, explain=back.model.inductive)
    if name != "recurrence":
        pd.testing.assert_frame_equal(*(one.embeddings("relations") for one in (back, on_cpu)), atol=1e-5)


@pytest.mark.parametrize(("name", "task"), CAPTURED)
def test_replayed_steps_equal_plain_ones(name, task, monkeypatch):
    monkeypatch.setattr("tgkg.devices.has_bfloat16", lambda device: False)
    replayed, plain = (on_gpu(name, task, epochs=3, tuned=tuned, **exactly(name)) for tuned in (True, False))
    assert replayed.record["captured"]
    assert not plain.record["captured"]
    assert losses(replayed) == pytest.approx(losses(plain), rel=1e-3)
    assert_same_answers(replayed, plain, 2e-3 if SIMULATED else 0.05)  # a real card adds in any order


def test_the_plain_path_pads_nothing():
    for tuned in (True, False):
        run = on_gpu("rpc", epochs=0, tuned=tuned)
        batches = run.model.batches(run.predictor.history)
        assert any((batch.entry < 0).any() for batch in batches) == tuned


@pytest.mark.parametrize(
    ("name", "task"), [("trace", "forecast"), ("rpc", "forecast"), ("ttemp", "complete")]
)
def test_a_sampled_softmax_trains_on_intervals(name, task):
    run = on_gpu(name, task, intervals=True, negatives=3)
    assert 0 < losses(run)[0] < 10
    assert run.record["captured"] == (name == "ttemp")


@pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize("name", ["rpc", "ttemp"])
def test_a_run_resumes_on_the_other_device_with_the_same_settings(name, first, then, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "CPU", replace(devices.CPU, evolved_entities=4))
    start = partial(on_gpu, name, epochs=2, **exactly(name))
    with pytest.raises(KeyboardInterrupt):
        start(device=first, out=tmp_path, on_epoch=interrupt)
    resumed, unbroken = start(device=then, out=tmp_path, resume=True), start(device=first)
    assert resumed.model.settings == unbroken.model.settings
    assert (resumed.model.settings.negatives > 0) == ((name, first) == ("rpc", "cpu"))
    assert losses(resumed) == pytest.approx(losses(unbroken), rel=0.05)


def test_a_run_is_corrected_and_retrained(tmp_path):
    run = on_gpu("trace", out=tmp_path)
    new = pd.DataFrame({"subject": ["New g0"], "relation": "r0", "object": "e1 g0", "time": 6})
    assert run.what_if(new).predict("New g0", "r0").time[0] == 7
    run.update(new)
    assert run.retrain(progress=False).metrics["device"].startswith("cuda:0")
    run.update(undo=True)
    assert_same_answers(run, tgkg.load(tmp_path, device="cpu"))


@pytest.mark.parametrize("name", ["trace", "regcn", "dage"])
def test_chances_are_the_same_on_both_devices(name, tmp_path):
    run = on_gpu(name, steps=10, out=tmp_path, refit=name == "regcn")
    on_cpu = tgkg.load(tmp_path, device="cpu")
    chances = [one.forecast(explain=one.model.explains(), top=3).chance.tolist() for one in (run, on_cpu)]
    assert chances[0] == pytest.approx(chances[1], abs=1e-3)
    assert run.backtest()["baseline"] == on_cpu.backtest()["baseline"]
    assert len(run.surprises(top=1))


@pytest.mark.parametrize("end", [None, "end"])
def test_calendars_peers_kinds_amounts_and_ends_agree_with_the_cpu(end, tmp_path):
    days = pd.date_range("2024-01-01", periods=16)
    rows = [
        (f"s{n % 3}", "r", f"o{n % 4}", day, days[-1] + n * days.freq, n + 1) for n, day in enumerate(days)
    ]
    table = pd.DataFrame(rows, columns=["subject", "relation", "object", "time", "end", "kg"])
    kinds = pd.DataFrame({"name": ["s0", "s1", "o0", "o1"], "kind": ["firm", "firm", "port", "port"]})
    data = tgkg.read_table(table, time="time", end=end, weight="kg", entities=kinds)
    run = train("trace", data=data, device=None, epochs=1, out=tmp_path)
    assert run.model.design == (("forecast", False), ("weekday",), True)
    answers = [
        one.predict("s0", "r", time="2024-01-19", top=7) for one in (run, tgkg.load(tmp_path, device="cpu"))
    ]
    pd.testing.assert_frame_equal(*(table.head(3) for table in answers), atol=1e-3)


@pytest.mark.skipif(not SIMULATED, reason="the simulation counts the waits")
@pytest.mark.parametrize(("task", "negatives"), [("forecast", 4), ("complete", 0)])
@pytest.mark.all_steps
def test_trace_waits_for_the_device_at_most_eight_times_a_step(task, negatives, monkeypatch):
    from simulated_gpu import Card

    history = History.of(tgkg.datasets.generate(500, 60, task=task), "train", device="cuda")
    model = Trace.build(TraceSettings(dim=8, negatives=negatives), history).to("cuda")
    step = Step(model, history, 1)
    step(history.points.take(slice(-4, None)), 0.01)  # builds the indexes
    batches = model.batches(history)[:12]
    waits = []
    monkeypatch.setattr(Card, "wait", lambda card: waits.append(1))
    for batch in batches:
        step(batch, 0.01)
    assert 0 < len(waits) <= 8 * len(batches)


def test_an_average_updates_and_reports(tmp_path):
    run = tgkg.average([on_gpu("trace"), on_gpu("dage", device="cpu")], tmp_path / "run")
    run.update(pd.DataFrame({"subject": ["New g0"], "relation": "r0", "object": "e1 g0", "time": 7}))
    assert_same_answers(run, tgkg.load(tmp_path / "run", device="cpu"))
    assert "e0 g0" in tgkg.analysis.report([run, on_gpu("rpc", window=3)]).read_text("utf-8")


class Turning(DistMult):
    """It has a complex weight and an attribute from build, and masks an answer."""

    @classmethod
    def build(cls, settings, history):
        model = super().build(settings, history)
        model.turn = torch.nn.Parameter(torch.ones(settings.dim, dtype=torch.cfloat))
        model.mask = (torch.arange(history.num_entities, device=history.device) != 1).log()
        return model

    def score(self, s, r, t, history):
        return (self.e(s) * self.r(r) * torch.view_as_real(self.turn)[:, 0]) @ self.e.weight.T + self.mask


class Peeking(DistMult):
    def score(self, s, r, t, history):
        return super().score(s, r, t, history) + counts(s, r, history, history.time <= t[0])


@pytest.mark.parametrize("optimizer", ["adam", "adagrad"])
def test_an_own_model_is_checked_trained_and_moved(optimizer, tmp_path, notices):
    run = on_gpu(Turning, optimizer=optimizer, out=tmp_path, steps=10)
    assert run.metrics["precision"] == "float32"
    assert_same_answers(run, tgkg.load(tmp_path, Turning, "cpu"))
    assert not notices()
    with pytest.raises(tgkg.InputError, match="'future'"):
        on_gpu(Peeking)


def test_each_kind_of_evaluation_agrees_with_the_cpu(tmp_path):
    run = on_gpu("regcn", out=tmp_path, dropout=0)
    on_cpu = tgkg.load(tmp_path, device="cpu")
    candidates = {"candidates": ["e0 g0", "e1 g0", "e2 g0"]}
    for options in ({"target": "relation"}, {"target": "time"}, {"online": 1}, candidates):
        means = [(1 / one.ranks(**options)["rank"]).mean() for one in (run, on_cpu)]
        assert means[0] == pytest.approx(means[1], abs=0.05)
    assert len(run.predict("e0 g0", "r0", top=9, **candidates)) == 3
    fewer = tgkg.io.to_pandas(run.data).query("relation == 'r1'")
    warm = tgkg.train(fewer, init=on_cpu, epochs=0, progress=False)
    pd.testing.assert_frame_equal(warm.embeddings("relations"), run.embeddings("relations").tail(1))


class Waiting(Popularity):
    """It claims fixed shapes, but reads a result in each step."""

    fixed_shapes = True

    def score(self, subject, relation, time, history):
        return torch.nn.functional.dropout(self.table(relation), 0.1, self.training) + 0 * int(time[0])

    def batches(self, history):
        return [history.points.take(slice(start, start + 8)) for start in range(0, 40, 8)]


def test_a_step_that_cannot_be_captured_goes_on_eagerly(notices, monkeypatch):
    monkeypatch.setattr("tgkg.devices.has_bfloat16", lambda device: False)
    run, plain = on_gpu(Waiting, epochs=2), on_gpu(Waiting, epochs=2, tuned=False)
    (notice,) = notices()
    assert "capturing the step as a CUDA graph failed" in notice
    assert not run.record["captured"]
    assert losses(run) == pytest.approx(losses(plain), rel=1e-4)
    assert on_gpu("rpc").record["captured"]


class Forgetful(Popularity):
    def score(self, subject, relation, time, history):
        return self.table(relation) + torch.zeros(self.num_entities)


def test_a_cpu_tensor_in_a_step_is_an_error():
    with pytest.raises(RuntimeError, match="same device"):
        on_gpu(Forgetful)


def test_training_leaves_the_gpus_generator_alone():
    torch.cuda.manual_seed(5)
    before = torch.cuda.get_rng_state()
    on_gpu("regcn")
    assert torch.equal(torch.cuda.get_rng_state(), before)
