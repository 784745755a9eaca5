from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tgkg import devices
from tgkg.nn import FrequencySplit, TypeCompatibility, all_entity_loss, sample_candidates


@pytest.mark.parametrize("cells", [2**20, 30])
@pytest.mark.parametrize("gated", [False, True])
def test_loss_and_gradients_equal_autograd(gated, cells, monkeypatch):
    monkeypatch.setattr(devices, "CPU", replace(devices.CPU, held_cells=cells))
    shapes = [(7, 5), (11, 5), (7, 3), (11, 3)][: 4 if gated else 2]
    tables = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    target, bias = torch.randint(11, (7,)), torch.randn(11, dtype=torch.float64)
    logits = tables[0] @ tables[1].T * ((tables[2] @ tables[3].T).sigmoid() if gated else 1)
    expected = 3 * F.cross_entropy(logits + bias, target)
    found = 3 * all_entity_loss(*tables[:2], target, tuple(tables[2:]) or None, bias)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found, tables), torch.autograd.grad(expected, tables))


def test_loss_is_float32_under_autocast():
    query, candidates, target = torch.randn(9, 8), torch.randn(20, 8), torch.randint(20, (9,))
    with torch.autocast("cpu", torch.bfloat16):
        found = all_entity_loss(query, candidates, target)
    torch.testing.assert_close(found, all_entity_loss(query, candidates, target), rtol=0.02, atol=0)


def test_sampled_candidates_estimate_the_whole_sum():
    odds, required = torch.randn(50).exp(), torch.tensor([3, 3, 3, 8, 20])
    draws = (sample_candidates(required, 50, 10) for _ in range(2000))
    estimates = [float((odds[columns] * bias.exp()).sum()) for columns, bias in draws]
    assert np.mean(estimates) == pytest.approx(float(odds.sum()), rel=0.03)


@given(st.integers(1, 33), st.floats(0, 30))
def test_frequency_split_follows_its_formula_and_adds_up(width, alpha):
    x = torch.randn(3, width, dtype=torch.float64)
    low, high = FrequencySplit(alpha)(x)
    expected = np.fft.ifft(np.fft.fft(x.numpy()) * np.exp(-alpha * np.abs(np.fft.fftfreq(width)))).real
    np.testing.assert_allclose(low, expected, atol=1e-10)
    torch.testing.assert_close(low + high, x)


def test_type_gate_equals_the_fit_of_each_entity():
    layer, relation = TypeCompatibility(6, 3, channels=4), torch.tensor([2, 0])
    left, right = layer.gate(relation)
    torch.testing.assert_close((left @ right.T).sigmoid(), layer(torch.arange(6), relation.unsqueeze(1)))
    assert repr(layer) == "TypeCompatibility(6, 3, channels=4)"
