"""Each step against a slow version that follows its definition."""

import itertools
import math
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tgkg.data import Facts
from tgkg.errors import InputError
from tgkg.transforms.splime import Bins, edge_proximity, proximity
from tgkg.transforms.splime.change_point import bottom_up
from tgkg.transforms.splime.merge import merge
from tgkg.transforms.splime.methods import Method

MEASURES = ["jaccard", "adamic-adar", "preferential-attachment"]
RELATIONS = 4  # the last never occurs in the fit set
seeds = st.integers(0, 10**6)


def draw(seed, count=60, relations=RELATIONS - 1, steps=30):
    random = np.random.default_rng(seed)
    subject, object_ = random.integers(6, size=(2, count))
    start = random.integers(steps, size=count)
    end = start + random.integers(random.choice([1, 3, 12]), size=count)
    return Facts(subject, random.integers(relations, size=count), object_, start, end)


def binned(facts, bins):
    columns = (*facts.triple, bins.of(facts.time), bins.of(facts.end))
    return list(zip(*(column.tolist() for column in columns), strict=True))


def fitted(seed, method, /, **options):
    """The fit set in bins, the segments, and other facts in bins with the segments of their rows."""
    facts, others = draw(seed), draw(seed + 1, relations=RELATIONS, steps=45)
    segments = Method(method, bin_size=2, **options).segments_of(facts, RELATIONS)
    rows = [[] for _ in range(len(others))]
    for source, predicate in zip(*segments.rows(others), strict=True):
        assert segments.relation[predicate] == others.relation[source]
        rows[source].append(predicate - segments.relation.searchsorted(others.relation[source]))
    return binned(facts, segments.bins), segments, zip(binned(others, segments.bins), rows, strict=True)


def seg(firsts, bin_):
    return max([number for number, first in enumerate(firsts) if first <= bin_], default=0)


@given(seeds, st.integers(1, 70))
def test_bins(seed, size):
    facts = draw(seed)
    spans = list(zip(facts.time, facts.end, strict=True))
    starts, last = [facts.time.min()], facts.end.max()
    for hi in range(starts[0], last):
        touching = sum(starts[-1] <= b <= hi or starts[-1] <= e <= hi for b, e in spans)
        if touching >= size and sum(e >= hi for _, e in spans) >= size:
            starts.append(hi + 1)
    bins = Bins.fit(facts.time, facts.end, size)
    assert bins.starts.tolist() == starts
    assert bins.of(np.array([-99, *starts, 99])).tolist() == [0, *range(len(starts)), len(starts) - 1]


def merge_in_rounds(segments, target):
    """``segments`` holds a list of [label, size] for each relation."""

    def sums(own):
        return [left[1] + right[1] for left, right in itertools.pairwise(own)]

    while sum(map(len, segments)) > target:
        least = min(total for own in segments for total in sums(own))
        for own in segments:
            if least in sums(own) and sum(map(len, segments)) > target:
                at = sums(own).index(least)
                own[at : at + 2] = [[own[at][0], least]]
    return [[label for label, _ in own] for own in segments]


@given(st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=9), min_size=1, max_size=4))
def test_merge_stops_inside_a_round(sizes):
    relation = np.repeat(np.arange(len(sizes)), list(map(len, sizes)))
    for target in range(len(sizes), len(relation) + 1):
        position = itertools.count()
        expected = merge_in_rounds([[[next(position), size] for size in own] for own in sizes], target)
        kept = merge(relation, np.concatenate(sizes), target)
        assert np.flatnonzero(kept).tolist() == list(itertools.chain(*expected))


@given(seeds, st.sampled_from([None, 1, 1.5, 4, 1000]))
def test_timestamp_and_merge(seed, shrink):
    facts, segments, others = fitted(seed, "merge", shrink=shrink) if shrink else fitted(seed, "timestamp")
    sizes = Counter((r, t) for _, r, _, b, e in facts for t in range(b, e + 1))
    own = [[[t, n] for (r, t), n in sorted(sizes.items()) if r == relation] for relation in range(3)]
    firsts = [*merge_in_rounds(own, 3 + math.floor((len(sizes) - 3) / (shrink or 1))), [0]]
    assert segments.first.tolist() == list(itertools.chain(*firsts))
    for (_, r, _, b, e), rows in others:
        assert rows == [seg(firsts[r], t) for t in range(b, e + 1)]


