"""What holds for chances, whatever their values."""

import functools
import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from sklearn.metrics import average_precision_score
from tiny import CASES, Popularity, interrupt, train
from users import SHIPS

import tgkg
from tgkg import InputError
from tgkg.chances import measures
from tgkg.chances.networks import CurveNetwork, Odds
from tgkg.chances.past import SCALES, WIDTH, Inputs
from tgkg.chances.ticks import Ticks

TRIPLE = ["subject", "relation", "object"]
ENTITIES = st.sampled_from([f"e{number} g{number // 5}" for number in range(10)])
RELATIONS = st.sampled_from(["r0", "r1"])


@functools.cache
def run_of(name="trace"):
    """Its 60 steps allow windows of 6. The correction gets weights, so that every input counts."""
    run = train(name, data=tgkg.datasets.generate(500, 10, 2, 60), epochs=1)
    fitted = run.foresight.fitted
    for weight in fitted.networks.parameters():
        weight.add_(0.05 * torch.randn_like(weight))
    run.extras["chances.safetensors"] = tgkg.store.parts.pack_tensors(
        fitted.tensors() | {"choices": torch.tensor([6, -1])}
    )
    return run.what_if()


def chances(answers):
    return dict(zip(map(tuple, answers[TRIPLE].to_numpy()), answers.chance, strict=True))


@given(st.lists(st.floats(-8, 4), min_size=1, max_size=5), st.floats(0.05, 0.9))
def test_a_windows_chance_is_the_mean_over_a_gamma_distributed_pace(logits, dependence):
    single = torch.tensor(logits).double().sigmoid().numpy()
    total = (((1 - single) ** -dependence - 1) / dependence).sum()
    pace = stats.gamma(1 / dependence, scale=dependence)
    none = integrate.quad(lambda quantile: np.exp(-total * pace.ppf(quantile)), 0, 1, points=[1e-6, 1e-3])[0]
    odds = Odds(torch.tensor([logits]), torch.tensor([dependence]))
    assert float(odds.chance()) == pytest.approx(1 - none, abs=1e-4)


def test_no_weights_let_the_calendar_lift_a_fact_far_past_its_busiest_ratio():
    """A weekday that training never saw is rare overall and common for one fact: two large, opposed lifts."""
    network = CurveNetwork(1, 1)
    torch.nn.init.normal_(network.last.weight, std=30)
    ratios = torch.tensor([[0.001, 1], [0.001, 1], [7, 1]]).log()  # of all facts, the relation and the fact
    lifts = ratios.diff(dim=0, prepend=torch.zeros(1, 2)).view(1, 1, 6)
    zeros = torch.zeros(500)
    curve = network(Inputs(torch.randn(500, WIDTH), zeros.long(), zeros, torch.zeros(1, 1), lifts))
    assert 0 < (curve.by_lead[:, 0] - curve.level).max() <= 2.5 * np.log(7) + 1e-3


def test_the_inputs_count_what_came_before_the_origin():
    past = run_of().foresight.forecaster.past
    fact, origin = past.key.mode().values[None], torch.tensor([40])
    ticks = past.tick[(past.key == fact) & (past.tick < 40)].numpy()
    decayed = [np.exp(-(39 - ticks) / scale).sum() for scale in SCALES]
    assert past.facts.before(fact, origin)[0].tolist() == pytest.approx(decayed, abs=1e-4)
    every = past.tick[past.tick < 40].numpy()
    lift = ((every % 7 == 43 % 7).sum() / np.mean(np.arange(40) % 7 == 43 % 7) + 4) / (len(every) + 4)
    assert float(past.of_facts(fact, origin, torch.tensor([[3]])).lifts[0, 0, 0]) == pytest.approx(
        np.log(lift), abs=1e-5
    )


@given(
    st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1, max_size=20).filter(
        lambda rows: any(hit for _, hit in rows)
    )
)
def test_average_precision_agrees_with_scikit_learn_and_counts_the_unlisted_as_missed(rows):
    chance, happened = (torch.tensor(column) for column in zip(*rows, strict=True))
    replayed = measures.Replayed(chance.double() / 5, happened, happened, 2 * int(happened.sum()), 0)
    expected = average_precision_score(happened, chance) / 2
    assert measures.measures([replayed])["average_precision"] == pytest.approx(expected)


