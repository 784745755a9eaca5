import pytest
import torch

from tgkg.nn.lookup import add_rows_uncompiled, look_up


@pytest.mark.parametrize("on_cpu", [True, False])
def test_the_forms_for_the_compiler_equal_plain_indexing(on_cpu, monkeypatch):
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    monkeypatch.setattr(torch.Tensor, "is_cpu", on_cpu, raising=False)
    table, index = torch.randn(5, 3, requires_grad=True), torch.randint(5, (40,))
    found, expected = (
        (rows, torch.autograd.grad(rows.sin().sum(), table)) for rows in (look_up(table, index), table[index])
    )
    torch.testing.assert_close(found, expected)


def test_the_uncompiled_sum_has_its_gradient():
    values, index = (
        torch.randn(6, 2, dtype=torch.float64, requires_grad=True),
        torch.tensor([3, 0, 3, 3, 1, 0]),
    )
    torch.testing.assert_close(add_rows_uncompiled(values, index, 5)[3], values[index == 3].sum(0))
    assert torch.autograd.gradcheck(add_rows_uncompiled, (values, index, 5))