def split_slowly(facts, method, target):
    predicates = [(relation, [(b, e) for _, r, _, b, e in facts if r == relation]) for relation in range(3)]
    cuts = [[] for _ in range(RELATIONS)]

    def eligible(predicate):
        begins, ends = map(set, zip(*predicate[1], strict=True))
        return max(ends) - min(begins) >= 3 and len(begins) >= 3 and len(ends) >= 3

    def imbalance(c, begins, ends):
        ended = sum(e <= max(c, min(ends)) for e in ends)
        return abs(ended - sum(b >= max(x for x in begins if x <= c) for b in begins)), c

    while len(predicates) < target and any(map(eligible, predicates)):
        relation, rows = max(filter(eligible, predicates), key=lambda predicate: len(predicate[1]))
        predicates.remove((relation, rows))
        begins, ends = zip(*rows, strict=True)
        c = (min(begins) + max(ends)) // 2
        if method == "split-count":
            c = min(imbalance(x, begins, ends) for x in {*begins, *ends} - {min(begins), max(ends)})[1]
        low = [(b, e) for b, e in rows if e <= c] + [(b, c) for b, e in rows if b < c < e]
        high = [(c, e) for b, e in rows if b < c < e] + [(b, e) for b, e in rows if e > c and b >= c]
        predicates += [(relation, low), (relation, high)]
        cuts[relation].append(c)
    return cuts


def assert_split_rows(cuts, others):
    for (_, r, _, b, e), rows in others:
        j = sum(c < e for c in cuts[r])
        assert rows == list(range(min(j, sum(c <= b for c in cuts[r])), j + 1))


@pytest.mark.parametrize("method", ["split-time", "split-count"])
@given(seeds, st.sampled_from([1, 1.5, 3, 50]))
def test_split(method, seed, grow):
    facts, segments, others = fitted(seed, method, grow=grow)
    cuts = split_slowly(facts, method, math.ceil(3 * grow))
    assert [own.tolist() for own in segments.cuts()] == [
        [segments.bins.starts[c + 1] for c in sorted(own)] for own in cuts
    ]
    assert_split_rows(cuts, others)


@given(seeds, st.sampled_from([None, 3, 9, 10**6]))
def test_random_leaves_no_predicate_empty(seed, target):
    _, segments, others = fitted(seed, "random", target=target, seed=seed)
    if target != 10**6:
        assert len(segments) == (target or 6) + 1
    assert set(segments.rows(draw(seed))[1]) == set(range(len(segments) - 1))
    assert_split_rows([segments.bins.of(own) - 1 for own in segments.cuts()], others)


def test_random_follows_its_seed():
    first, again, other = (fitted(0, "random", seed=seed)[1].keys.tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("method", ["random", "split-time"])
def test_a_target_out_of_reach_is_reported(method, caplog):
    segments = fitted(0, method, grow=1000)[1]
    assert f"Stopped at {len(segments) - 1} of 3000 predicates" in caplog.text


def test_targets_are_free_of_rounding():
    assert math.ceil(25 * 2.2) == 56
    assert len(Method("split-time", grow=2.2, bin_size=1).segments_of(draw(0, 2000, 25), 25)) == 55


def networkx_proximity(edges, measure):
    """NetworkX's measures, on a bipartite graph that links each node to its closed neighbourhood."""
    graph = nx.Graph(edges)
    closed = nx.Graph((x, ("near", z)) for x in graph for z in {x, *graph[x]})
    closed.add_edges_from((("twin", x), z) for x in graph for z in list(closed[x]))
    pairs = [(s, ("twin", o)) for s, o in edges]
    if measure != "adamic-adar":
        function = nx.jaccard_coefficient if measure == "jaccard" else nx.preferential_attachment
        return [value for *_, value in function(closed, pairs)]
    closed.remove_nodes_from(("twin", x) for x in graph)
    return [
        0
        if closed[s].keys() == closed[o].keys()
        else next(nx.adamic_adar_index(closed, [(s, o)]))[2] * math.log(10)
        for s, o in edges
    ]


@pytest.mark.parametrize("measure", MEASURES)
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=20), st.sampled_from([1, 7, 10**6]))
def test_proximity_matches_networkx(measure, edges, lookups):
    source, target = np.array(edges, dtype=np.int64).reshape(-1, 2).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(proximity, "_LOOKUPS", lookups)
        assert edge_proximity(source, target, measure) == pytest.approx(networkx_proximity(edges, measure))


