"""On generated data, the chances and counts are those that made it."""

import functools

import numpy as np
import pandas as pd
import pytest

import tgkg

RATES = {"rare": 0.05, "some": 0.2, "often": 0.6}
ENDINGS = {"lasting": 0.02, "brief": 0.15}


@pytest.fixture(autouse=True)
def brief_chances():
    """These tests fit in full."""


def trained(rows, **options):
    columns = ["subject", "relation", "object", "time", "end"][: len(rows[0])]
    return tgkg.train(pd.DataFrame(rows, columns=columns), "recurrence", progress=False, **options)


def drawn(times, chance_at, sources=12):
    """Each source sends to its own three targets, one of each of the RATES."""
    random = np.random.default_rng(0)
    return [
        (f"s{source}", "sends", f"{kind}{source}", time)
        for time in times
        for source in range(sources)
        for kind, rate in RATES.items()
        if random.random() < chance_at(rate, time, source)
    ]


def by_kind(run, **options):
    """The mean chance of each kind of true fact."""
    table = pd.DataFrame([(f"s{n}", "sends", f"{kind}{n}", kind) for n in range(4, 12) for kind in RATES])
    answers = run.forecast(
        candidates=table.set_axis(["subject", "relation", "object", "kind"], axis=1), **options
    )
    return answers.groupby("kind").chance.mean().to_dict()


@functools.cache
def steady():
    return trained(drawn(pd.date_range("2022-01-03", periods=700), lambda rate, day, source: rate))


@pytest.mark.parametrize("within", [1, 7, 30])
def test_a_steady_stream(within):
    expected = {kind: 1 - (1 - rate) ** within for kind, rate in RATES.items()}
    assert by_kind(steady(), within=within) == pytest.approx(expected, abs=0.07)


def test_a_steady_streams_counts_and_their_range():
    count = steady().forecast("s4", within=20, counts=True).iloc[0]
    spread = (20 * sum(rate * (1 - rate) for rate in RATES.values())) ** 0.5
    assert count.expected == pytest.approx(20 * sum(RATES.values()), rel=0.1)
    assert count.high - count.low == pytest.approx(2 * 1.28 * spread, abs=3)


def test_a_fact_that_never_happens():
    assert steady().forecast("s4", "sends", "often5", within=7).chance[0] < 0.01


def test_a_source_that_has_gone_quiet():
    """Three fall silent in training, and one ten weeks before the end."""
    quiet_from = {0: 200, 1: 350, 2: 450, 3: 630}
    run = trained(drawn(range(700), lambda rate, time, source: rate * (time < quiet_from.get(source, 700))))
    assert run.forecast("s3", "sends", "often3").chance[0] < 0.05
    assert run.forecast("s3", within=10, counts=True).expected[0] < 0.5
    assert by_kind(run) == pytest.approx(RATES, abs=0.07)


def test_a_handful_of_random_facts_gives_no_certainty(notices, monkeypatch):
    monkeypatch.setattr("tgkg.chances.measures.best_frequency", lambda *_: (0, 1.1))  # by luck
    random = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=8)
    run = trained([(f"s{random.integers(3)}", "sends", f"o{random.integers(3)}", day) for day in days])
    assert run.forecast().chance[0] < 0.5
    assert "these chances are rough" in notices()[-1]


def test_weekdays_only():
    days = pd.date_range("2023-01-02", periods=7 * 40)
    run = trained(drawn(days, lambda rate, day, source: rate * (day.weekday() < 5)))
    assert by_kind(run, time="2023-10-11") == pytest.approx(RATES, abs=0.07)
    assert max(by_kind(run, time="2023-10-14", within="2d").values()) < 0.02
    counts = run.forecast(within="1w", counts=True, by_step=True)
    assert counts.expected.tolist() == pytest.approx(
        [12 * sum(RATES.values())] * 5 + [0, 0], rel=0.15, abs=0.1
    )


def test_a_yearly_season():
    months = pd.date_range("2005-01-01", "2024-12-01", freq="MS")
    run = trained(drawn(months, lambda rate, month, source: rate * (1.4 if month.month == 12 else 0.3), 30))
    for time, factor in (("2025-03", 0.3), ("2025-12", 1.4)):
        expected = {kind: factor * rate for kind, rate in RATES.items()}
        assert by_kind(run, time=time) == pytest.approx(expected, abs=0.15)
        total = run.forecast(time=time, counts=True).expected[0]
        assert total == pytest.approx(30 * sum(expected.values()), rel=0.2)


@functools.cache
def lasting():
    """Each step, an interval ends with its relation's chance. Those still open at step 199 have no end."""
    random = np.random.default_rng(0)
    rows = [("Ana", "lasting", "Acme", 150, 202), ("Ana", "lasting", "Borea", 190, 9000)]
    for kind, ending in ENDINGS.items():
        for person in range(60):
            start = 0
            while start < 200:
                end = start + random.geometric(ending) - 1
                rows.append(
                    (f"p{person}", kind, f"o{random.integers(200)}", start, end if end < 199 else None)
                )
                start = end + 1
    return trained(rows, as_of=199)


@pytest.mark.parametrize("within", [1, 8])
@pytest.mark.parametrize("kind", ENDINGS)
def test_intervals_end_at_their_rate(kind, within):
    ending = lasting().forecast(relation=kind, ending=True, within=within, top=1000).query("subject != 'Ana'")
    assert len(ending) == 60
    assert ending.chance.mean() == pytest.approx(1 - (1 - ENDINGS[kind]) ** within, abs=0.07)
    holding = lasting().forecast(relation=kind, within=within, top=50).query("subject != 'Ana'")
    assert holding.chance.mean() == pytest.approx(1 - ENDINGS[kind], abs=0.07)


def test_a_window_that_starts_in_the_past_uses_no_later_end():
    steps = lasting().forecast("Ana", time=198, within=7, counts=True, by_step=True)
    assert steps.expected.iloc[-1] == pytest.approx(steps.expected[0], rel=0.1)


def test_an_end_that_the_table_gives_is_certain():
    run = lasting()
    steps = run.forecast("Ana", "lasting", "Acme", within=5, by_step=True).by_step[0]
    assert [step["chance"] for step in steps] == [1, 1, 1, 0, 0]
    assert run.forecast("Ana", "lasting", "Acme", time=203).chance[0] == 0
    count = run.forecast("Ana", within=5, counts=True).iloc[0]
    assert (count.expected, count.low, count.high) == (3 + 5, 8, 8)
    for within, has_ended in ((2, 0), (3, 1)):
        ending = run.forecast("Ana", ending=True, within=within)
        assert dict(zip(ending.object, ending.chance, strict=True)) == {"Acme": has_ended, "Borea": 0}
