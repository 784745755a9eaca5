"""Prints each model's loss and gradient on a few batches, as JSON. It is run by torchrun."""

import json

import torch
from tiny import CASES, exactly

import tgkg
from tgkg.data import History
from tgkg.models import model_class
from tgkg.training import processes
from tgkg.training.step import Step

VARIANTS = {f"{name}-{task}": (name, task, {}) for name, task in CASES if name != "recurrence"} | {
    "terdy, strong penalty": ("terdy", "complete", {"frequency": 100.0}),
    "rpc, padded": ("rpc", "forecast", {"angle": 1.0}),
    **{
        f"{name}-{task}, sampled": (name, task, {"negatives": 5})
        for name, task in [
            ("trace", "forecast"),
            ("trace", "complete"),
            ("rpc", "forecast"),
            ("ttemp", "complete"),
        ]
    },
}


def gradients(label):
    """For two whole batches, and one too small to go round."""
    name, task, changes = VARIANTS[label]
    history, kind = History.of(tgkg.datasets.generate(900, 200, 2, 8, task), "train"), model_class(name)
    settings = {"dim": 8, "batch_size": 101, "tuned": False, "clip": 0} | exactly(name) | changes
    torch.manual_seed(0)
    model = kind.build(kind.settings_class(**settings), history)
    if "padded" in label:
        model.pads = lambda device: True
    step, batches, found = Step(model, history, 1), model.batches(history), []
    for batch in (batches[0], batches[1], batches[2].take(slice(2))):
        loss = step(batch, lr=0.0)
        gradient = torch.cat([weight.grad.flatten() for weight in step.weights if weight.grad is not None])
        found.append((float(loss), gradient.tolist()))
    return found


if __name__ == "__main__":
    processes.join(torch.device("cpu"))
    results = {label: gradients(label) for label in VARIANTS}
    if processes.number() == 0:
        print(json.dumps(results))
