import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from tiny import Counting, DistMult, shared_run, train
from users import SHIPS, write

import tgkg
from tgkg import InputError
from tgkg.analysis.comparing.significance import Sums, difference

TRIALS = 1000


def rejections(seeds, periods, luck=0.0, drift=0.0, gain=0.0):
    """A seed's ``luck`` lasts through all periods, and ``drift`` favours a model for one period."""
    random = np.random.default_rng(0)
    found = []
    for _ in range(TRIALS):
        counts = random.integers(50, 150, periods)
        ease = random.normal(0.4, 0.1, periods)
        means = (
            ease
            + lead
            + random.normal(0, drift, periods)
            + random.normal(0, luck, (count, 1))
            + random.normal(0, 0.01, (count, periods))
            for count, lead in zip(seeds, (gain, 0), strict=True)
        )
        result = difference(*(Sums(table * counts, True) for table in means), counts)
        assert (result.p < 0.05) == (not result.low <= 0 <= result.high)
        found.append(result.p < 0.05)
    return np.mean(found)


@pytest.mark.parametrize(
    ("seeds", "periods", "luck", "drift"),
    [
        ((3, 3), 12, 0, 0),
        ((3, 3), 30, 0.02, 0),
        ((5, 2), 12, 0.005, 0.02),
        ((1, 3), 30, 0.02, 0),
        ((1, 1), 8, 0, 0.02),
        ((3, 3), 2, 0.01, 0),
    ],
)
def test_equal_models_are_told_apart_about_one_time_in_twenty(seeds, periods, luck, drift):
    assert 0.02 < rejections(seeds, periods, luck, drift) < 0.075


def test_a_planted_difference_is_found():
    assert rejections((3, 3), 12, luck=0.005, drift=0.005, gain=0.03) > 0.95


def test_it_is_students_test_where_only_periods_or_only_seeds_vary():
    one, other = np.random.default_rng(0).random((2, 9))
    by_period = difference(Sums(one[None], False), Sums(other[None], False), np.ones(9))
    assert by_period.p == pytest.approx(stats.ttest_rel(one, other).pvalue)
    by_seed = difference(*(Sums(means[:, None].repeat(4, 1), True) for means in (one, other)), np.ones(4))
    expected = stats.ttest_ind(one, other)
    assert by_seed[1:] == pytest.approx((*expected.confidence_interval(), expected.pvalue))
    assert math.isnan(difference(Sums(one[:1, None], True), Sums(other[:1, None], True), np.ones(1)).p)


def test_a_table_over_seeds(tmp_path):
    data = tgkg.datasets.generate(1500, snapshots=80)
    runs = tgkg.train_seeds(data, DistMult, 3, out=tmp_path, epochs=1, dim=8, progress=False, seed=4)
    counting = train(Counting, data=data)
    result = tgkg.compare({"Mine": tmp_path, "Counts": [counting]}, against="counts")
    mine = result.table.loc["Mine"]
    figures = [run.metrics["test"]["mrr"] for run in runs]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["seed-4", "seed-5", "seed-6"]
    assert list(result.table) == ["seeds", "mean", "spread", "difference", "interval", "p"]
    assert (mine.seeds, mine["mean"], mine.spread) == pytest.approx(
        (3, np.mean(figures), np.std(figures, ddof=1))
    )
    assert mine["difference"] == pytest.approx(np.mean(figures) - counting.metrics["test"]["mrr"])
    assert mine.interval[0] < mine["difference"] < mine.interval[1] < 0
    assert mine.p < 0.001
    assert "one seed" not in result.caption
    assert "one seed of DistMult" in tgkg.compare([runs[0], counting]).caption
    anew = tgkg.compare(
        {"Mine": tmp_path / "seed-*", "Counts": counting}, "Counts", models=[DistMult], filter="time"
    )
    assert anew.to_markdown() == result.to_markdown()
    hits = tgkg.compare(runs[0], split="valid", metric="hits@3", multi_step=True)
    assert hits.rows["DistMult"]["mean"] == pytest.approx(
        runs[0].evaluate(multi_step=True)["valid"]["hits@3"]
    )
    assert "multi-step" in hits.caption


def test_one_seeds_luck_is_seldom_taken_for_a_difference():
    """These runs' luck lasts through all periods, so a test over periods alone rejects most pairs."""
    data = tgkg.datasets.generate(6000, 20, 4, 300)
    runs = [train(DistMult, data=data, epochs=0, seed=seed) for seed in range(8)]
    for run in runs:
        run.record["log"] = [{"seconds": 0}]
    found = [tgkg.compare({"a": a, "b": b}).rows["b"]["p"] < 0.05 for a, b in itertools.combinations(runs, 2)]
    assert np.mean(found) < 0.11
    assert tgkg.compare([runs[0], train(Counting, data=data)]).rows["Counting"]["p"] < 0.05


def test_runs_that_cannot_be_compared_are_refused():
    run = shared_run("trace", "forecast")
    for runs, message in [
        ([run, shared_run("trace", "complete")], "other data"),
        ([run, train("recurrence", data=tgkg.datasets.generate(seed=1))], "other data"),
        ([run, run], "same seed"),
        ({"Both": [run, shared_run("rpc", "forecast")]}, "more than their seed"),
        ({"Trace": run, "Mine": []}, "Mine has no runs"),
        ([], "at least one"),
    ]:
        with pytest.raises(InputError, match=message):
            tgkg.compare(runs)
    with pytest.raises(InputError, match="Did you mean 'trace'"):
        tgkg.compare(run, "trac")


def test_a_run_of_the_first_release_is_ranked_anew():
    folder = Path(__file__).parents[2] / "run/format_1/trace-forecast"
    assert tgkg.compare(folder).rows["trace"]["mean"] == pytest.approx(
        tgkg.load(folder).metrics["test"]["mrr"]
    )


def test_names_stay_text_in_markdown_and_latex():
    name = "[a]|<b> \\input{x} 5% & $_\n"
    result = tgkg.compare({name: shared_run("trace", "forecast"), "RPC": shared_run("rpc", "forecast")})
    assert r"| \[a\]\|\<b\> \\input{x} 5% \& \$\_\\n | 1 | 0." in result.to_markdown()
    escaped = r"{[}a{]}\textbar{}\textless{}b\textgreater{} \textbackslash{}input\{x\} 5\% \& \$\_"
    assert result.to_latex().count(escaped) == 3
    assert r"\input" not in result.to_latex()


def test_one_command_trains_seeds_and_another_compares(user):
    write("ships.csv", *SHIPS)
    train_seeds = "train ships.csv --seeds 0,3 --epochs 1 --set dim=8 --out runs/trace --json"
    first = user.runs(train_seeds)
    assert first["models"][0]["seeds"] == 2
    assert "already holds" in user.is_refused(train_seeds.replace("0,3", "5,3"))
    assert user.runs(f"{train_seeds} --resume") == first
    user.runs("train ships.csv --model recurrence --out runs/baseline")
    user.runs("compare runs/trace/seed-0 runs/trace/seed-3 runs/baseline --against recurrence --json")
    assert [row["model"] for row in json.loads(user.out, parse_constant=pytest.fail)["models"]] == [
        "trace",
        "recurrence",
    ]
    assert r"\begin{tabular}" in user.runs("compare runs/trace runs/baseline --format latex")
    assert "0,1,2" in user.is_refused("train ships.csv --seeds 1,1 --out other")
