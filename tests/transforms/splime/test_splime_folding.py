"""Cleaning, filters, names, files and the PyG interface."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn.kge import DistMult
from torch_geometric.transforms import Compose

from tgkg.data import UNKNOWN, Calendar, Facts, TemporalDataset, Vocabulary
from tgkg.datasets import generate
from tgkg.errors import InputError
from tgkg.transforms import SpliMe, TimeBins
from tgkg.transforms.splime import Folding

DAY = 86_400


def dataset(rows, entities="abcd", relations=("r",), **options):
    """From rows of subject, relation, object, start, end and split."""
    facts = Facts(*np.array(rows).T)
    return TemporalDataset(facts, Vocabulary(entities), Vocabulary(relations), task="complete", **options)


def named(triples, split):
    rows = zip(*triples.part(split).triple, strict=True)
    return [(triples.entities[s], triples.predicates[p], triples.entities[o]) for s, p, o in rows]


def fold(data, method="timestamp", **options):
    return Folding(method, **{"bin_size": 1, "filter": "none"} | options).fit(data).apply(data)


def test_a_case_worked_by_hand():
    rows = [
        (0, 0, 1, 1998, 2005, 0),
        (2, 0, 1, 2004, 2009, 0),
        (0, 0, 2, 1900, 2003, 1),
        (3, 1, 2, 2050, 2050, 2),
    ]
    data = dataset(rows, relations=["<playsFor>", "owns"])
    folding = Folding("timestamp", bin_size=1).fit(data)
    triples = folding.apply(data)
    periods = ["1998", "1999-2004", "2005", "2006-2009"]
    assert triples.predicates.names == [*(f"playsFor[{p}]" for p in periods), "owns[1998-2009]"]
    assert [cuts.tolist() for cuts in folding.cuts()] == [[1999, 2005, 2006], []]
    assert triples.rows.relation.tolist() == [0, 1, 2, 1, 2, 3, 0, 1, 4]
    assert triples.rows.row.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 3]
    assert triples.summary()["rows"] == {"train": 6, "valid": 2, "test": 1}


def test_held_out_facts_shape_nothing_unless_asked():
    data = generate(task="complete", intervals=True)
    data = replace(data, facts=replace(data.facts, split=data.split))
    shift = 50 * (data.split > 0)
    moved = replace(data, facts=replace(data.facts, time=data.facts.time + shift, end=data.facts.end + shift))

    def cuts(data, **options):
        return [own.tolist() for own in Folding(bin_size=10).fit(data, **options).cuts()]

    assert cuts(data) == cuts(moved)
    assert cuts(data, on="all") != cuts(moved, on="all")


def test_default_cleaning_fills_from_the_fit_set_and_reports_reversed_facts(caplog):
    rows = [
        (0, 0, 1, 10, 20, 0),
        (0, 0, 2, UNKNOWN, UNKNOWN, 0),
        (0, 0, 3, 20, 10, 0),
        (1, 0, 2, 99, UNKNOWN, 1),
        (1, 0, 3, UNKNOWN, 1, 2),
    ]
    triples = fold(dataset(rows))
    assert triples.predicates.names == ["r[10]", "r[11-20]"]
    assert triples.rows.row.tolist() == [0, 0, 1, 1, 3, 4]
    assert triples.rows.relation.tolist() == [0, 1, 0, 1, 1, 0]
    assert triples.dropped == {"end before start": 1}
    assert "1 of 5 facts: end before start" in caplog.text


def test_only_a_preset_cleans_as_the_benchmark_does():
    rows = [
        (0, 0, 1, 2000, UNKNOWN, 0),
        (0, 0, 2, 1900, 2000, 0),
        (1, 0, 2, 2018, UNKNOWN, 1),
        (1, 0, 3, 5, 5, 2),
    ]
    data = dataset(rows)
    data = replace(data, facts=replace(data.facts, partial=np.array([False, True, False, False])))
    benchmark = replace(data, name="YAGO11k")
    assert fold(data).dropped == fold(benchmark, preset="default").dropped == {}
    for triples in (fold(benchmark), fold(data, preset="YAGO11k")):
        assert triples.dropped == {"partly known year": 1, "end before start": 1}
        assert triples.predicates.names == ["r[2000]", "r[2001-2017]"]


@pytest.mark.parametrize(
    ("filter_", "kept"),
    [("none", range(8)), ("intra", [0, 2, 3, 5, 7]), ("inter", [0, 1, 3, 4, 5, 6]), ("both", [0, 3, 5])],
)
def test_leakage_filters(filter_, kept):
    answers = [(1, 0), (1, 0), (1, 1), (2, 1), (2, 1), (2, 2), (2, 2), (1, 2)]
    data = dataset([(0, 0, answer, time, time, split) for time, (answer, split) in enumerate(answers)])
    triples = fold(data, "vanilla", filter=filter_)
    assert triples.rows.row.tolist() == list(kept)
    counts = {name: list(removed.values()) for name, removed in triples.leakage.items()}
    assert counts == {"intra": [1, 1, 1], "inter": [0, 1, 1], "both": [1, 2, 2]}


@pytest.mark.parametrize(
    ("calendar", "moments", "names"),
    [
        (Calendar(), (-50, 7), ["r[-50]", "r[-49..7]"]),
        (Calendar(length=10), (1995, 2011), ["r[1990-1999]", "r[2000-2019]"]),
        (Calendar("second", DAY), (0, 40 * DAY), ["r[1970-01-01]", "r[1970-01-02..1970-02-10]"]),
        (Calendar("month"), (0, 70 * DAY), ["r[1970-01]", "r[1970-02..1970-03]"]),
        (Calendar("month", 12, 6), (0, 800 * DAY), ["r[1970]", "r[1971-1972]"]),
        (Calendar("second", 60), (0, 0), ["r[1970-01-01T00:00:00..1970-01-01T00:00:59]"]),
    ],
)
def test_names_follow_the_calendar(calendar, moments, names):
    data = dataset([(0, 0, 1, *moments, split) for split in range(3)], calendar=calendar)
    assert fold(data).predicates.names == names


@pytest.mark.parametrize("method", ["vanilla", "timestamp"])
@pytest.mark.parametrize("relations", [["r", "r[0]", "<r>"], ["a\tb", "r_inverse", '"']])
def test_files_load_as_pykeen_reads_them(tmp_path, method, relations):
    entities = ["NA", "007", "a\tb", "a b", "a\nb", "a\rb", '"a', 'a "b"', " é", "#a"]
    rows = [(n, n % 3, 9 - n, 0, n % 2, split) for n in range(10) for split in range(3)]
    triples = fold(dataset(rows, entities, relations), method)
    assert len(set(triples.predicates.names)) == triples.num_predicates
    assert not any(name.endswith("_inverse") for name in triples.predicates.names)
    for file in triples.write(tmp_path / "out"):
        table = pd.read_csv(file, sep="\t", dtype=str, header=None, keep_default_na=False, encoding="utf-8")
        assert list(table.itertuples(index=False, name=None)) == named(triples, file.stem)


def test_files_are_replaced_only_when_asked(tmp_path):
    triples = fold(generate(task="complete"))
    (tmp_path / "test.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        triples.write(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    with pytest.raises(InputError, match="Cannot write"):
        triples.write(tmp_path / "test.txt")
    assert set(triples.write(tmp_path, overwrite=True)) == set(tmp_path.iterdir())
    assert len((tmp_path / "test.txt").read_text().splitlines()) == len(triples.part("test"))


def test_the_data_set_of_rows_keeps_what_train_knows():
    rows = [
        (1, 1, 2, 0, 0, 0),
        (2, 1, 3, 0, 0, 0),
        (0, 1, 2, 0, 0, 1),
        (3, 1, 1, 0, 0, 1),
        (1, 0, 3, 0, 0, 2),
    ]
    data = fold(dataset([*rows, (2, 1, 1, 0, 0, 2)], relations="qr"), "vanilla").to_dataset()
    assert (data.entities.names, data.relations.names) == (["b", "c", "d"], ["r"])
    assert data.valid.edge_index.tolist() == [[2], [0]]
    assert data.test.edge_index.tolist() == [[1], [0]]
    assert data.dropped == {"entity or predicate not in train": 2}


@pytest.mark.parametrize("task", ["complete", "forecast"])
@pytest.mark.parametrize("intervals", [False, True])
def test_graphs_and_data_sets_give_the_same_rows(task, intervals):
    data = generate(task=task, intervals=intervals)
    options = {"method": "split-count", "bin_size": 10, "filter": "none"}
    triples = SpliMe(**options).fit(data).apply(data)
    before = data.test.clone()
    graph = Compose([SpliMe(**options).fit(data.train)])(data.test)
    head, predicate, tail = triples.tensors("test")
    assert graph.edge_index.equal(torch.stack([head, tail])) and graph.edge_type.equal(predicate)
    assert graph.num_relations == triples.num_predicates == 2 * data.num_relations
    assert graph.time.equal(before.time[graph.edge_source])
    assert data.test.edge_type.equal(before.edge_type)
    model = DistMult(triples.num_entities, triples.num_predicates, 4)
    assert model.loss(*next(iter(model.loader(head, predicate, tail, batch_size=8)))).isfinite()


def test_plain_and_empty_graphs():
    time = torch.tensor([3, 5, 9])
    graph = Data(edge_index=torch.tensor([[0, 1, 2], [1, 2, 0]]), edge_type=time * 0, time=time, num_nodes=3)
    transform = SpliMe("timestamp", bin_size=1).fit(graph)
    assert transform.apply(graph).edge_type.tolist() == [0, 1, 2]
    empty = Data(edge_index=graph.edge_index[:, :0], edge_type=time[:0], time=time[:0], num_nodes=3)
    assert transform(empty).edge_index.shape == (2, 0)
    assert TimeBins(2).fit(graph).apply(graph).time.tolist() == [0, 0, 1]
    assert graph.time.tolist() == [3, 5, 9]
    graph.edge_type = time
    with pytest.raises(InputError, match="Relation 9 is unknown"):
        transform(graph)


def test_time_bins_are_those_of_splime():
    data = generate(task="complete", intervals=True)
    bins, graph = Folding(bin_size=60).fit(data).segments.bins, TimeBins(60).fit(data)(data.test)
    assert 1 < len(bins) < 20
    assert graph.end_time.tolist() == bins.of(data.part("test").end).tolist()


@pytest.mark.parametrize("transform", [SpliMe(), TimeBins()], ids=type)
def test_a_transform_never_fits_itself(transform):
    with pytest.raises(InputError, match="not fitted"):
        transform(generate().test)


def test_one_bin_is_reported(caplog):
    assert fold(generate(facts=100, task="complete"), bin_size=300).num_predicates == 3
    assert "one time bin" in caplog.text
