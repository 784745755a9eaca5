import base64
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd
import pytest
from tiny import shared_run, train

import tgkg
from tgkg.analysis import report
from tgkg.analysis.reports import reporting
from tgkg.cli import main
from tgkg.data.vocabulary import Vocabulary
from tgkg.datasets import generate

ODD = ["</script><img src=x>{{7*7}}", r"_$\frac$ 東京 & مصر", "long\x01\n" * 200]


class Page(HTMLParser):
    """A report's text and tags, and the texts in each image."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.images = "", set(), {}
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            image = dict(attributes)
            kind, content = image["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            texts = ElementTree.fromstring(base64.b64decode(content)).findall(".//{*}text")
            self.images[image["alt"]] = [text.text.strip() for text in texts]

    def handle_data(self, data):
        self.text += data


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("task", "names"), [("forecast", ["dage", "rpc"]), ("complete", ["terdy", "splime"])]
)
def test_odd_names_stay_text_in_an_average_on_intervals(tmp_path, task, names):
    entities = Vocabulary([f"{ODD[number % 3]}{number}" for number in range(12)])
    data = generate(120, 12, snapshots=10, task=task, intervals=True)
    data = replace(data, entities=entities, relations=Vocabulary(ODD))
    run = tgkg.average([train(name, data=data, epochs=1) for name in names], tmp_path / "<i>$a^$")
    page = Page(report(run))
    assert not page.tags & {"script", "link", "iframe", "a"}
    assert all(name in page.text for name in [*ODD, "<i>$a^$"])
    assert {*ODD[:2], "<i>$a^$"} <= set(page.images["MRR by relation"])
    members = {title.split(":")[0] for title in page.images if title.startswith("Member")}
    assert members == {f"Member 1, {names[0]}", f"Member 2, {names[1]}"}


def test_runs_on_different_data_show_their_stored_metrics(tmp_path):
    tiny = tgkg.read_table(
        pd.DataFrame({"subject": "a", "relation": "r", "object": "b", "time": [1, 2, 3]}), task="complete"
    )
    small = generate(facts=100)
    refitted, updated = train("trace", data=small, epochs=1, refit=True), train("recurrence", data=small)
    updated.update(generate(entities=40, relations=4, snapshots=30, seed=1))
    refitted.record["metrics"]["test"]["mrr"] = 0.98765
    page = Page(report([refitted, train("ttemp", data=tiny), updated], tmp_path / "new" / "page.html"))
    assert page.text.count("Forecasting") == page.text.count("Completion") == 1
    assert "0.988" in page.text
    assert "trace was refitted" in page.text
    assert "added to recurrence" in page.text
    assert {"Learning curves", "Calibration", "Decay by relation"} <= page.images.keys()


def test_a_users_file_is_never_replaced_unasked(tmp_path, monkeypatch, capsys):
    def command(*arguments, status=0):
        with pytest.raises(SystemExit, match=str(status)):
            main(["report", *map(str, arguments)])
        return capsys.readouterr()

    pages = iter(["first", "second", "third", "fourth"])
    monkeypatch.setattr(reporting, "render", lambda *runs: next(pages))
    run = tmp_path / "run"
    train("recurrence", out=run)
    own = run / "report.html"
    assert command(run).out == command(run).out == f"{own}\n"
    assert own.read_text().startswith("second")
    own.write_text(edited := "My notes. " + own.read_text())
    assert command(run).out == f"{run / 'report-2.html'}\n"
    assert "--overwrite" in command(run, "--out", own, status=2).err
    assert "is a folder" in command(run, "--out", run, "--overwrite", status=2).err
    assert "no run in" in command(tmp_path, status=2).err
    assert own.read_text() == edited
    command(run, "--out", own, "--overwrite")
    assert own.read_text().startswith("fourth")


def test_a_report_is_the_same_each_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = shared_run("recurrence", "forecast")
    assert report(run).read_bytes() == report(run, "again.html").read_bytes()
