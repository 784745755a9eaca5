from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

import tgkg
from tgkg.data import UNKNOWN, Facts, TemporalDataset, Vocabulary
from tgkg.evaluation import Evaluator, Protocol, fit_weights, metrics, ranks
from tgkg.evaluation.calibration import Calibration
from tgkg.evaluation.chunking import chunks


def coarse_scores(data):
    """A fixed score function with many ties."""
    table = torch.randint(4, (data.num_entities, 2 * data.num_relations, 20, data.num_entities)).float()
    return lambda subject, relation, time: table[subject, relation, time]


def directed(data, *splits):
    facts = data.part(*splits)
    for s, r, o, *times in zip(*facts.triple, *facts.bounds, strict=True):
        yield s, r, o, tuple(times)
        yield o, r + data.num_relations, s, tuple(times)


def slow_rank(row, answer, others):
    kept = [entity for entity in range(len(row)) if entity == answer or entity not in others]
    return rankdata(-row[kept])[kept.index(answer)]


@given(st.lists(st.lists(st.sampled_from([0, 1, 2, -np.inf]), min_size=5, max_size=5), min_size=1), st.data())
def test_ranks_equal_scipy_mean_ranks(rows, data):
    scores = torch.tensor(rows, dtype=torch.float32)
    answers = [data.draw(st.integers(0, 4)) for _ in rows]
    others = [data.draw(st.sets(st.integers(0, 4))) for _ in rows]
    removed = torch.tensor([[q, c] for q, part in enumerate(others) for c in part], dtype=torch.long).view(
        -1, 2
    )
    filtered, raw = ranks(scores, torch.tensor(answers), removed.T)
    assert filtered.tolist() == [
        slow_rank(*case) for case in zip(scores.numpy(), answers, others, strict=True)
    ]
    assert raw.tolist() == [slow_rank(row, a, ()) for row, a in zip(scores.numpy(), answers, strict=True)]


def test_ranks_agree_across_blocks_of_candidates():
    scores, answers = torch.randint(50, (600, 1500)).float(), torch.randint(1500, (600,))
    expected = rankdata(-scores.numpy(), axis=1)[np.arange(600), answers]
    assert ranks(scores, answers)[1].tolist() == expected.tolist()


def test_a_nan_score_is_an_error():
    with pytest.raises(tgkg.InputError, match="NaN"):
        ranks(torch.tensor([[1.0, float("nan"), 0.0]]), torch.tensor([0]))


def test_metrics_by_hand():
    expected = {
        "mrr": (1 + 0.4 + 0.1 + 0.05) / 4,
        "hits@1": 0.25,
        "hits@3": 0.5,
        "hits@10": 0.75,
        "queries": 4,
    }
    assert metrics(np.array([1, 2.5, 10, 20])) == pytest.approx(expected)


@pytest.mark.parametrize("filter", ["time", "raw", "static"])
@pytest.mark.parametrize(
    ("task", "intervals"), [("forecast", False), ("complete", False), ("complete", True)]
)
def test_evaluator_equals_a_loop(task, intervals, filter):
    data = tgkg.datasets.generate(task=task, intervals=intervals)
    score, known, expected = coarse_scores(data), list(directed(data)), []
    for s, r, o, times in directed(data, "test"):
        row = torch.stack([score(s, r, time) for time in times]).mean(0).numpy()
        others = {x for a, b, x, when in known if (a, b) == (s, r) and (filter == "static" or when == times)}
        expected.append(slow_rank(row, o, () if filter == "raw" else others))
    assert sorted(Evaluator(data, "test", Protocol(filter)).rank(score).rank) == sorted(expected)


@pytest.fixture
def careers():
    """A test fact (a, r, b, 2..open). c starts with it, d covers it, and e is another test fact."""
    rows = [
        (0, 0, 2, 2, 3, 0),
        (0, 0, 3, 0, 9, 0),
        (1, 0, 2, 5, 5, 1),
        (0, 0, 1, 2, UNKNOWN, 2),
        (0, 0, 4, 2, 2, 2),
    ]
    facts = Facts(*np.array(rows).T)
    return TemporalDataset(facts, Vocabulary("abcde"), Vocabulary("r"), task="complete")


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        (Protocol(), [4]),  # no other fact is written 2..open
        (Protocol(intervals="endpoints"), [2, 3]),  # c and e have an endpoint at 2; d has one at 9
        (Protocol(intervals="known-endpoints"), [2]),
        (Protocol(intervals="known-endpoints", filter_test=False), [3]),
        (Protocol("static"), [1]),
    ],
)
def test_interval_protocols_by_hand(careers, protocol, expected):
    ranking = Evaluator(careers, "test", protocol).rank(lambda s, r, t: torch.arange(5.0).repeat(len(s), 1))
    assert ranking.rank[(ranking.queries.object == 1) & (ranking.queries.relation == 0)].tolist() == expected


