import io
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import torch
from hypothesis import example, given, strategies
from matplotlib.figure import Figure
from tiny import CASES, shared_run, train

import tgkg
from tgkg import analysis
from tgkg.analysis.reports.drawing import label
from tgkg.analysis.reports.samples import sample_predictions
from tgkg.data import History
from tgkg.data.facts import TEST
from tgkg.datasets import generate
from tgkg.run import Run


@pytest.mark.parametrize(("name", "task"), CASES)
def test_every_model_has_pictures(name, task):
    run = train("regcn", rcu=True, epochs=0) if name == "regcn" else shared_run(name, task)
    assert len(analysis.pictures(run)) >= {"terdy": 4, "ttemp": 2}.get(name, 1)


def test_parts_that_are_off_have_no_picture():
    assert analysis.pictures(shared_run("regcn", "forecast")) == []


def test_a_picture_of_another_method_is_refused():
    with pytest.raises(tgkg.InputError, match="shows a TeRDy, but the run's model is recurrence"):
        analysis.relation_spectra(shared_run("recurrence", "forecast"))


@pytest.mark.filterwarnings("ignore:Glyph", "ignore:Matplotlib currently")
@given(strategies.text(strategies.sampled_from("$\\_^{}<&a東"), min_size=1, max_size=12))
@example(r"$\frac$")
def test_labels_are_drawn_literally(name):
    figure, image = Figure(), io.StringIO()
    figure.text(0, 0, label(name))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, format="svg")
    assert ElementTree.fromstring(image.getvalue()).find(".//{*}text").text.strip() == name


@pytest.mark.parametrize("intervals", [False, True])
def test_the_timeline_counts_every_fact_in_its_split(intervals):
    data = generate(snapshots=500, intervals=intervals)
    bars = analysis.facts_over_time(data).axes[0].containers
    assert [sum(part.datavalues) for part in bars] == np.bincount(data.split).tolist()


def test_a_stray_date_does_not_squeeze_the_timeline():
    data = generate(task="complete")
    data.facts.time[-1] = 9999
    axes = analysis.facts_over_time(data).axes[0]
    assert axes.get_xlim()[1] < 21
    assert sum(sum(part.datavalues) for part in axes.containers) == len(data.facts)


def test_charts_show_the_stored_metrics():
    run = shared_run("trace", "forecast")
    by_relation, over_time = (
        draw([run]).axes[0] for draw in (analysis.mrr_by_relation, analysis.mrr_over_time)
    )
    names = [text.get_text() for text in by_relation.get_yticklabels()]
    for key, bars, line in zip(("test", "baseline"), by_relation.containers, over_time.lines, strict=True):
        stored = run.metrics[key]
        assert list(bars.datavalues) == [stored["by_relation"][name]["mrr"] for name in names]
        assert list(line.get_ydata()) == [period["mrr"] for period in stored["by_time"]]


def test_the_measured_decay_of_the_baseline_is_its_known_one():
    run = train("recurrence")
    run.model.scale.fill_(15.0)
    ages, change = analysis.decay_by_relation(run).axes[0].lines[0].get_data()
    assert change == pytest.approx(-(ages - 1) / 15, abs=0.01)


def test_the_timeline_shows_the_fitted_cuts():
    run = train("splime", bin_size=20, shrink=2)
    axes = analysis.cuts_timeline(run).axes[0]
    for name, row in zip(axes.get_yticklabels(), axes.collections, strict=True):
        cuts = run.model.cuts()[run.data.relations.find(name.get_text())].tolist()
        assert cuts
        assert [path.vertices[:, 0].min() for path in row.get_paths()[1:]] == cuts


def test_periodic_choices_are_the_models():
    run = train("rpc", window=5, epochs=0)
    assert len(analysis.pictures(run)) == 2
    chosen = run.model.periodic_choices(18, History.of(run.data))["entities"].steps
    points = analysis.periodic_choices(run).axes[0].collections[0].get_offsets()
    assert [round(time - back) for time, back in points if time == 18] == chosen


def test_a_sample_forecast_is_what_predict_gives():
    run = shared_run("trace", "forecast")
    for fact, rank, answers in sample_predictions(run):
        table = run.predict(fact["subject"], fact["relation"], time=fact["time"], top=30, explain=True)
        assert [answer.name for answer in answers] == list(table.object[:3])
        assert answers[0].probability == pytest.approx(table.probability[0])
        assert [part["facts"] for part in answers[0].reasons] == [
            part["facts"] for part in table.evidence[0][:2]
        ]
        assert table.object[rank - 1] == fact["object"]


def test_a_sample_completion_does_not_read_its_own_answer():
    run = shared_run("recurrence", "complete")
    objects = np.where(run.data.split == TEST, 29, run.data.facts.object)
    changed = replace(run.data, facts=replace(run.data.facts, object=objects, split=run.data.split))
    other = Run(run.model, changed, run.record, torch.device("cpu"))
    assert [s.answers for s in sample_predictions(other)] == [s.answers for s in sample_predictions(run)]
