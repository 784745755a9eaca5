"""Each query's rank, other data, online training, warm starts and unfinished runs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import CASES, DistMult, interrupt, shared_run, train
from users import SHIPS, contents, write

import tgkg
from tgkg import InputError
from tgkg.io import to_pandas

FACT = ["subject", "relation", "object", "time"]


def test_ranks_are_the_queries_behind_the_metrics():
    run = shared_run("trace", "forecast")
    table = run.ranks()
    test = run.metrics["test"]
    assert list(table) == [*FACT, "direction", "rank", "raw", "unseen", "repeated"]
    assert (1 / table["rank"]).mean() == pytest.approx(test["mrr"])
    assert (1 / table.query("direction == 'subject'")["rank"]).mean() == pytest.approx(
        test["subjects"]["mrr"]
    )
    assert table.repeated.sum() == test["repeated"]["queries"]
    facts = to_pandas(run.data).query("time >= 18")
    for row in table.head(8).itertuples():
        assert len(facts.merge(table.loc[[row.Index], FACT])) == 1
        query = {part: getattr(row, part) for part in FACT if part != row.direction}
        assert (
            run.predict(**query, top=30).set_index(row.direction)["rank"][getattr(row, row.direction)]
            == row.raw
        )
    pd.testing.assert_frame_equal(train("trace", refit=True).ranks("valid"), run.ranks("valid"))


def test_the_command_writes_ranks_and_takes_each_option(user):
    user.trains(
        *(row.replace("Acme", "=Acme") for row in SHIPS), 'Cobalt,buys from,"Oslo, Norway",2024-03-20'
    )
    user.runs("evaluate run --ranks ranks.csv")
    assert "'=Acme,ships to,Oslo,2024-03-19,object,1.0,1.0,False,True" in Path("ranks.csv").read_text()
    assert "--overwrite" in user.is_refused("evaluate run --ranks ranks.csv")
    for lines in (["Oslo, Norway", "riga", "Gdansk"], ["Port", "Riga", '"Oslo, Norway"', "", "Gdansk"]):
        write("ports.txt", *lines, header=None)
        results = user.runs("evaluate run --candidates ports.txt --relation 'ships to' --json")
        assert results["test"]["queries"] == 2
        assert "3 given candidates" in results["protocol"]
    chances = user.chances("=Acme", "--candidates ports.txt --top 9")
    assert chances.keys() == {"Oslo, Norway", "Riga", "Gdansk"}
    assert sum(chances.values()) == pytest.approx(1)
    assert "horizon 2" in user.runs("evaluate run --multi-step")
    assert "mean_error" in user.runs("evaluate run --target time")
    assert "Unknown relation" in user.is_refused("evaluate run --relation sells")
    assert "No test fact is left" in user.is_refused(
        f"evaluate run --candidates {write('one.txt', 'Cobalt', header=None)} --relation 'ships to'"
    )
    assert "nothing to train" in user.is_refused("evaluate run --online 1")


@pytest.mark.parametrize("task", ["forecast", "complete"])
def test_predict_shares_the_probability_among_candidates(task):
    run = shared_run("trace", task)
    every = run.predict("e0 g0", "r0", top=30).set_index("object").probability
    chosen = ["e3 g0", "e9 g1", "e1 g0"]
    answers = run.predict("e0 g0", "r0", candidates=chosen, top=30).set_index("object").probability
    assert answers.to_dict() == pytest.approx((every[chosen] / every[chosen].sum()).to_dict(), rel=1e-4)
    with pytest.raises(InputError, match="leave out the subject or the object"):
        run.predict("e0 g0", object="e1 g0", candidates=chosen)


def test_a_model_that_ignores_the_horizon_says_so(notices):
    for name, ignores in (("trace", False), ("regcn", True)):
        shared_run(name, "forecast").predict("e0 g0", "r0", time=120)
        assert any("ignores how far ahead" in notice for notice in notices()) == ignores


@pytest.mark.parametrize(
    ("name", "task"), [("rpc", "forecast"), ("trace", "forecast"), ("ttemp", "complete")]
)
def test_other_data_is_matched_by_name_and_not_by_id(name, task):
    run = shared_run(name, task)
    data = run.data
    entities, relations = np.arange(30)[::-1], np.array([2, 0, 1])
    facts = replace(data.facts.renumbered(entities.argsort(), relations.argsort()), split=data.split)
    other = replace(
        data, facts=facts, entities=data.entities.take(entities), relations=data.relations.take(relations)
    )
    results = run.evaluate(data=other)
    assert results["test"]["mrr"] == pytest.approx(run.metrics["test"]["mrr"])
    assert "on other data" in results["protocol"]


def test_new_entities_need_an_inductive_model_and_are_the_only_candidates():
    table = to_pandas(tgkg.datasets.generate(seed=1))
    table[["subject", "object"]] = "new " + table[["subject", "object"]]
    other = tgkg.read_table(table)
    own = train("recurrence", data=other).metrics
    moved = shared_run("recurrence", "forecast").evaluate(data=table)
    assert moved["baseline"]["mrr"] == pytest.approx(own["test"]["mrr"])
    assert shared_run("trace", "forecast").evaluate(data=other)["test"]["mrr"] > 0.3
    for name, task in (("rpc", "forecast"), ("trace", "complete")):
        with pytest.raises(InputError, match=f"{other.num_entities} entities that {name} cannot score"):
            shared_run(name, task).evaluate(data=other)


def test_other_data_never_asks_what_training_saw():
    run = shared_run("trace", "complete")
    table = to_pandas(run.data)
    asked = run.ranks(data=table[::2])
    assert len(asked) and asked[FACT].merge(table[run.data.split < 2]).empty
    assert "that training saw" in run.evaluate(data=table[::2])["protocol"]
    forecaster = shared_run("trace", "forecast")
    with pytest.raises(InputError, match="No test fact is left"):
        forecaster.evaluate(data=to_pandas(forecaster.data).query("time < 12"))
    assert "optimistic" in forecaster.evaluate(data=tgkg.datasets.generate(snapshots=10, seed=1))["protocol"]


def shifting():
    """Each subject's object changes once, where training ends."""
    rows = [(f"s{s}", "r", f"o{(s + (time >= 48)) % 6}", time) for time in range(60) for s in range(6)]
    return tgkg.read_table(pd.DataFrame(rows, columns=FACT))


