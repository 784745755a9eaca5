"""Splits and features that a table or a graph brings."""

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import DistMult, train
from torch_geometric.data import Data, HeteroData, TemporalData
from torch_geometric.transforms import ToUndirected

import tgkg
from tgkg import InputError
from tgkg.data import History
from tgkg.io import from_pyg, from_temporal_data, to_pandas, to_temporal_data

DATA = tgkg.datasets.generate()
GRAPH = DATA.graph()
SPLIT = torch.bucketize(GRAPH.time, torch.tensor([10, 15]), right=True)
SIZES = [236, 111, 103]


def table(names=("train", "valid", "test"), header="split"):
    return to_pandas(DATA).assign(**{header: np.array(names)[SPLIT]})


@pytest.mark.parametrize("task", ["forecast", "complete"])
@pytest.mark.parametrize(
    ("names", "header"), [(("train", "valid", "test"), "split"), (("Training", " DEV", "Test"), "Set")]
)
def test_a_column_of_splits_is_used_and_saved(task, names, header, tmp_path, notices):
    table(names, header).sample(frac=1, random_state=0).to_csv(tmp_path / "facts.csv", sep=";", index=False)
    run = train("recurrence", data=tgkg.read_table(tmp_path / "facts.csv", task=task), out=tmp_path / "run")
    data = tgkg.load(run.path).data
    assert np.bincount(data.split).tolist() == SIZES
    assert tgkg.read_table(to_pandas(data), task=task).fingerprint == data.fingerprint
    assert not notices()


