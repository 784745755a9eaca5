from collections import Counter

import numpy as np
import pytest

from tgkg import InputError, describe, load_dataset
from tgkg.data import UNKNOWN


@pytest.fixture
def folder(tmp_path):
    def write(suffix=".txt", **files):
        for name, text in files.items():
            (tmp_path / f"{name}{suffix}").write_bytes(text.replace("|", "\t").encode())
        return tmp_path

    return write


def named(data):
    return [tuple(data.named(row).values()) for row in range(len(data.facts))]


def test_regcn_layout_keeps_rows_and_ids(folder):
    data = load_dataset(
        folder(
            train="2  |1 |0|0 |0\r\n2  |1 |0|0 |0\r\n",
            valid="0|0|10|24|0\n",
            test="10|0|2|48|0\n",
            stat="12|2|0",
            entity2id='Găgăuzia\xa0|10\n"Nick" X|0|1913-##-##\nChina|2\n',
            relation2id="2\nb|1\na|0\n",
        )
    )
    assert named(data) == [("China", "b", '"Nick" X', 0)] * 2 + [
        ('"Nick" X', "a", "Găgăuzia\xa0", 24),
        ("Găgăuzia\xa0", "a", "China", 48),
    ]
    assert (data.task, data.name, data.num_entities) == ("forecast", None, 12)
    assert (data.facts.subject.tolist(), data.split.tolist()) == ([2, 2, 0, 10], [0, 0, 1, 2])


def test_new_facts_may_use_ids_or_names(folder):
    path = folder(train="0|0|1|0", valid="0|0|1|1", test="0|0|1|2", entity2id="a|0\nb|1", new="1|0|a|3")
    data = load_dataset(path)
    assert named(data.extended(load_dataset(path / "new.txt", **data.reader)))[-1] == ("b", "0", "a", 3)


@pytest.mark.parametrize("test_time", [20, 5])
def test_valid_is_carved_out_of_train(folder, test_time):
    train = "".join(f"{time}|0|1|{time}\n" for time in range(20))
    data = load_dataset(folder(train=train, test=f"0|0|1|{test_time}\n"))
    assert np.bincount(data.split).tolist() == [18, 2, 1]
    assert data.task == ("forecast" if test_time == 20 else "complete")
    assert data.facts.subject[:20].tolist() == list(range(20))


def test_tkbc_layout(folder):
    path = folder(
        "", train="\ufeffA, B|r|C|2014-05-13\n", valid="C|r|D|2014-01-01\n", test="C|r|A, B|2014-03-02\n"
    )
    data = load_dataset(path)
    assert (data.task, data.entities.names, data.calendar.name) == ("complete", ["A, B", "C", "D"], "day")
    assert "overlap in time" in describe(load_dataset(path, task="forecast"))["not_split"]


def test_yago15k_markers(folder):
    path = folder(
        "",
        train='a|r|b\na|r|c|<occursSince>|"1990-##-##"\nb|r|c|<occursUntil>\n',
        valid='a|r|c|<occursUntil>|"1995-##-##"\n',
        test="c|r|a\n",
    )
    bounds = [fact[3:] for fact in named(load_dataset(path))]
    assert Counter(bounds) == {(None, None): 3, (1990, None): 1, (None, 1995): 1}


def test_hyte_layout(folder):
    facts = load_dataset(
        folder(
            train="0|0|1|19##-##-##|####-##-##\n0|0|1|1900-##-##|####-##-##\n1|0|2|-405-##-##|307-13047-09\n",
            valid="1|0|2|####-##-##|1963-64-65\n",
            test="2|0|1|1900-##-##|####-##-##\n",
        )
    ).facts
    assert facts.time.tolist() == [1900, 1900, -405, UNKNOWN, 1900]
    assert facts.end.tolist() == [UNKNOWN, UNKNOWN, 307, 1963, UNKNOWN]
    assert facts.partial.tolist() == [True, False, False, False, False]
    assert facts.period[0] != facts.period[1] == facts.period[4]


def test_csv_splits_take_the_reader_options(folder):
    files = {
        name: f"when,who,o\n{day}/01/2024,a,b\n" for name, day in [("train", 1), ("dev", 2), ("test", 13)]
    }
    data = load_dataset(folder(".csv", **files), subject="who", relation="=r", end=None)
    assert [fact[3] for fact in named(data)] == ["2024-01-01", "2024-01-02", "2024-01-13"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "is a folder"),
        ({"train": "0|0|1|0"}, "no test file"),
        ({"train": "0|0|1|0", "test": "0|0|7|1", "entity2id": "a|0\nb|1"}, "entity id 7"),
        ({"train": "0|0|1|0", "test": "0|0|1|1", "entity2id": "a|0\nb|0"}, "entity2id.txt, line 2"),
        ({"train": "0|0|1|0\n0|0|1|1\n0|0\n", "test": "0|0|1|1"}, "train.txt, line 3"),
    ],
)
def test_mistakes_in_folders(folder, files, message):
    with pytest.raises(InputError, match=message):
        load_dataset(folder(**files))
