import itertools
import json
import shlex
import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import train

import tgkg
from tgkg.analysis import tune
from tgkg.analysis.tuning import trials
from tgkg.cli import main
from tgkg.data.facts import TEST, VALID
from tgkg.datasets import generate
from tgkg.models import MODELS, Model, model_class
from tgkg.models.registry import choose_settings
from tgkg.models.settings import Settings

optuna = pytest.importorskip("optuna")


@dataclass
class PopularSettings(Settings):
    epochs: int = 3
    poison: bool = False


class Popular(Model):
    """Learns each relation's usual answers."""

    settings_class = PopularSettings
    search_space = {"lr": (1e-4, 1.0), "batch_size": (2000, 4000)}  # noqa: RUF012
    tasks = ("complete", "forecast")

    def __init__(self, settings, num_entities, num_relations):
        super().__init__(settings, num_entities, num_relations)
        self.table = torch.nn.Parameter(torch.randn(num_relations, num_entities))

    def score(self, subject, relation, time, history):
        return self.table.index_select(0, relation) * (torch.nan if self.settings.poison else 1)


class Fragile(Popular):
    search_space = {"poison": [True, False]}  # noqa: RUF012


DATA = generate(task="complete")


def untimed(result):
    return [trial | {"seconds": None} for trial in result.trials]


def with_changed(data, split):
    """One split's facts take the queries of validation facts, with new answers: a filter would see that."""
    facts, rows, valid = data.facts, data.split == split, np.flatnonzero(data.split == VALID)
    columns = {name: column.copy() for name, column in facts.columns().items()}
    for name in ("subject", "relation", "time")[: 3 if data.task == "complete" else 2]:
        columns[name][rows] = columns[name][np.resize(valid, rows.sum())]
    columns["object"][rows] = np.arange(rows.sum()) % 7
    return replace(data, facts=replace(facts, **columns | {"split": data.split}))


def test_the_search_beats_the_preset_and_prunes():
    result = tune(DATA, Popular, trials=12)
    assert result.trials[0]["settings"] == {}
    assert result.valid_mrr == max(trial["valid_mrr"] for trial in result.trials)
    assert result.valid_mrr > result.trials[0]["valid_mrr"] + 0.05
    pruned = [trial for trial in result.trials if trial["state"] == "pruned"]
    assert pruned
    assert all(trial["epochs"] < 3 for trial in pruned)
    again = train(Popular, data=DATA, epochs=3, **result.settings)
    assert again.evaluate(filter_test=False)["valid"]["mrr"] == pytest.approx(result.valid_mrr)


@pytest.mark.parametrize(
    ("model", "task", "settings"),
    [("trace", "forecast", {}), ("tcomplex", "complete", {"steps_from": "all"})],
)
def test_test_facts_change_nothing(model, task, settings):
    def search(data):
        return untimed(tune(data, model, trials=2, epochs=1, dim=8, **settings))

    data = generate(facts=200, task=task)
    before = search(data)
    assert search(with_changed(data, TEST)) == before
    assert search(with_changed(data, VALID)) != before


@pytest.mark.parametrize("name", MODELS)
def test_every_search_space_gives_valid_settings(name):
    kind, study = model_class(name), optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for _ in range(10):
        drawn = trials.suggest(study.ask(), kind.search_space)
        settings = choose_settings(kind, None, None, drawn)
        assert {key: getattr(settings, key) for key in kind.search_space} == drawn


def test_fixed_settings_are_not_searched():
    result = tune(DATA, Popular, trials=3, lr="0.5")
    assert result.settings["lr"] == 0.5
    assert [list(trial["settings"]) for trial in result.trials] == [[], ["batch_size"], ["batch_size"]]


def test_a_diverged_trial_does_not_end_the_study():
    result = tune(DATA, Fragile, trials=6)
    poisoned = [trial["settings"].get("poison", False) for trial in result.trials]
    assert any(poisoned[:-1])
    assert [trial["state"] == "diverged" for trial in result.trials] == poisoned
    assert not result.settings.get("poison")
    with pytest.raises(tgkg.InputError, match=r"No trial gave a result.*NaN"):
        tune(DATA, type("Unchecked", (Popular,), {"skip_checks": True}), trials=2, poison=True)


def test_the_clock_stops_a_running_trial_and_resume_repeats_it(tmp_path, monkeypatch):
    unbroken = tune(DATA, Popular, trials=8, batch_size=4000)
    with monkeypatch.context() as patch:  # a second passes at each look at the clock
        clock = SimpleNamespace(monotonic=itertools.count().__next__)
        patch.setattr(trials, "time", clock)
        patch.setattr(tgkg.analysis.tuning.search, "time", clock)
        cut = tune(DATA, Popular, trials=8, timeout=10, out=tmp_path, batch_size=4000)
    assert [(trial["state"], trial["epochs"]) for trial in cut.trials] == [("complete", 3), ("stopped", 1)]
    resumed = tune(DATA, Popular, trials=8, out=tmp_path, resume=True, batch_size=4000)
    assert untimed(resumed) == untimed(unbroken)
    assert all(json.loads(line) for line in (tmp_path / "study.jsonl").read_text().splitlines())


def test_an_interrupted_study_resumes(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    tune(DATA, Popular, trials=2, out=tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Popular, "loss", interrupt)
        tune(DATA, Popular, trials=4, out=tmp_path, resume=True)
    resumed = tune(DATA, Popular, trials=4, out=tmp_path, resume=True)
    assert untimed(resumed) == untimed(tune(DATA, Popular, trials=4))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"resume": False}, "already holds a study"),
        ({"data": generate(task="complete", seed=1)}, "the data differs"),
        ({"model": "tcomplex"}, "model was Popular and is now tcomplex"),
        ({"epochs": 1}, "epochs was 3 and is now 1"),
        ({"model": "recurrence"}, "no setting left to tune"),
        ({"out": None}, "--resume needs --out"),
        ({"trials": 0}, "--trials"),
        ({"timeout": float("nan")}, "--minutes"),
    ],
)
def test_mistakes_are_refused(tmp_path, change, message):
    first = {"data": DATA, "model": Popular, "trials": 1, "out": tmp_path, "resume": True}
    tune(**first)
    with pytest.raises(tgkg.InputError, match=message):
        tune(**first | change)


def test_a_damaged_study_gets_a_message(tmp_path):
    (tmp_path / "study.jsonl").write_text("not\njson\n")
    with pytest.raises(tgkg.InputError, match="Cannot read the study"):
        tune(DATA, Popular, out=tmp_path, resume=True)


def test_without_optuna_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    monkeypatch.delitem(sys.modules, "tgkg.analysis.tuning.study", raising=False)
    with pytest.raises(tgkg.InputError, match="pip install optuna"):
        tune(DATA, Popular)


def test_the_printed_command_trains_the_best_trial(tmp_path, monkeypatch, capsys):
    def printed(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main([*arguments, "--json"])
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    data, file = generate(facts=200), "it's $my data.csv"
    table = pd.DataFrame(map(data.named, range(len(data.facts))))
    table.rename(columns={"subject": "who acts"}).to_csv(file, index=False)
    reader = ["--subject", "who acts", "--relation", "=met", "--header"]
    small = ["--model", "regcn", "--epochs", "1", "--set", "dim=8", "--set", "window=1", "--seed", "3"]
    study = printed("tune", file, *reader, *small, "--trials", "3", "--minutes", "60")
    assert (tmp_path / "runs/tune-regcn-1/study.jsonl").exists()
    assert printed(*shlex.split(study["command"])[1:])["valid"]["mrr"] == pytest.approx(study["valid_mrr"])
