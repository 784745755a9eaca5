import csv
import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import TemporalData
from torch_geometric.loader import TemporalDataLoader

import tgkg
from tgkg import InputError, read_table
from tgkg.datasets import generate

COLUMNS = ["subject", "relation", "object", "time", "end"]
TABLES = {
    "dates": [
        ("a", "r", "007", "-0043-03-15"),
        ("NA", "r", "a", "2024-01-01T10:00:00"),
        ("a", "s", "7", "1500-01-02"),
    ],
    "dated intervals": [
        ("a", "r", "b", "1500-01-02", None),
        ("b", "r", "c", None, "2020-05-06"),
        ("a", "r", "b", "2020-01-01", "2020-01-03"),
    ],
    "integer intervals": [
        ("a", "r", "b", -5, None),
        ("b", "r", "c", None, 7),
        ("c", "r", "a", 2**60 // 99, 3),
    ],
}


def named(data):
    return [data.named(row) for row in range(len(data.facts))]


@pytest.fixture(params=TABLES)
def data(request):
    rows = TABLES[request.param]
    return read_table(pd.DataFrame(rows, columns=COLUMNS[: len(rows[0])], dtype=object), task="complete")


def test_pandas_round_trip(data):
    assert named(read_table(tgkg.io.to_pandas(data), task="complete")) == named(data)


def test_networkx_round_trip(data):
    graph = tgkg.io.to_networkx(data)
    assert graph.number_of_edges() == 3
    assert named(tgkg.io.from_networkx(graph, task="complete")) == named(data)


def test_undirected_edges_count_both_ways():
    data = tgkg.io.from_networkx(nx.Graph([(1, 2, {"year": 2020})]), relation="=knows")
    assert [(fact["subject"], fact["object"]) for fact in named(data)] == [("1", "2"), ("2", "1")]


def test_temporal_data_round_trip():
    monthly = read_table(pd.DataFrame([("a", "r", "b", f"2024-0{month}-15") for month in (1, 2, 5)]))
    for data in (generate(), monthly):
        events = tgkg.io.to_temporal_data(data)
        assert sum(len(batch) for batch in TemporalDataLoader(events, batch_size=50)) == len(data.facts)
        back = tgkg.io.from_temporal_data(events, data.entities, data.relations.names, data.calendar)
        assert (named(back), back.fingerprint) == (named(data), data.fingerprint)


def test_foreign_temporal_data():
    nodes = torch.tensor([0, 4])
    data = tgkg.io.from_temporal_data(TemporalData(src=nodes, dst=nodes.flip(0), t=torch.tensor([1.0, 2.0])))
    assert (data.num_entities, data.num_relations, data.facts.subject.tolist()) == (5, 1, [0, 4])
    with pytest.raises(InputError, match="whole number"):
        tgkg.io.from_temporal_data(TemporalData(src=nodes, dst=nodes, t=torch.tensor([0.5, 1])))
    with pytest.raises(InputError, match="ids of entities"):
        tgkg.io.from_temporal_data(TemporalData(src=nodes, dst=nodes, t=nodes), entities=["a"])


def test_queries_keep_their_order_and_bad_rows(tmp_path):
    data = tgkg.datasets.generate()
    path = tmp_path / "queries.csv"
    path.write_text("My queries\n Subject ,RELATION,Time\nNA,r\n\n007\n,r,1\nKorea, South,r,2\n")
    rows = tgkg.io.read_queries(path, data, []).parts
    assert [[row[part] for part in ("subject", "relation", "time")] for row in rows] == [
        ["NA", "r", ""],
        ["007", "", ""],
        ["", "r", "1"],
        ["Korea", "South", "r,2"],
    ]
    frame = pd.DataFrame({"Subject": ["a", None], "time": [np.nan, 2024]})
    rows = tgkg.io.read_queries(frame, data, ["relation"]).parts
    assert rows == [{"subject": "a", "time": ""}, {"subject": "", "time": "2024"}]


def test_csv_holds_no_formulas():
    names = ["=1+1", "+x", "-x", "@x", "\t=x", " =x", "a\r=x", 'a "b"\r\nc', "plain"]
    frame = pd.DataFrame({"=name": pd.Categorical(names), "score": -1.5, "mixed": [-3, *["x"] * 8]})
    header, *rows = csv.reader(io.StringIO(tgkg.io.to_csv(frame), newline=""))
    assert header == ["'=name", "score", "mixed"]
    assert [row[0] for row in rows] == [f"'{name}" for name in names[:6]] + names[6:]
    assert rows[0][1:] == ["-1.5", "-3"]
    assert frame["=name"].tolist() == names