def test_online_training_learns_from_a_snapshot_only_after_ranking_it():
    latest = []

    class Watched(DistMult):
        def loss(self, batch, history):
            latest.append(max(int(batch.time.max()), int(history.time.max())))
            return super().loss(batch, history)

    run = train(Watched, data=shifting(), lr=0.1, epochs=3)
    before = run.model.e.weight.clone()
    latest.clear()
    online, frozen = run.evaluate(online=5), run.evaluate()
    assert latest == list(np.arange(48, 59).repeat(5))
    assert online["valid"]["by_time"][0] == frozen["valid"]["by_time"][0]
    assert online["test"]["mrr"] > frozen["test"]["mrr"] + 0.2
    assert "online: 5 passes" in online["protocol"]
    assert torch.equal(run.model.e.weight, before)
    assert (1 / run.ranks(online=5)["rank"]).mean() == pytest.approx(online["test"]["mrr"])
    with pytest.raises(InputError, match="single-step"):
        run.evaluate(online=1, multi_step=True)


@pytest.mark.parametrize("name", ["trace", "rpc", "regcn", "dage"])
def test_each_forecaster_trains_online(name):
    run = shared_run(name, "forecast")
    online = run.evaluate(online=1)
    assert online["valid"]["by_time"][0]["mrr"] == pytest.approx(run.metrics["valid"]["by_time"][0]["mrr"])
    assert online["test"]["calibration"] != run.metrics["test"]["calibration"]


def newer(data):
    """With names that sort first, so that every id moves, and one more early time."""
    table = to_pandas(data)
    added = [
        ("a g0", "q", "b g0", 3),
        ("a g0", "r0", "e1 g0", -1),
        ("e1 g0", "r0", "a g0", 20),
        ("e1 g0", "r0", "a g0", 21),
    ]
    return tgkg.read_table(pd.concat([table, pd.DataFrame(added, columns=FACT)]), task=data.task)


