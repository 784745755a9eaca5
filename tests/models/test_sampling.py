import torch
from hypothesis import given
from hypothesis import strategies as st

from tgkg.models.sampling import sample_entities


@given(st.lists(st.integers(0, 59), min_size=1), st.integers(1, 70))
def test_a_sample_holds_the_required_entities_and_stands_for_all(required, draws):
    entities, weights = sample_entities(torch.tensor(required), 60, draws)
    assert entities.tolist() == sorted(set(entities.tolist()) & set(range(60)))
    assert len(entities) >= min(len(set(required)) + draws, 60)
    assert weights[torch.isin(entities, torch.tensor(required))].tolist() == [1] * len(set(required))
    torch.testing.assert_close(weights.sum(), torch.tensor(60.0))


def test_over_all_starts_each_entity_weighs_one(monkeypatch):
    total = torch.zeros(50)
    for start in range(47):
        monkeypatch.setattr(torch, "randint", lambda *_, start=start: torch.tensor(start))
        total.index_add_(0, *sample_entities(torch.tensor([0, 21, 21, 20]), 50, 10))
    torch.testing.assert_close(total / 47, torch.ones(50))
