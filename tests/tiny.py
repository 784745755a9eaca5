"""Small, quick runs of any registered model."""

import functools

import torch

import tgkg
from tgkg.models import MODELS, Model, model_class

CASES = [(name, task) for name in MODELS for task in model_class(name).tasks]


def train(name, task=None, data=None, **options):
    data = data or tgkg.datasets.generate(task=task or model_class(name).tasks[0])
    return tgkg.train(data, name, **{"dim": 16, "epochs": 2, "progress": False, "device": "cpu"} | options)


@functools.cache
def shared_run(name, task=None):
    """A run that tests must not change."""
    return train(name, task)


def exactly(name):
    """The settings with which two paths that are right draw the same random numbers."""
    return {"dropout": 0.0} if hasattr(model_class(name).settings_class, "dropout") else {}


def interrupt(entry):
    raise KeyboardInterrupt


class Popularity(Model):
    def __init__(self, settings, num_entities, num_relations):
        super().__init__(settings, num_entities, num_relations)
        self.table = torch.nn.Embedding(num_relations, num_entities)

    def score(self, subject, relation, time, history):
        return self.table(relation)


class DistMult(Model):
    tasks = ("forecast", "complete")

    def __init__(self, settings, num_entities, num_relations):
        super().__init__(settings, num_entities, num_relations)
        self.e, self.r = (torch.nn.Embedding(count, settings.dim) for count in (num_entities, num_relations))

    def score(self, s, r, t, history):
        return (self.e(s) * self.r(r)) @ self.e.weight.T


def counts(s, r, history, weight):
    """The weighted number of each query's answers in a history."""
    match = ((history.subject == s[:, None]) & (history.relation == r[:, None])) * weight
    return torch.zeros(len(s), history.num_entities, device=s.device).index_add(
        1, history.object, match.float()
    )


class Counting(Model):
    inductive = True

    def score(self, s, r, t, history):
        return counts(s, r, history, history.time < t[0])
