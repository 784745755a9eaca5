"""What every registered model must do."""

import importlib
import inspect
import pkgutil
import shutil
from dataclasses import fields, replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from tiny import CASES, Popularity, exactly, shared_run, train
from torch._inductor import compile_fx

import tgkg
from tgkg import devices
from tgkg.data import History
from tgkg.evaluation import Evaluator
from tgkg.models import MODELS, Model, model_class
from tgkg.models.registry import choose_settings, presets

WITHOUT_BLOCKS = ("rpc", "regcn", "dage", "recurrence")
every_case = pytest.mark.parametrize(("name", "task"), CASES)


def scores_of(run, data, time, count=12):
    """Scores of fixed queries, with the history that an evaluation of ``data`` gives."""
    subject, relation = torch.arange(count), torch.arange(count) % 6
    with torch.no_grad():
        return run.model.score(subject, relation, torch.full((count,), time), Evaluator(data).history)


def with_other_objects(data, changed):
    objects = np.where(changed, (data.facts.object + 7) % data.num_entities, data.facts.object)
    return replace(data, facts=replace(data.facts, object=objects, split=data.split))


def test_no_model_is_missing_from_the_registry():
    for module in pkgutil.walk_packages(tgkg.models.__path__, "tgkg.models."):
        importlib.import_module(module.name)

    def leaves(kind):
        children = [child for child in kind.__subclasses__() if child.__module__.startswith("tgkg.")]
        return set().union(*map(leaves, children)) or {kind}

    assert {kind.__name__ for kind in leaves(Model) - set(map(model_class, MODELS))} == {"Average"}


