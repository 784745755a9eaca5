import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from tgkg.nn import products
from tgkg.nn.products import linear, rounded_up


@pytest.fixture(autouse=True)
def every_size_as_a_convolution(monkeypatch):
    for name, value in {"_PREFER_ONEDNN": True, "_FEWEST_ROWS": 1, "_LEAST_WORK": 1}.items():
        monkeypatch.setattr(products, name, value)


@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize("shape", [(0, 3, 2), (1, 1, 1), (37, 5, 1), (37, 1, 5), (301, 70, 33)])
def test_linear_and_two_derivatives_equal_torchs(shape, varying):
    rows, inner, columns = shape
    x, weight, bias = (torch.randn(size) for size in ((inner, rows), (inner, columns), (columns,)))
    inputs, results = [part.requires_grad_() for part in (x, weight, bias)], []
    for out in (linear(x.T, weight.T, bias, varying), F.linear(x.T, weight.T, bias)):
        assert out.is_contiguous()
        slopes = torch.autograd.grad(out.sin().sum() / 100, inputs, create_graph=True)
        results.append((out, slopes, torch.autograd.grad(slopes[0].square().sum(), inputs)))
    assert_close(*results, rtol=1e-4, atol=1e-4)


def test_linear_follows_autocast():
    x, weight = torch.randn(37, 5), torch.randn(4, 5)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(linear(x, weight, varying=True), F.linear(x, weight))


@given(st.integers(0, 10**9))
def test_sizes_are_rounded_up_a_little(size):
    assert size <= rounded_up(size) == rounded_up(rounded_up(size)) <= size * 1.125


def test_a_doubling_has_eight_sizes():
    assert len({rounded_up(size) for size in range(1025, 2049)}) == 8