def change_points_slowly(facts, measure, epsilon):
    covered = sorted({t for *_, b, e in facts for t in range(b, e + 1)})
    if len(covered) < 4:
        return covered[:1]
    pairs, signal = sorted({(min(s, o), max(s, o)) for s, _, o, *_ in facts}), []
    for t in covered:
        edges = [(min(s, o), max(s, o)) for s, _, o, b, e in facts if b <= t <= e]
        values = dict(zip(edges, networkx_proximity(edges, measure), strict=True))
        row = np.array([values.get(pair, 0.0) for pair in pairs])
        signal.append(row / np.linalg.norm(row) if np.linalg.norm(row) > 1e-5 else row)
    distance = ((np.array(signal)[:, None] - np.array(signal)) ** 2).sum(axis=2)
    median = np.median(distance[np.triu_indices(len(signal), 1)])
    kernel = np.exp(-np.clip(distance / (1 if median < 1e-12 else median), 0.01, 100))
    np.fill_diagonal(kernel, 1)

    def cost(run):
        return len(run) - kernel[np.ix_(run, run)].sum() / len(run)

    runs = [list(range(len(covered)))]
    while max(map(len, runs)) >= 4:
        halves = ([run[: len(run) // 2], run[len(run) // 2 :]] if len(run) >= 4 else [run] for run in runs)
        runs = list(itertools.chain(*halves))
    while len(runs) > 1 and sum(map(cost, runs)) < epsilon:
        rises = [cost(left + right) - cost(left) - cost(right) for left, right in itertools.pairwise(runs)]
        at = next(at for at, rise in enumerate(rises) if rise <= min(rises) + 1e-9)
        runs[at : at + 2] = [runs[at] + runs[at + 1]]
    return [covered[run[0]] for run in runs]


@given(seeds, st.sampled_from(MEASURES), st.sampled_from([0.5, 3, 6, 9, 100]))
def test_change_point(seed, measure, epsilon):
    facts, segments, others = fitted(seed, "change-point", measure=measure, epsilon=epsilon)
    firsts = [change_points_slowly([f for f in facts if f[1] == r], measure, epsilon) for r in range(3)] + [
        [0]
    ]
    assert segments.first.tolist() == list(itertools.chain(*firsts))
    for (_, r, _, b, e), rows in others:
        assert rows == list(range(seg(firsts[r], b), seg(firsts[r], e) + 1))


def test_tied_joins_take_the_earliest_and_the_cost_may_pass_epsilon():
    kernel = np.eye(8)  # four runs that cost 1 each; any join adds 1
    kernel[4:, 4:] += 1e-11 * (1 - np.eye(4))
    assert bottom_up(kernel, 3.9).tolist() == [0, 2, 4, 6]
    assert bottom_up(kernel, 4.1).tolist() == [0, 4, 6]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "split"}, "split-time"),
        ({"measure": "katz"}, "jaccard"),
        ({"grow": 0.5}, "--grow"),
        ({"shrink": math.nan}, "--shrink"),
        ({"epsilon": 0}, "--epsilon"),
        ({"bin_size": 0}, "--bin-size"),
        ({"method": "random", "target": 2}, "--target"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Method(**options).segments_of(draw(0), RELATIONS)
