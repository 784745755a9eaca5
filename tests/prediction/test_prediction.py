import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import shared_run, train

import tgkg
from tgkg import InputError
from tgkg.data.priors import Priors


@torch.no_grad()
def chances(run, subject, relation, time):
    scores = run.model.score(*torch.tensor([[subject], [relation], [time]]), run.predictor.history)
    return (scores[0] / run.record["temperature"]).softmax(0).numpy()


def by_name(answers, column, names):
    return answers.set_index(column).probability[names].to_numpy()


def test_a_subject_is_predicted_through_the_inverse_at_the_next_step():
    run = shared_run("trace", "forecast")
    answers = run.predict(relation="r1", object="e2 g0", top=30)
    np.testing.assert_allclose(
        by_name(answers, "subject", run.data.entities.names), chances(run, 2, 4, 20), rtol=1e-4
    )
    assert answers["rank"].tolist() == list(range(1, 31))
    assert set(answers.time) == {20}
    assert run.predict("e0 g0", "r1", "e2 g0").probability[0] == pytest.approx(
        chances(run, 0, 1, 20)[2], rel=1e-4
    )


def test_a_relation_is_ranked_by_bayes_rule_with_a_prior_from_the_past():
    run = shared_run("trace", "forecast")
    past = run.data.facts[run.data.facts.time < 10]
    general = np.bincount(past.relation) + 1
    prior = np.bincount(past.relation[past.subject == 0], minlength=3) + general / general.sum()
    joint = prior * [chances(run, 0, relation, 10)[1] for relation in range(3)]
    answers = run.predict("e0 g0", None, "e1 g0", time=10)
    np.testing.assert_allclose(
        by_name(answers, "relation", ["r0", "r1", "r2"]), joint / joint.sum(), rtol=1e-4
    )


def test_completion_ranks_times_and_mixes_over_a_period():
    run, names = shared_run("ttemp", "complete"), shared_run("ttemp", "complete").data.entities.names
    table = np.stack([chances(run, 0, 1, time) for time in range(20)])
    prior = Priors(run.predictor.history).of_steps(0, 1, np.arange(20))
    joint = prior * table[:, 2]
    times = run.predict("e0 g0", "r1", "e2 g0", top=20)
    np.testing.assert_allclose(by_name(times, "time", list(range(20))), joint / joint.sum(), rtol=1e-4)
    np.testing.assert_allclose(
        by_name(run.predict("e0 g0", "r1", top=30), "object", names), prior @ table, rtol=1e-4
    )
    period = run.predict("e0 g0", "r1", time=3, end=5, top=30)
    prior = Priors(run.predictor.history).of_steps(0, 1, np.arange(3, 6))
    np.testing.assert_allclose(by_name(period, "object", names), prior @ table[3:6], rtol=1e-4)
    facts = run.data.facts
    known = facts.object[(facts.subject == 0) & (facts.relation == 1) & (facts.time >= 3) & (facts.time <= 5)]
    assert set(period.object[period.known]) == {names[entity] for entity in known} != set()


def test_many_queries_mark_the_bad_rows_and_answer_the_rest():
    run = shared_run("trace", "forecast")
    rows = [
        ("e0 g0", "r0", "", "12"),
        ("e0 g9", "r0", "", ""),
        ("", "r1", "e3 g0", ""),
        ("e0 g0", "r0", "", "soon"),
        ("e0 g0", "", "e1 g0", ""),
    ]
    answers = run.predict(
        queries=pd.DataFrame(rows, columns=["Subject", "relation", "object", "time"]), top=2
    )
    assert answers["query"].tolist() == [1, 1, 2, 3, 3, 4, 5, 5]
    assert answers.error.notna().tolist() == [False, False, True, False, False, True, False, False]
    assert "'e0 g0'" in answers.error[2]
    for number in (1, 3, 5):
        alone = run.predict(*rows[number - 1], top=2)
        np.testing.assert_allclose(
            answers.probability[answers["query"] == number], alone.probability, rtol=1e-4
        )


@pytest.mark.parametrize("name", ["trace", "dage", "recurrence"])
@pytest.mark.parametrize("query", [{"subject": "e1 g0"}, {"object": "e1 g0"}])
def test_evidence_is_earlier_rows_of_the_table(name, query):
    run = shared_run(name, "forecast")
    table = [run.data.named(row) for row in range(len(run.data.facts))]
    evidence = run.predict(relation="r0", time=15, top=3, explain=True, **query).evidence
    facts = [fact for reasons in evidence for reason in reasons for fact in reason["facts"]]
    assert facts
    assert all(fact in table and fact["time"] < 15 for fact in facts)


def test_multi_step_reads_no_fact_of_the_ranked_split():
    table = pd.DataFrame([("a", "r", "b" if time < 18 else "c", time) for time in range(20)])
    run = train(
        "recurrence", data=tgkg.read_table(table.set_axis(["subject", "relation", "object", "time"], axis=1))
    )
    single, multi = (run.evaluate(multi_step=flag)["test"]["by_time"] for flag in (False, True))
    assert single[0]["mrr"] == multi[0]["mrr"] == multi[1]["mrr"] < single[1]["mrr"]


@pytest.mark.parametrize(
    ("name", "query", "message"),
    [
        ("trace", {"subject": "e0 g0"}, "at least two"),
        ("trace", {"subject": "e0 g0", "relation": "r0", "top": 0}, "--top"),
        ("trace", {"subject": "e0 g0", "relation": "r0", "time": 3, "end": 5}, "no --end"),
        ("terdy", {"subject": "e0 g0", "relation": "r0", "time": 5, "end": 3}, "no later"),
        ("terdy", {"subject": "e0 g0", "relation": "r0", "explain": True}, "cannot explain"),
    ],
)
def test_a_bad_query_gets_a_message(name, query, message):
    with pytest.raises(InputError, match=message):
        shared_run(name, "forecast" if name == "trace" else "complete").predict(**query)


def test_a_mistyped_year_does_not_become_the_next_step():
    dates = [f"2024-03-{day:02}" for day in range(1, 21)] + ["2204-03-07"]
    table = pd.DataFrame({"subject": "a", "relation": "r", "object": "b", "time": dates})
    assert train("recurrence", data=tgkg.read_table(table)).predict("a", "r").time[0] == "2024-03-21"


def test_advice_names_the_models_that_can():
    with pytest.raises(InputError, match=r"For --explain, train trace, dage or recurrence\.$"):
        shared_run("rpc", "forecast").predict("e0 g0", "r0", explain=True)
    with pytest.raises(InputError, match=r"For --explain, train trace or recurrence\.$"):
        shared_run("ttemp", "complete").predict("e0 g0", "r0", explain=True)


def test_a_trace_prediction_imports_neither_pyg_nor_the_compiler(tmp_path):
    run = shared_run("trace", "forecast")
    tgkg.Run(run.model, run.data, run.record, run.device).save(tmp_path)
    code = (
        "import sys, tgkg; tgkg.load(sys.argv[1], device='cpu').predict('e0 g0', 'r0'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert "torch" in modules
    assert not {"torch_geometric", "torch._dynamo", "tgkg.chances"} & set(modules)
