"""The reference counts. Predicates and unfiltered rows are those of the authors' code, its cache fixed."""

import pytest

from tgkg.transforms.splime import Folding

BINS = {"YAGO11k": (59, 53), "Wikidata12k": (70, 65), "ICEWS14": (208, 161)}


def change(measure, epsilon):
    return {"method": "change-point", "measure": measure, "epsilon": epsilon}


# Data, options, predicates, rows with no filter, test rows after both filters, predicates fitted on train.
REFERENCE = [
    ("YAGO11k", {"method": "vanilla"}, 10, [16326, 2044, 2050], 2050, 10),
    ("YAGO11k", {"method": "timestamp"}, 570, [227776, 23616, 22987], 22987, 509),
    ("YAGO11k", {"method": "merge", "shrink": 2}, 290, [227776, 23616, 22987], 21463, 259),
    ("YAGO11k", {"method": "split-time", "grow": 20}, 200, [112834, 11722, 11483], 11483, 200),
    ("YAGO11k", {"method": "split-count", "grow": 25}, 250, [158365, 16722, 16532], 16532, 250),
    ("YAGO11k", change("preferential-attachment", 5), 173, [60378, 6722, 6416], 6416, 155),
    ("YAGO11k", change("adamic-adar", 5), 242, [92783, 9965, 9634], 9634, 196),
    ("Wikidata12k", {"method": "vanilla"}, 24, [32490, 4062, 4059], 2803, 24),
    ("Wikidata12k", {"method": "timestamp"}, 1622, [252339, 21344, 20358], 19570, 1510),
    ("Wikidata12k", {"method": "merge", "shrink": 4}, 423, [252339, 21344, 20358], 16180, 395),
    ("Wikidata12k", {"method": "split-time", "grow": 10}, 240, [103434, 9700, 9536], 8947, 240),
    ("Wikidata12k", change("preferential-attachment", 2.5), 709, [126132, 11386, 10886], 10082, 662),
    ("Wikidata12k", change("jaccard", 2.5), 694, [128394, 11664, 11275], 10473, 674),
    ("ICEWS14", {"method": "timestamp"}, 12409, [72826, 8941, 8963], 8218, 9832),
]


@pytest.mark.parametrize(
    ("name", "options", "predicates", "rows", "test_rows", "on_train"), REFERENCE, ids=str
)
def test_reference_counts(benchmark_data, name, options, predicates, rows, test_rows, on_train):
    data = benchmark_data(name, "complete")
    folding = Folding(**options, filter="none").fit(data, on="all")
    summary = folding.apply(data).summary()
    assert (summary["bins"], summary["predicates"]) == (BINS[name][0], predicates)
    assert list(summary["rows"].values()) == rows
    folding.filter = "both"
    assert len(folding.apply(data).part("test")) == test_rows
    segments = folding.fit(data).segments
    assert (len(segments.bins), len(segments)) == (BINS[name][1], on_train)


def test_merge_makes_no_join_too_many(benchmark_data):
    data = benchmark_data("Wikidata12k", "complete")
    assert len(Folding("merge", shrink=1.5).fit(data, on="all").segments) == 1089