@settings(max_examples=15)
@given(ENTITIES, RELATIONS, ENTITIES)
def test_a_longer_window_never_lowers_a_chance(subject, relation, object_):
    def chance(start, stop):
        return run_of().forecast(subject, relation, object_, time=start, within=stop - start).chance[0]

    growing = [chance(*window) for window in ((62, 63), (62, 64), (61, 64), (61, 66), (60, 66))]
    assert all(shorter <= longer + 1e-7 for shorter, longer in itertools.pairwise(growing))
    steps = run_of().forecast(subject, relation, object_, within=6, by_step=True).by_step[0]
    assert steps[2] == {"time": 62, "chance": pytest.approx(growing[0], rel=1e-4)}


@settings(max_examples=15)
@given(st.none() | ENTITIES, st.none() | RELATIONS, st.none() | ENTITIES, st.booleans())
def test_filters_never_change_a_chance(subject, relation, object_, new):
    everything = run_of().forecast(within=3, top=200)
    assert len(everything) == 200
    wanted = everything[everything.new | (not new)]
    for column, name in zip(TRIPLE, (subject, relation, object_), strict=True):
        wanted = wanted if name is None else wanted[wanted[column] == name]
    listed = run_of().forecast(subject, relation, object_, within=3, new=new, top=200)
    assert chances(listed) == pytest.approx(chances(wanted), rel=1e-3)
    if len(wanted):
        assert chances(run_of().forecast(candidates=wanted[TRIPLE], within=3)) == pytest.approx(
            chances(wanted), rel=1e-3
        )


@pytest.mark.parametrize("name", ["trace", "regcn"])
@settings(max_examples=6)
@given(
    st.integers(50, 60),
    st.lists(st.tuples(ENTITIES | st.just("Newcomer"), RELATIONS, ENTITIES, st.integers(0, 3)), min_size=1),
)
def test_no_fact_at_or_after_the_origin_changes_a_chance(name, origin, rows):
    run = run_of(name)
    known = tgkg.io.to_pandas(run.known)
    later = pd.DataFrame([(*row[:3], origin + row[3]) for row in rows], columns=known.columns)
    other = run.what_if(later, remove=known[known.time >= origin] if origin < 60 else None)
    for options in ({"top": 200}, {"counts": True}):
        answers = [one.forecast(time=origin, within=2, **options) for one in (run, other)]
        if "top" in options:
            assert chances(answers[1]) == pytest.approx(chances(answers[0]), rel=1e-3)
        else:
            pd.testing.assert_frame_equal(*answers)


def test_no_test_fact_reaches_the_fit():
    data = tgkg.datasets.generate(500, 10, 2, 60)
    table = tgkg.io.to_pandas(data)
    other = table.assign(object=table.object.where(table.time < 54, "e0 g0"))
    fitted = [
        train("recurrence", data=tgkg.read_table(one)).foresight.fitted.tensors() for one in (table, other)
    ]
    torch.testing.assert_close(*fitted, rtol=0, atol=0)


@pytest.mark.parametrize("name", [*(name for name, task in CASES if task == "forecast"), Popularity])
def test_every_model_forecasts_from_its_folder_without_fitting_again(name, tmp_path, monkeypatch):
    run = train(name, data=tgkg.datasets.generate(200, 10, 2, 20), epochs=1, out=tmp_path)
    monkeypatch.setattr("tgkg.chances.fitting.fit", interrupt)
    loaded = tgkg.load(tmp_path, model=type(run.model), device="cpu")
    pd.testing.assert_frame_equal(loaded.forecast(), run.forecast())
    loaded.update(
        pd.DataFrame({"subject": ["Newcomer", "e1 g0"], "relation": "r0", "object": "e0 g0", "time": 20})
    )
    loaded = tgkg.load(tmp_path, model=type(run.model), device="cpu")
    best = loaded.forecast("Newcomer" if run.model.inductive else "e1 g0", explain=run.model.explains()).iloc[
        0
    ]
    assert (best["rank"], best.time, best.until, 0 < best.chance < 1) == (1, 21, 21, True)


