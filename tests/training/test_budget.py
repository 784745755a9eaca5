"""--minutes, on a clock that only steps and scores move."""

import re
from types import SimpleNamespace

import pytest
import torch
from tiny import DistMult, train

import tgkg
from tgkg import InputError
from tgkg.run import fitting
from tgkg.training import assessment, budget, pace
from tgkg.training.step import Step

DATA = tgkg.datasets.generate(20_000, 200, 2, 50)


@pytest.fixture
def clock(monkeypatch):
    """A step takes a second, and scoring a query half of what training on it does."""
    clock = SimpleNamespace(now=1.0, rates=[], times=[])
    for module in (assessment, budget, pace, fitting):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    step, score = Step.__call__, DistMult.score

    def timed_step(self, batch, lr):
        clock.now += 1
        clock.rates.append(lr)
        clock.times.append(int(batch.time[0]))
        return step(self, batch, lr)

    def timed_score(self, s, r, t, history):
        clock.now += 0 if torch.is_grad_enabled() else len(s) / 200
        return score(self, s, r, t, history)

    monkeypatch.setattr(Step, "__call__", timed_step)
    monkeypatch.setattr(DistMult, "score", timed_score)
    monkeypatch.setattr(DistMult, "skip_checks", True)
    return clock


def timed(**options):
    return train(
        DistMult, data=DATA, **{"batch_size": 100, "schedule": "cycle", "epochs": 20, "patience": 0} | options
    )


@pytest.mark.parametrize(("minutes", "refit"), [(3, False), (15, False), (10, True)])
def test_a_run_ends_in_its_time_with_its_schedule_done(clock, minutes, refit):
    run = timed(minutes=minutes, refit=refit)
    assert 0.75 < clock.now / (60 * minutes) < 1.1
    assert max(clock.rates) == pytest.approx(0.003, rel=0.02)
    assert refit or clock.rates[-1] < 0.0001
    assert "valid_mrr" in run.record["log"][-1]


@pytest.mark.all_steps
def test_an_epoch_that_does_not_fit_is_thinned_evenly(clock):
    run = train("trace", data=DATA, minutes=1.5, epochs=1)
    (entry,) = run.record["log"]
    assert 0.2 < entry["share"] < 0.6
    assert min(clock.times) < 8 and max(clock.times[-10:]) > 36


def test_a_sample_of_queries_is_labelled_stored_and_ranked_again(clock, tmp_path):
    run = timed(minutes=1, out=tmp_path)
    sample = run.record["sample"]
    assert f"an even sample of at most {sample:,} queries" in run.metrics["protocol"]
    assert run.metrics["test"]["queries"] == run.metrics["baseline"]["queries"] == sample
    assert run.evaluate()["test"] == run.metrics["test"]
    assert f"for {sample:,} queries" in str(tgkg.compare([run, timed(epochs=0)]))
    assert run.evaluate(sample=0)["test"]["queries"] == 2 * len(DATA.part("test")) > sample
    assert tgkg.retrain(run, progress=False).record["minutes"] == 1


def test_time_to_spare_changes_nothing(clock):
    runs = [timed(epochs=1, minutes=minutes) for minutes in (None, 1000)]
    assert runs[0].metrics["test"] == runs[1].metrics["test"]


def test_a_long_run_says_early_what_it_will_take(clock, capsys):
    timed(epochs=2, progress=True)
    lines = capsys.readouterr().err.splitlines()
    (place,) = (number for number, line in enumerate(lines) if line.startswith("This should take about"))
    assert lines[place + 1].startswith("epoch 1/2")
    assert int(lines[place].split()[4]) == pytest.approx(clock.now / 60, rel=0.2)


def test_the_estimate_is_corrected_when_steps_become_slower(clock, capsys, monkeypatch):
    step = Step.__call__

    def slowing(self, batch, lr):
        clock.now += 4 * (len(clock.rates) > 50)
        return step(self, batch, lr)

    monkeypatch.setattr(Step, "__call__", slowing)
    timed(epochs=2, progress=True)
    first, *_, last = map(int, re.findall(r"take about (\d+) minutes", capsys.readouterr().err))
    assert first < clock.now / 60 / 3 and last == pytest.approx(clock.now / 60, rel=0.34)


@pytest.mark.parametrize("minutes", [0, -1, float("nan"), float("inf"), "5"])
def test_minutes_must_be_a_time(minutes):
    with pytest.raises(InputError, match="--minutes takes a number above 0"):
        train("trace", minutes=minutes)


@pytest.mark.parametrize(("minutes", "fits"), [(60, True), (5, False)])
def test_time_is_kept_for_chances_only_if_they_fit_in_it(clock, minutes, fits):
    large = SimpleNamespace(num_entities=10**6, split=[0, 1, 2], task="forecast")
    saved, unsaved = budget.Budget(minutes), budget.Budget(minutes)
    saved.plan(large, torch.device("cpu"), is_saved=True)
    unsaved.plan(large, torch.device("cpu"), is_saved=False)
    assert (saved.training_left() < unsaved.training_left()) == fits
    clock.now += saved.training_left()
    assert saved.allows_chances() == fits
