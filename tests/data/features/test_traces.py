import math

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import tgkg
from tgkg.data import Decay, History, Traces
from tgkg.data.index import TimeIndex, distinct, places, rank_within, spans

FACTS = st.lists(
    st.tuples(st.integers(0, 3), st.integers(-20, 20), st.integers(0, 4)), min_size=1, max_size=40
)


@example([(0, 1, 2), (0, 3, 0), (0, 3, 4), (0, 3, 1), (0, 2, 4), (1, 3, 0)], 0, 3, True, True)
@given(FACTS, st.integers(0, 4), st.integers(-25, 25), st.booleans(), st.booleans())
def test_traces_equal_a_sum_over_facts(facts, key, time, two_sided, endpoints):
    scales, unit = (0.5, 7, math.inf), 2.0
    keys, starts, lengths = torch.tensor(facts).T.contiguous()
    decay = Decay(scales, unit, two_sided, torch.device("cpu"), endpoints)
    own = [(start, start + length) for k, start, length in facts if k == key]
    shift = 0 if two_sided else 1
    expected = [
        sum(math.exp(-((time - e) / unit - shift) / tau) for _, e in own if e < time) for tau in scales
    ]
    if two_sided:
        after = [sum(math.exp(-(s - time) / unit / tau) for s, _ in own if s > time) for tau in scales]
        expected = [sum(s <= time <= e for s, e in own), *expected, *after]
        expected += [sum(s == time for s, _ in own), sum(e == time for _, e in own)] * endpoints
    found = Traces(keys, starts, starts + lengths, decay).of_keys(torch.tensor([key]), torch.tensor([time]))
    assert found[0].tolist() == pytest.approx(expected, rel=1e-4, abs=1e-6)
    direct = decay(starts, starts + lengths, torch.full_like(starts, time))[keys == key].sum(0)
    assert direct.tolist() == pytest.approx(expected, rel=1e-4, abs=1e-6)


@given(FACTS, st.integers(0, 4), st.integers(-25, 25))
def test_time_index_finds_a_groups_earlier_entries(facts, group, time):
    groups, times, _ = torch.tensor(facts).T.contiguous()
    index, asked = TimeIndex(groups, times), torch.tensor([group])
    _, positions = spans(index.start(asked), index.position(asked, torch.tensor([time])))
    assert sorted(index.take_order()[positions].tolist()) == [
        i for i, (g, t, _) in enumerate(facts) if g == group and t < time
    ]


@given(st.lists(st.integers(-20, 20) | st.integers(-(2**63), 2**63 - 1), max_size=30))
def test_distinct_equals_unique(values):
    values = torch.tensor(values, dtype=torch.long)
    for typed in (values, values.int()):
        torch.testing.assert_close(distinct(typed), typed.unique(return_inverse=True))


@pytest.mark.parametrize("offsets", [[1, 4], range(10)])
def test_a_range_of_keys_holds_the_wanted_ones_that_have_begun(offsets):
    keys, times = torch.tensor([0, 1, 2, 4, 9, 11, 12, 13, 14]), torch.tensor([0, 0, 0, 7, 0, 0, 0, 0, 7])
    traces = Traces(keys, times, times, Decay((2,), 1.0, False, torch.device("cpu")))
    low = torch.tensor([0, 10])
    owner, slot = traces.between(low, low + 10, torch.tensor([5, 8]), torch.tensor(offsets))
    found = set(zip(owner.tolist(), keys[slot].tolist(), strict=True))
    wanted = {(0, 1), (1, 11), (1, 14)}
    assert found == (wanted if len(offsets) == 2 else wanted | {(0, 0), (0, 2), (0, 9), (1, 12), (1, 13)})


def test_rank_within_groups_by_hand():
    places = rank_within(torch.tensor([0, 0, 0, 2, 2]), torch.tensor([1.0, 3.0, 1.0, 0.0, 0.5]))
    assert places.tolist() == [1, 0, 2, 1, 0]


def test_each_entry_of_a_history_has_its_inverse_as_twin():
    data = tgkg.datasets.generate()
    history = History.of(data, "train")
    assert len(history) == 2 * len(data.part("train"))
    assert (history.time.diff() >= 0).all()
    assert torch.equal(history.subject[history.twin], history.object)
    assert torch.equal(history.relation[history.twin], history.inverse(history.relation))
    assert torch.equal(history.row[history.twin], history.row)
    assert torch.equal(torch.tensor(data.facts.time)[history.row], history.time)


@pytest.mark.parametrize("threads", [1, 8])
def test_places_count_the_entries_below_by_either_search(threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    draws = torch.Generator().manual_seed(0)
    ordered = torch.randint(50, (80,), generator=draws).sort().values + 2**60
    values = (torch.randint(-5, 55, (30, 20), generator=draws) + 2**60).T
    assert torch.equal(places(ordered, values), (ordered < values.unsqueeze(2)).sum(2))