def test_equal_endpoints_can_count_once(careers):
    counts = [
        len(Evaluator(careers, "test", Protocol(intervals=kind)).queries)
        for kind in ("endpoints", "distinct-endpoints")
    ]
    assert counts == [8, 6]


def test_sampled_steps_filter_the_answers_that_cover_them():
    data = tgkg.datasets.generate(task="complete", intervals=True)
    score, known = coarse_scores(data), list(directed(data))
    ranking = Evaluator(data, "test", Protocol(intervals="sampled")).rank(score)
    queries, events = ranking.queries, data.events
    assert ((events.time[queries.row] <= queries.time) & (queries.time <= events.end[queries.row])).all()
    for s, r, o, t, rank in zip(*queries.triple, queries.time, ranking.rank, strict=True):
        others = {x for a, b, x, (start, end) in known if (a, b) == (s, r) and start <= t <= end}
        assert rank == slow_rank(score(s, r, t).numpy(), o, others)


def test_report_separates_unseen_and_repeated_facts():
    rows = [(0, 0, 1, 0, 0), (1, 0, 0, 1, 1), (0, 0, 1, 2, 2), (1, 0, 0, 2, 2), (0, 0, 2, 2, 2)]
    subject, relation, object_, time, split = np.array(rows).T
    data = TemporalDataset(
        Facts(subject, relation, object_, time, split=split), Vocabulary("abc"), Vocabulary("r")
    )
    report = Evaluator(data).rank(lambda s, r, t: np.zeros((len(s), 3))).report()
    assert [report[group]["queries"] for group in ("unseen", "repeated", "new")] == [2, 4, 2]
    assert report["raw"]["mrr"] == 0.5
    assert report["by_relation"]["r"]["queries"] == 6


def test_scores_of_the_wrong_shape_are_refused():
    with pytest.raises(tgkg.InputError, match="queries, entities"):
        Evaluator(tgkg.datasets.generate()).rank(lambda s, r, t: torch.zeros(len(s), 2))


def test_chunks_bound_memory_and_keep_a_forecast_to_one_time():
    time = np.repeat([3, 7], [100, 5])
    parts = list(chunks(time, 2**23, "forecast", torch.device("cpu")))
    assert np.concatenate([np.arange(105)[part] for part in parts]).tolist() == list(range(105))
    assert all(len(set(time[part])) == 1 and len(time[part]) <= 32 for part in parts)


def test_calibration_recovers_the_true_weights():
    first, second = torch.randn(2, 6000, 20) * 2
    answers = torch.multinomial((0.5 * first + 1.5 * second).softmax(1), 1)[:, 0]
    assert fit_weights([first, second, torch.randn(6000, 20)], answers) == pytest.approx(
        [0.5, 1.5, 0], abs=0.08
    )
    torch.testing.assert_close(Calibration(2.0).top_probability(first, None), (first / 2).softmax(1).amax(1))


def test_calibration_error_by_hand():
    ranking = Evaluator(tgkg.datasets.generate(), most_queries=4).rank(
        lambda s, r, t: torch.zeros(len(s), 30)
    )
    ranking = replace(ranking, raw=np.array([1, 2, 1, 1]), confidence=np.array([0.9, 0.9, 0.9, 0.4]))
    assert ranking.calibration()["error"] == pytest.approx((3 * (0.9 - 2 / 3) + 0.6) / 4)


def test_metrics_equal_tgbs_on_the_same_scores():
    tgb = pytest.importorskip("tgb.linkproppred.evaluate").Evaluator("tkgl-icews")
    data = tgkg.datasets.generate()
    score, known, theirs = coarse_scores(data), list(directed(data)), []
    for s, r, o, (t,) in directed(data, "test"):
        true = {x for a, b, x, when in known if (a, b, when) == (s, r, (t,))}
        row = score(s, r, t).numpy()
        scores = {"y_pred_pos": row[[o]], "y_pred_neg": np.delete(row, list(true)), "eval_metric": ["mrr"]}
        theirs.append(tgb.eval(scores))
    ours = Evaluator(data).rank(score).metrics()
    for name in ("mrr", "hits@10"):
        assert ours[name] == pytest.approx(np.mean([result[name] for result in theirs]), abs=1e-6)