@pytest.mark.parametrize("name", ["trace-updated", "trace-refit", "average-forecast"])
def test_a_run_of_format_1_gains_chances_at_first_use(name, tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parents[1] / "run/format_1" / name, tmp_path / "run")
    run = tgkg.load(folder, device="cpu")
    answers = run.forecast()
    monkeypatch.setattr("tgkg.chances.fitting.fit", interrupt)
    again = tgkg.load(folder, device="cpu")
    pd.testing.assert_frame_equal(again.forecast(), answers)
    assert (again.known.fingerprint, again.changes) == (run.known.fingerprint, run.changes)
    assert ("plays no part" in again.backtest()["verdict"]) == (name == "trace-refit")


def test_a_refit_changes_neither_the_correction_nor_the_backtest(tmp_path):
    start = functools.partial(train, "trace", data=tgkg.datasets.generate(200, 10, 2, 20))
    epochs = itertools.count()
    with pytest.raises(KeyboardInterrupt):
        start(refit=True, out=tmp_path, on_epoch=lambda entry: next(epochs) == 2 and interrupt(entry))
    start(refit=True, out=tmp_path, resume=True)
    plain, refitted = start(), tgkg.load(tmp_path, device="cpu")
    torch.testing.assert_close(*(run.foresight.fitted.tensors() for run in (plain, refitted)))
    assert refitted.backtest() == plain.backtest()


def test_where_the_baseline_wins_on_validation_it_is_the_forecast(monkeypatch):
    monkeypatch.setattr(measures, "best_frequency", lambda *_: (2, 1.1))
    run = train("recurrence")
    results = run.backtest()
    repeats = run.forecast(top=500).query("not new")
    baseline = measures.frequency_forecast(run.foresight.forecaster.past, 2)(range(20, 21))[1]
    logits = [
        torch.as_tensor(part).logit() for part in (repeats.chance[:20].tolist(), baseline.topk(20).values)
    ]
    assert np.corrcoef(*logits)[0, 1] == pytest.approx(1)
    assert "did better on validation" in results["verdict"]


@pytest.mark.parametrize(
    ("times", "within", "length"),
    [
        (pd.date_range("2024-01-01", periods=30), "2w", 14),
        (pd.date_range("2024-01-02", periods=30), "1 month", 29),
        (pd.date_range("2024-01-01", periods=30, freq="MS"), "year", 12),
        (pd.date_range("2024-01-01", periods=30, freq="7D"), "28d", 4),
        (range(0, 720, 24), 3, 3),
    ],
)
def test_a_window_is_a_number_of_steps_or_a_length(times, within, length):
    ticks = Ticks.of(
        tgkg.read_table(pd.DataFrame({"subject": "a", "relation": "r", "object": "b", "time": times}))
    )
    assert ticks.length(within, start=30) == length


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forecast run --within 3", "up to 2 steps ahead, which is until 2024-03-22"),
        ("forecast run --time 2024-04-01", "up to 2 steps ahead"),
        ("forecast run --time 2020-01-01", "start at 2024-03-01"),
        ("forecast run --within 5h", "no whole number"),
        ("forecast run --within soon", "such as 7d"),
        ("forecast run --within 0", "such as 7d"),
        ("forecast run --ending", "no end column"),
        ("forecast run --subject Acne", "Did you mean 'Acme'"),
        ("forecast run --counts --new", "--counts takes"),
        ("backtest run --within 1w", "about 70 steps of data"),
        ("surprises run --time 2024-03-21", "up to 2024-03-20"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(user, line, message):
    user.trains()
    assert message in user.is_refused(line)


def test_too_short_a_table_still_trains_and_says_what_chances_need(user):
    user.trains(*SHIPS[:10])
    assert "about 8 steps of data" in user.err
    assert "about 8 steps of data" in user.is_refused("forecast run")
    assert "This page has no forecast" in tgkg.analysis.report("run").read_text("utf-8")
    with pytest.raises(InputError, match="--task forecast"):
        train("recurrence", "complete").forecast()