def test_a_fact_in_two_splits_counts_for_the_earlier_and_valid_may_be_missing():
    twice = pd.concat([table().head(5).assign(split="test"), table()])
    assert np.bincount(tgkg.read_table(twice, task="complete").split).tolist() == SIZES
    data = tgkg.read_table(table(("train", "train", "test")))
    assert (data.valid.time.unique().tolist(), len(data.test.time)) == ([13, 14], 103)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (("test", "valid", "train"), "overlap in time"),
        (("train", "tune", "test"), "'tune'"),
        (("train",) * 3, "some facts each"),
        ("abc", "fill it"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(names, cause, notices):
    assert np.bincount(tgkg.read_table(table(list(names))).split).tolist() == np.bincount(DATA.split).tolist()
    assert cause in notices()[0]


def graph(**attributes):
    return Data(edge_index=GRAPH.edge_index, edge_type=GRAPH.edge_type, time=GRAPH.time, **attributes)


def events(**attributes):
    return TemporalData(
        src=GRAPH.edge_index[0], dst=GRAPH.edge_index[1], t=GRAPH.time, rel=GRAPH.edge_type, **attributes
    )


MASKS = {"train_mask": SPLIT == 0, "val_mask": SPLIT == 1, "test_mask": SPLIT == 2}


@pytest.mark.parametrize(
    "read",
    [
        lambda: from_pyg(graph(split=SPLIT)),
        lambda: from_pyg(graph(part=SPLIT), time="time", split="part"),
        lambda: from_pyg(graph(), split=SPLIT),
        lambda: from_pyg(graph(**MASKS)),
        lambda: from_pyg(graph(), train=SPLIT == 0, valid=(SPLIT == 1).nonzero()[:, 0], test=SPLIT == 2),
        lambda: from_temporal_data(events(**MASKS)),
        lambda: from_pyg(
            **{name: events()[part == SPLIT] for part, name in enumerate(["train", "valid", "test"])}
        ),
    ],
)
def test_a_graph_keeps_its_ids_and_splits(read, notices):
    data = read()
    assert np.bincount(data.split).tolist() == SIZES
    assert np.array_equal(data.facts.triple, DATA.facts.triple)
    assert not notices()


def test_what_a_graph_has_besides_is_named_and_mistakes_are_refused(notices):
    assert from_pyg(graph(y=GRAPH.time, num_nodes=50)).num_entities == 50
    assert notices() == ["These attributes of the graph are not used: y."]
    for call, message in [
        (lambda: from_pyg(graph(), time="when"), "needs `when`"),
        (lambda: from_pyg(graph(when=GRAPH.time / 3), time="when"), "whole number"),
        (lambda: from_pyg(graph(x=torch.ones(5, 2))), "5 rows"),
        (lambda: from_pyg(graph(), train=SPLIT < 2, test=SPLIT > 0), "another split"),
        (lambda: from_pyg(graph(split=SPLIT + 1)), "0, 1 or 2"),
        (lambda: from_pyg(DATA), "not a TemporalDataset"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_a_heterogeneous_graph_is_numbered_as_pyg_does():
    hetero = HeteroData()
    hetero["user"].x, hetero["film"].x = torch.rand(3, 2), torch.rand(4, 3)
    for kind, edges in {
        ("user", "likes", "film"): [[0, 2], [3, 1]],
        ("user", "likes", "user"): [[1], [0]],
        ("film", "cites", "film"): [[2], [0]],
    }.items():
        hetero[kind].edge_index = torch.tensor(edges)
    hetero["user", "likes", "film"].edge_attr = torch.tensor([[5.0], [6.0]])
    for store, time in zip(hetero.edge_stores, ([0, 1], [2], [3]), strict=True):
        store.time = torch.tensor(time)
    data, expected = from_pyg(hetero), hetero.to_homogeneous(edge_attrs=["time"])
    for key in ("edge_index", "edge_type", "time", "x"):
        assert torch.equal(data.graph()[key], expected[key])
    assert data.named(0) == {
        "subject": "user:0",
        "relation": "user__likes__film",
        "object": "film:3",
        "time": 0,
    }
    assert (data.relations[2], data.facts.edge_attr[:, 0].tolist()) == ("cites", [5, 6, 0, 0])


def test_an_undirected_graph_gives_no_test_fact_away(notices):
    hetero = HeteroData()
    for kind in (("user", "buys", "item"), ("user", "knows", "user")):
        hetero[kind].edge_index, hetero[kind].time = torch.randint(40, (2, 100)), torch.arange(100)
    hetero["user"].num_nodes = hetero["item"].num_nodes = 40
    undirected = tgkg.io.to_networkx(DATA).to_undirected()
    for data in (
        from_pyg(ToUndirected(reduce="min")(hetero), task="complete"),
        tgkg.io.from_networkx(undirected, task="complete"),
    ):
        pairs = [
            {(frozenset([s, o]), r, t) for s, r, o, t in zip(*part.triple, part.time, strict=True)}
            for part in map(data.part, ("train", "test"))
        ]
        assert not pairs[0] & pairs[1]
    assert "Left out rev_buys" in notices()[0]


def featured(later=0):
    """Each fact's features spell it out, and each entity's is its id."""
    shuffled = GRAPH.select(torch.randperm(GRAPH.num_edges))
    edge_index, time = shuffled.edge_index + later, shuffled.time + later
    edge_attr = torch.stack([edge_index.sum(0), time], 1).float()
    return from_pyg(
        Data(
            torch.arange(30.0 + later)[:, None],
            edge_index,
            edge_attr,
            time=time,
            edge_type=shuffled.edge_type,
        )
    )


class Reading(DistMult):
    inductive = True

    def score(self, s, r, t, history):
        assert history.x[:, 0].tolist() == list(range(history.num_entities))
        return history.x.T * self.r(r)[:, :1] + history.edge_attr[history.time < t[0]].sum() / 1e4


def test_features_follow_their_facts_and_entities_everywhere(tmp_path):
    def assert_aligned(history):
        assert torch.equal(
            history.edge_attr, torch.stack([history.subject + history.object, history.time], 1).float()
        )

    data = featured()
    assert torch.equal(data.train.edge_attr[:, 1], data.train.time.float())
    assert torch.equal(from_temporal_data(to_temporal_data(data)).test.edge_attr, data.test.edge_attr)
    assert_aligned(History.of(data, "valid").before(17))
    train(Reading, data=data, out=tmp_path)
    run = tgkg.load(tmp_path, Reading)
    run.update(featured(later=2), remove=to_pandas(data).head(3))
    assert len(run.predict("31", "0", top=32)) == 32
    assert_aligned(tgkg.load(tmp_path, Reading).predictor.history)
    run.update(remove=to_pandas(data).tail(3))
    run.update(undo=True)
    assert_aligned(run.predictor.history)
    with pytest.raises(InputError, match="has edge_attr, and these facts have none"):
        run.update(to_pandas(data).head(1).assign(time=20))
    with pytest.raises(InputError, match="features differ"):
        train(Reading, data=from_pyg(graph()), out=tmp_path, resume=True)


def test_a_model_that_reads_no_features_says_so(notices):
    run = train("recurrence", data=featured())
    assert notices() == ["recurrence reads no x or edge_attr. Your own model can."]
    run.update(pd.DataFrame({"subject": ["new"], "relation": "0", "object": "1", "time": 20}))
    assert run.retrain(progress=False).data.x.shape == (run.data.num_entities, 1)