def test_every_file_of_presets_belongs_to_a_model():
    files = set(Path(tgkg.models.__path__[0]).rglob("*.toml"))
    assert files <= {Path(inspect.getfile(model_class(name))).with_suffix(".toml") for name in MODELS}
    assert len(files) == sum(len(presets(model_class(name))) > 1 for name in MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_presets_and_search_spaces_name_real_settings(name):
    kind = model_class(name)
    for preset in presets(kind):
        assert isinstance(choose_settings(kind, None, preset, {}), kind.settings_class)
    assert set(kind.search_space) <= {field.name for field in fields(kind.settings_class)}


@every_case
def test_it_passes_the_checks_for_leaks_saving_and_resuming(name, task):
    assert {
        "future" if task == "forecast" else "loss",
        "held-out facts",
        "batch",
        "save and load",
        "resume",
    } <= set(tgkg.check_model(name, task=task, dim=16))


@pytest.mark.parametrize("name", [name for name, task in CASES if task == "forecast"])
def test_a_forecast_reads_the_last_snapshot(name):
    run = shared_run(name, "forecast")
    other = with_other_objects(run.data, run.data.facts.time == 17)
    assert not torch.equal(scores_of(run, other, 18), scores_of(run, run.data, 18))


@pytest.mark.parametrize("task", ["forecast", "complete"])
def test_no_history_that_a_model_is_given_leads_to_the_data_set(task):
    seen = []

    class Prying(Popularity):
        tasks = (task,)

        @classmethod
        def build(cls, settings, history):
            seen.append(history.data)
            return super().build(settings, history)

        def score(self, subject, relation, time, history):
            seen.append(history.data)
            return super().score(subject, relation, time, history)

    train(Prying, task, epochs=1).predict("e0 g0", "r0", time=3)
    assert set(seen) == {None}


@pytest.mark.parametrize(("name", "task"), [case for case in CASES if case[0] not in WITHOUT_BLOCKS])
def test_scoring_in_blocks_of_candidates_changes_nothing(name, task, monkeypatch):
    run = shared_run(name, task)
    whole = scores_of(run, run.data, 18)
    monkeypatch.setattr(devices, "CPU", replace(devices.CPU, candidate_block=7))
    with mock.patch.object(F, "linear", wraps=F.linear) as linear:
        torch.testing.assert_close(scores_of(run, run.data, 18), whole)
    assert [len(call.args[1]) for call in linear.call_args_list].count(7) >= run.data.num_entities // 7


@every_case
def test_a_run_loads_and_answers_any_blank(name, task, tmp_path):
    run = shared_run(name, task)
    tgkg.Run(run.model, run.data, run.record, run.device).save(tmp_path / "first")
    loaded = tgkg.load((tmp_path / "first").rename(tmp_path / "moved"), device="cpu")
    assert loaded.evaluate() == run.metrics
    for query in [("e0 g0", "r1", None), (None, "r1", "e0 g0"), ("e0 g0", None, "e1 g0")]:
        answers = loaded.predict(*query, top=30)
        assert answers.equals(run.predict(*query, top=30))
        assert answers.probability.sum() == pytest.approx(1, abs=1e-4)
    assert loaded.predict("e0 g0", "r1", time=-5, top=30).probability.sum() == pytest.approx(1, abs=1e-4)


def losses(run):
    return [entry["loss"] for entry in run.record["log"]]


@pytest.mark.parametrize(("name", "task"), [case for case in CASES if case[0] != "recurrence"])
def test_training_in_bfloat16_agrees_with_the_plain_path(name, task, monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(devices, "CPU", replace(devices.CPU, kernel_per_size=False))
    tuned, plain = (train(name, task, tuned=tuned) for tuned in (True, False))
    assert losses(tuned) != losses(plain), "bfloat16 was not used"
    assert losses(tuned) == pytest.approx(losses(plain), rel=0.03)
    assert tuned.metrics["valid"]["mrr"] == pytest.approx(plain.metrics["valid"]["mrr"], abs=0.05)


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("name", ["ttemp", "rpc", "dage"])
def test_training_with_inductor_agrees_with_the_plain_path(name, monkeypatch):
    """One model of each family that compiles."""
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: False)
    options = exactly(name) | ({"layers": 1} if name == "dage" else {})
    torch.compiler.reset()
    with mock.patch.object(compile_fx, "compile_fx", wraps=compile_fx.compile_fx) as inductor:
        compiled = train(name, compile="always", **options)
    assert inductor.called
    assert compiled.record["compiled"]
    assert losses(compiled) == pytest.approx(losses(train(name, tuned=False, **options)), rel=1e-3)


@every_case
def test_training_beats_chance_on_points_and_intervals(name, task):
    chance = np.mean(1 / np.arange(1, 31))
    for intervals in (False, True):
        data = tgkg.datasets.generate(task=task, intervals=intervals)
        assert train(name, data=data, epochs=4, batch_size=64).metrics["test"]["mrr"] > 2 * chance


@every_case
def test_the_smallest_table_trains(name, task):
    import pandas as pd

    table = pd.DataFrame({"subject": list("abc"), "relation": "r", "object": list("bca"), "time": [1, 2, 3]})
    assert train(name, data=tgkg.read_table(table, task=task)).metrics["test"]["queries"] == 2


@every_case
def test_the_size_of_a_step_does_not_matter(name, task):
    data = shared_run(name, task).data
    in_hours = replace(data, facts=replace(data.facts, time=data.facts.time * 24 + 1_400_000_000))
    runs = [train(name, data=part, tuned=False, epochs=1) for part in (data, in_hours)]
    assert runs[0].metrics["test"]["mrr"] == pytest.approx(runs[1].metrics["test"]["mrr"], abs=2e-3)


def test_recurrence_by_hand():
    facts = tgkg.data.Facts(
        *np.array([(0, 0, 1, 0), (0, 0, 1, 1), (0, 0, 2, 3), (4, 0, 3, 3), (0, 0, 4, 4)]).T
    )
    history, kind = History(facts, list("abcde"), 1), model_class("recurrence")
    model, query = kind(kind.settings_class(), 5, 2), torch.tensor([[0], [0], [4]])
    model.scale.fill_(1e4)
    assert model.score(*query, history)[0].argsort(descending=True)[:3].tolist() == [1, 2, 3]
    model.scale.fill_(1.0)
    scores = model.score(*query, history)[0]
    assert scores[1:3].exp().tolist() == pytest.approx([np.exp(-3) + np.exp(-2), 1], abs=2e-3)
    assert scores[0] == scores[4] < scores[3]


def test_recurrence_on_icews14s(benchmark_data):
    test = tgkg.train(benchmark_data("ICEWS14s", "forecast"), "recurrence").metrics["test"]
    assert test["queries"] == 14_742
    assert 0.36 < test["mrr"] < 0.38
