import torch
from hypothesis import given
from hypothesis import strategies as st

from tgkg.training.muon import Muon, orthogonalised


@given(st.integers(5, 20), st.integers(5, 20))
def test_it_keeps_singular_vectors_and_brings_their_values_near_one(rows, columns):
    rank = min(rows, columns)
    left, right = (torch.linalg.qr(torch.randn(size, rank))[0] for size in (rows, columns))
    found = left.T @ orthogonalised(left * torch.logspace(-1, 0, rank) @ right.T) @ right
    assert torch.allclose(found, found.diag().diag(), atol=1e-3)
    assert ((found.diag() - 1).abs() < 0.35).all()


def test_its_steps_are_those_of_torchs_muon_and_adamw():
    ours, theirs = torch.nn.Linear(12, 8), torch.nn.Linear(12, 8)
    theirs.load_state_dict(ours.state_dict())
    start = ours.weight.detach().clone()
    optimizers = [
        Muon(ours, list(ours.parameters()), torch.tensor(0.02), weight_decay=0.03, fused=True),
        torch.optim.Muon([theirs.weight], 0.01, 0.06, 0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([theirs.bias], 0.02, (0.9, 0.99), weight_decay=0.03),
    ]
    for x in torch.randn(4, 30, 12):
        for layer in (ours, theirs):
            layer(x).square().mean().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert (ours.weight - theirs.weight).norm() < 0.05 * (
        theirs.weight - start
    ).norm()  # theirs is in bfloat16
    assert torch.allclose(ours.bias, theirs.bias, atol=1e-3)
