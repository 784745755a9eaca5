import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tgkg.evaluation.calibration import Calibration, fit_calibration


@given(st.floats(0.3, 3), st.floats(0.2, 5), st.floats(-8, 8))
def test_shares_follow_the_formula_and_keep_the_order(temperature, slope, offset):
    scores = torch.randn(4, 9)
    scores[0, 0] = -torch.inf
    calibration = Calibration(temperature, [[1.0, 0.0], [slope, offset]])
    relation = torch.ones(4, dtype=torch.long)
    chances = ((scores.double() / temperature).log_softmax(1) * slope + offset).sigmoid()
    logits = calibration(scores, relation)
    shares = (chances / chances.sum(1, keepdim=True)).float()
    assert torch.allclose(logits.softmax(1), shares, atol=1e-5)
    assert torch.allclose(calibration.top_probability(scores, relation), shares.amax(1), atol=1e-4)
    assert torch.equal(logits.argsort(), scores.argsort())


def test_answers_that_are_all_sure_get_equal_shares_and_other_relations_keep_theirs():
    """Relation 0 always has three answers, whose scores differ. Those of relation 1 are true as they are."""
    scores = torch.randn(4000, 30) * 2
    relation = torch.arange(4000) % 2
    answers = scores.softmax(1).multinomial(1)[:, 0]
    scores[::2] = torch.tensor([12.0, 11.0, 10.0, *[0.0] * 27])
    answers[::2] = torch.arange(2000) % 3
    shares = fit_calibration(scores, relation, answers, 2)(scores, relation).softmax(1)
    assert shares[0, :3].tolist() == pytest.approx([1 / 3] * 3, abs=0.03)
    assert (shares[1::2] - scores[1::2].softmax(1)).abs().amax(1).mean() < 0.03


def test_few_queries_get_only_a_temperature():
    assert not fit_calibration(torch.randn(50, 9), torch.zeros(50).long(), torch.zeros(50).long(), 1).links
