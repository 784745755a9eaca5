import pytest
import torch
from tiny import train

import tgkg
from tgkg.data import History
from tgkg.models.embedding.tcomplex import TComplEx
from tgkg.training import Trainer
from tgkg.training.optimizers import CapturableAdagrad, rate_factor


def test_training_stops_early_and_keeps_the_best_epoch():
    history = History.of(tgkg.datasets.generate(task="complete"), "train")
    model = TComplEx.build(TComplEx.settings_class(dim=4, epochs=9, validate_every=1, patience=2), history)
    trainer = Trainer(model, history, iter([0.1, 0.3, 0.2, 0.3, 0.9]).__next__)
    weights = [model.entities.detach().clone() for _ in trainer.epochs()]
    assert (len(weights), trainer.best_epoch) == (4, 2)
    assert torch.equal(trainer.best_weights()["entities"], weights[1])


def test_the_seed_decides_the_result():
    first, again, other = (train("trace", seed=seed, epochs=1).model.network.asked for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_capturable_adagrad_equals_torchs():
    ours, theirs = (torch.ones(5, requires_grad=True) for _ in range(2))
    optimizers = (
        CapturableAdagrad([ours], torch.tensor(0.1), 0.2),
        torch.optim.Adagrad([theirs], 0.1, weight_decay=0.2),
    )
    for _ in range(3):
        ours.grad = torch.randn(5)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


def test_schedules_by_hand():
    assert [rate_factor("linear", progress) for progress in (0, 0.5, 0.75, 1)] == [1, 1, 0.5, 0]
    assert [rate_factor("cycle", progress) for progress in (0, 0.15, 0.575, 1)] == pytest.approx(
        [0.04, 1, 0.5, 0]
    )