@pytest.mark.parametrize(("name", "task"), [case for case in CASES if case[0] != "recurrence"])
def test_a_warm_start_matches_rows_by_name(name, task):
    old = shared_run(name, task)
    new = tgkg.train(newer(old.data), init=old, epochs=0, progress=False, device="cpu")
    assert (new.name, new.model.settings.dim) == (name, 16)
    if name != "splime":  # whose predicates depend on the data
        before = old.embeddings("relations")
        pd.testing.assert_frame_equal(new.embeddings("relations").loc[before.index], before)
    if task == "complete" and name != "trace":
        before = old.embeddings()
        pd.testing.assert_frame_equal(
            new.embeddings().loc[before.index.intersection(new.data.entities.names)],
            before.loc[before.index.intersection(new.data.entities.names)],
        )
    if name == "ttemp":
        assert torch.equal(new.model.times[1:21], old.model.times)
    if name == "trace":
        assert torch.equal(new.model.words, old.model.words)
    learned = to_pandas(old.data)[old.data.split == 0]
    assert new.ranks()[FACT].merge(learned).empty


def test_a_width_that_equals_a_count_is_not_reordered():
    class Square(DistMult):
        def __init__(self, *args):
            super().__init__(*args)
            self.mix = torch.nn.Parameter(torch.randn(6, 6))

    old = train(Square, dim=6)
    renamed = to_pandas(old.data).replace({"r0": "z"})
    new = tgkg.train(renamed, init=old, epochs=0, progress=False).model
    assert torch.equal(new.mix, old.model.mix)
    assert torch.equal(new.r.weight[[0, 1, 3, 4]], old.model.r.weight[[1, 2, 4, 5]])


def test_a_chain_of_warm_starts_remembers_what_it_has_seen(tmp_path):
    first = shared_run("tcomplex", "complete")
    table = to_pandas(first.data)
    options = {"epochs": 0, "progress": False}
    second = tgkg.load(tgkg.train(table[200:], init=first, out=tmp_path, **options).path)
    third = tgkg.train(table[:200], init=second, **options)
    known = table[:200][table[:200][["subject", "object"]].isin(second.data.entities.names).all(axis=1)]
    for asked in (third.ranks(), second.ranks(data=known)):
        assert len(asked) and asked[FACT].merge(table[first.data.split == 0]).empty
    with pytest.raises(InputError, match="only one of the two has dates"):
        tgkg.train(table.assign(time=pd.to_datetime(table.time, unit="D")), init=first, **options)


def test_a_warm_start_goes_on_where_the_run_stopped(user):
    old = train("trace", data=write("ships.csv", *SHIPS), out="old", dim=8)
    user.runs("train ships.csv --init old --epochs 1 --out new")
    assert tgkg.load("new").record["log"][0]["loss"] < old.record["log"][0]["loss"]
    assert "--init differs" in user.is_refused("train ships.csv --epochs 1 --set dim=8 --out new --resume")
    train("trace", data="ships.csv", out="refit", dim=8, refit=True)
    assert "could test nothing" in user.is_refused("train ships.csv --init refit --out other")


@pytest.mark.parametrize("refit", [False, True])
def test_an_unfinished_run_opens_at_its_best_epoch_while_training_goes_on(refit, tmp_path):
    opened = []
    run = train(
        "trace",
        out=tmp_path,
        refit=refit,
        on_epoch=lambda _: opened.append(tgkg.load(tmp_path, unfinished=True)),
    )
    assert [len(one.record["log"]) for one in opened[:2]] == [1, 2]
    assert opened[0].metrics["protocol"].endswith("unfinished, after epoch 1")
    assert opened[-1].metrics["test"] == run.metrics["test"]
    assert tgkg.load(tmp_path, unfinished=True).path == run.path
    assert len(list(tmp_path.glob("data-*"))) == 2


def test_the_command_evaluates_a_stopped_run_and_leaves_it_alone(user):
    with pytest.raises(KeyboardInterrupt):
        train("trace", out="run", on_epoch=interrupt)
    before = contents()
    assert "--unfinished" in user.is_refused("evaluate run")
    assert "unfinished" in user.runs("evaluate run --unfinished --json")["protocol"]
    tgkg.load("run", unfinished=True).forecast()
    assert contents() == before


def test_a_warm_start_from_format_1_keeps_its_network(notices):
    old = tgkg.load(Path(__file__).with_name("format_1") / "trace-forecast")
    table = to_pandas(old.data)[FACT]
    table["time"] = pd.date_range("2024-01-01", periods=len(table))  # today's Trace would heed weekdays
    table["subject"] += " too"
    warm = tgkg.train(table, init=old, epochs=0, progress=False)
    assert torch.equal(warm.model.network.weigh.weight, old.model.network.weigh.weight)
    assert not [notice for notice in notices() if "start anew" in notice]
