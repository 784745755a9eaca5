"""An answer says when it cannot be trusted."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd
import pytest
from tiny import CASES, shared_run, train
from users import SHIPS, write

import tgkg
from tgkg.models.evolving.model import _memo
from tgkg.run.verdict import verdict

FORECASTERS = [name for name, task in CASES if task == "forecast"]
WEEKS = pd.date_range("2024-01-01", periods=56)


@pytest.mark.parametrize("name", FORECASTERS)
def test_threads_get_the_answers_of_one(name):
    run, interval = shared_run(name, "forecast"), sys.getswitchinterval()

    def ask(number):
        return run.predictor.rows(
            {"subject": "e0 g0", "relation": "r0", "time": 16 + number % 4}, None, 3, False
        )

    alone = [ask(number) for number in range(4)]
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(ask, range(120))) == alone * 30
    finally:
        sys.setswitchinterval(interval)


def test_a_thread_that_cuts_in_after_the_states_are_kept_changes_no_answer():
    shared = shared_run("regcn", "forecast")
    run = tgkg.Run(shared.model, shared.data, shared.record, shared.device)
    alone, intruders = shared.predict("e0 g0", "r0", time=17), [19]

    class Interrupted(dict):
        def __setitem__(self, key, value):
            super().__setitem__(key, value)
            while intruders:
                run.predict("e0 g0", "r0", time=intruders.pop())

    run.predictor.history._indexes[_memo, ()] = Interrupted()
    pd.testing.assert_frame_equal(run.predict("e0 g0", "r0", time=17), alone)
    assert not intruders


@pytest.mark.parametrize(("name", "task"), CASES)
def test_large_integer_times_give_the_same_answers(name, task):
    small = tgkg.datasets.generate(80, 10, 8, 10, task)
    large = replace(small, facts=replace(small.facts, time=small.facts.time + 9 * 10**17))
    answers = [
        train(name, data=data, epochs=1).predict("e0 g0", "r7", time=int(data.facts.time.max()), top=10)
        for data in (small, large)
    ]
    assert answers[1].probability.tolist() == pytest.approx(answers[0].probability.tolist(), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "refit", "untrained"),
    [
        ("rpc", False, "'Cobalt', 'rents'"),
        ("trace", False, "'rents'"),
        ("rpc", True, None),
        ("recurrence", False, None),
    ],
)
def test_a_name_that_training_never_saw_gets_a_notice(user, name, refit, untrained, notices):
    run = train(name, data=write("ships.csv", *SHIPS, "Cobalt,rents,Riga,2024-03-20"), epochs=1, refit=refit)
    run.predict("Acme", "ships to")
    assert not notices()
    run.predict("Cobalt", "rents")
    assert [notice.split(", so")[0] for notice in notices()] == [
        f"The model never trained on {untrained}"
    ] * bool(untrained)


@pytest.mark.parametrize(
    ("time", "notice"),
    [(15, "trained on facts up to 15"), (16, None), (20, None), (21, "only one step ahead")],
)
def test_a_time_that_is_no_next_step_gets_one_notice(time, notice, notices):
    run = shared_run("trace", "forecast")
    run.predict(queries=pd.DataFrame({"subject": ["e0 g0", "e1 g0"], "relation": "r0"}), time=time)
    assert [notice in text for text in notices()] == [True] * bool(notice)


def test_the_next_step_is_a_day_on_which_things_happen(user):
    user.trains(*(f"Truck,drives to,Oslo,{day.date()}" for day in WEEKS if day.weekday() < 5))
    assert user.asks("Truck", relation="drives to")[0]["time"] == "2024-02-26"
    assert not user.err
    user.asks("Truck", "--time 2024-03-02", relation="drives to")
    assert "checked only one step ahead" in user.err


def test_only_a_run_of_format_1_leaves_known_ends_unused_and_says_so(notices):
    rows = [("Ana", "Acme", 2001, 2013), ("Ana", "Cobalt", 2010, 2030), ("Ben", "Borea", 2012, None)]
    jobs = pd.DataFrame(rows, columns=["subject", "object", "time", "end"]).assign(relation="works for")
    for heeds_ends in (True, False):
        run = train("recurrence", data=tgkg.read_table(jobs))
        run.record["heeds_ends"] = heeds_ends
        answers = run.what_if(jobs).predict("Ana", "works for", time=2020).set_index("object").probability
        assert (answers["Cobalt"] > 50 * answers.get("Acme", 0)) == heeds_ends
        assert any("2 known ends after the present, 2012" in text for text in notices()) != heeds_ends


def test_answers_with_no_real_chance_are_left_out_unless_asked_for(user):
    user.trains()
    assert list(user.chances("Borea")) == ["Gdansk", "Riga"]
    assert len(user.chances("Borea", "--top 10")) == 5


def test_a_flat_forecast_still_has_answers():
    run = train("recurrence", data=tgkg.datasets.generate(30, 5000, 40, 10))
    answers = run.predict(
        "e4999 g999", run.data.relations[max(set(range(40)) - set(run.data.facts.relation))]
    )
    assert len(answers) == 10
    assert answers.probability.max() < 0.001


def test_the_two_directions_are_given_apart(user):
    rows = [f"{name},ships to,Oslo,{time}" for time in range(10) for name in ("A", "B")]
    user.trains(*rows, "C,ships to,Oslo,9")
    test = user.runs("evaluate run --json")["test"]
    assert (test["objects"]["hits@1"], test["subjects"]["hits@1"]) == (1, pytest.approx(2 / 3))
    assert "right for 100% of the questions about an object, and for 67%" in user.runs("evaluate run")


@pytest.mark.parametrize(
    ("model", "mrr", "words"),
    [
        ("regcn", 0.4, ["regcn lost to the baseline", "by 0.100", "Try --model trace"]),
        ("trace", 0.502, ["is level with", "Try more --epochs"]),
        ("trace", 0.75, ["trace beat the baseline", "by 0.250: test MRR 0.750 against 0.500."]),
    ],
)
def test_the_verdict_says_who_won(model, mrr, words):
    said = verdict({"model": model, "test": {"mrr": mrr, "queries": 500}, "baseline": {"mrr": 0.5}}, "trace")
    assert all(word in said for word in words)
    assert ("Try" in said) == (mrr < 0.7)
