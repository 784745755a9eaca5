"""Small, quick runs of any registered model."""

import functools

import tgkg
from tgkg.models import MODELS, model_class

CASES = [(name, task) for name in MODELS for task in model_class(name).tasks]


def train(name, task=None, data=None, **options):
    data = data or tgkg.datasets.generate(task=task or model_class(name).tasks[0])
    return tgkg.train(data, name, **{"dim": 16, "epochs": 2, "progress": False, "device": "cpu"} | options)


@functools.cache
def shared_run(name, task=None):
    """A run that tests must not change."""
    return train(name, task)
