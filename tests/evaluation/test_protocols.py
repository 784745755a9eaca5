"""Relations, times, candidates and horizons, each held out."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import rankdata
from tiny import counts, shared_run, train

import tgkg
from tgkg import InputError
from tgkg.data import History
from tgkg.evaluation import Evaluator, Protocol

DATA = tgkg.datasets.generate()


def slip(s, r, t, history):
    return counts(s, r, history, history.time <= t[0])


def honest(s, r, t, history):
    return counts(s, r, history, history.time < t[0])


def test_an_own_scorer_is_handed_only_what_it_may_read():
    whole, early = History.of(DATA), History.of(DATA, "train", "valid")
    for multi_step, history in ((False, whole), (True, early)):
        expected = Evaluator(DATA).rank(lambda s, r, t: honest(s, r, t, history)).rank  # noqa: B023
        assert (
            Evaluator(DATA, "test", Protocol(multi_step=multi_step)).rank(slip).rank.tolist()
            == expected.tolist()
        )
    with pytest.raises(InputError, match="fourth argument"):
        Evaluator(DATA, "test", Protocol(multi_step=True)).rank(lambda s, r, t: honest(s, r, t, whole))


def test_a_history_before_a_step_is_that_of_the_earlier_facts():
    cut, early = History.of(DATA).before(16), History.of(DATA, "train")
    for name in ("subject", "relation", "object", "time", "row", "twin", "steps"):
        assert torch.equal(getattr(cut, name), getattr(early, name))


def random_table(relations, task):
    random = np.random.default_rng(0)
    sizes = {"subject": 40, "relation": relations, "object": 40, "time": 20 if task == "complete" else 100}
    return tgkg.read_table(
        pd.DataFrame({name: random.integers(size, size=4000) for name, size in sizes.items()}), task=task
    )


@pytest.mark.parametrize("name", ["recurrence", "trace"])
@pytest.mark.parametrize(
    ("task", "target", "candidates"),
    [
        ("complete", "relation", 20),
        ("complete", "time", 20),
        ("forecast", "relation", 20),
        ("forecast", "time", 10),
    ],
)
def test_relations_and_times_of_random_facts_are_at_chance(name, task, target, candidates):
    results = train(name, data=random_table(20, task), epochs=1).evaluate(target=target)
    assert results["test"]["mrr"] == pytest.approx(np.mean(1 / np.arange(1, candidates + 1)), abs=0.035)
    assert f"ranking the {target}" in results["protocol"]
    assert ("mean_error" in results["test"]) == (target == "time")


@pytest.mark.parametrize("target", ["relation", "time"])
def test_they_are_ranked_as_predict_would_from_the_training_facts(target):
    run = shared_run("trace", "complete")
    data = run.data
    held_out = tgkg.Run(run.model, data, run.record, run.device)
    held_out.predictor.facts = data.part("train")
    table = run.ranks(target=target)
    assert len(table) == len(data.part("test"))
    for row in table.head(12).to_dict("records"):
        given = {part: row[part] for part in ("subject", "relation", "object", "time") if part != target}
        answers = held_out.predict(**given, top=100).set_index(target)
        assert row["raw"] == answers["rank"][row[target]]
        if target == "time":
            assert row["error"] == abs(answers.index[0] - row["time"])


def test_other_true_relations_and_times_are_filtered():
    rows = [
        ("a", "r", "b", 0, "train"),
        ("a", "q", "b", 2, "train"),
        ("a", "r", "b", 1, "valid"),
        ("a", "r", "b", 2, "test"),
    ]
    data = tgkg.read_table(
        pd.DataFrame(rows, columns=["subject", "relation", "object", "time", "split"]), task="complete"
    )
    for target, raw in (("relation", 1.5), ("time", 2)):
        ranking = Evaluator(data, protocol=Protocol(target=target)).rank(
            lambda s, r, t, h: (
                torch.tensor([[0.0, 0.0], [0, -9], [0, 0]])[t]
                - 0.1 * torch.tensor([0, 1]) * (t == 2)[:, None]
            )
        )
        assert (ranking.rank.item(), ranking.raw.item()) == (1, raw)


def test_candidates_and_relations_equal_a_loop():
    table = torch.randint(5, (30, 6, 30)).float()
    chosen = [0, 2, 3, 7]
    protocol = Protocol(candidates=[DATA.entities[entity] for entity in chosen], relations=["r1", "r2"])
    ranking = Evaluator(DATA, protocol=protocol).rank(lambda s, r, t: table[s, r])
    test = DATA.part("test")
    facts = [
        *zip(*test.triple, test.time, strict=True),
        *zip(test.object, test.relation + 3, test.subject, test.time, strict=True),
    ]
    expected = []
    for s, r, o, t in facts:
        if o in chosen and r % 3:
            kept = [entity for entity in chosen if entity == o or (s, r, entity, t) not in facts]
            expected.append(rankdata(-table[s, r, kept])[kept.index(o)])
    assert sorted(ranking.rank) == sorted(expected) != []
    assert "'r1', 'r2'" in protocol.name(DATA) and "4 given candidates" in protocol.name(DATA)


def test_horizons_count_from_the_last_fact_that_was_read():
    run = shared_run("recurrence", "forecast")
    single, ahead = (run.evaluate(multi_step=multi_step)["test"] for multi_step in (False, True))
    assert "by_horizon" not in single
    assert [period["horizon"] for period in ahead["by_horizon"]] == [1, 2]
    assert ahead["by_horizon"][0]["mrr"] == single["by_time"][0]["mrr"]
    assert ahead["by_horizon"][1]["mrr"] != single["by_time"][1]["mrr"]


@pytest.mark.parametrize("task", ["forecast", "complete"])
@pytest.mark.parametrize("target", ["relation", "time"])
def test_intervals_have_both_targets(task, target):
    data = tgkg.datasets.generate(task=task, intervals=True)
    assert train("recurrence", data=data).evaluate(target=target)["test"]["queries"] == len(data.part("test"))


def test_equal_candidates_tie_to_within_the_stated_rounding():
    data = tgkg.datasets.generate(200, 1003, task="complete")
    model = train("tcomplex", data=data, epochs=0).model
    model.entities.data[:] = model.entities.data[0].clone()

    def one_by_one(s, r, t, history):
        return torch.cat([model.score(*query[:, None], history) for query in torch.stack([s, r, t], 1)])

    for score in (model.score, one_by_one):
        assert Evaluator(data).rank(score).raw == pytest.approx(502, abs=8)
