"""A new model from tgkg's layers: checked, trained over three seeds, and set beside Trace in LaTeX."""

from dataclasses import dataclass

import torch
from torch_geometric.utils import scatter

import tgkg
from tgkg.models import Model, Settings
from tgkg.nn import DecayAttentionConv


@dataclass
class EchoSettings(Settings):
    dim: int = 32
    epochs: int = 5
    batch_size: int = 2048
    lr: float = 0.02
    window: int = 3  # in median gaps between snapshots


class Echo(Model):
    """Attends to the recent graph, and lifts the entities that the subject has just met."""

    settings_class = EchoSettings

    def __init__(self, settings, num_entities, num_relations):
        super().__init__(settings, num_entities, num_relations)
        self.entities = torch.nn.Parameter(0.1 * torch.randn(num_entities, settings.dim))
        self.relations = torch.nn.Embedding(num_relations, settings.dim)
        self.attend = DecayAttentionConv(settings.dim, settings.dim, num_relations)
        self.lifts = torch.nn.Embedding(num_relations * settings.window, num_relations)  # by link and age
        torch.nn.init.zeros_(self.lifts.weight)

    def score(self, subject, relation, time, history):
        age = (time[0] - history.time) / history.unit
        recent = (age > 0) & (age <= self.settings.window)  # with >= for >, the check stops this model
        source, link, target = history.subject[recent], history.relation[recent], history.object[recent]
        heard = self.attend(self.entities, torch.stack([source, target]), link, age[recent])
        x = self.entities + heard.tanh()  # [entities, dim]
        scores = (x.index_select(0, subject) * self.relations(relation)) @ x.T  # [queries, entities]

        query, edge = (subject[:, None] == source).nonzero().T  # each query's own recent edges
        kind = link[edge] * self.settings.window + age[recent][edge].ceil().long() - 1
        lift = self.lifts(kind).gather(1, relation[query, None])[:, 0]
        return scores + scatter(lift, query * len(x) + target[edge], dim_size=scores.numel()).view_as(scores)


if __name__ == "__main__":
    tgkg.check_model(Echo, dim=8)
    data = tgkg.load_dataset("baseball")
    runs = {"Echo": tgkg.train_seeds(data, Echo, seeds=3), "Trace": tgkg.train_seeds(data, "trace", seeds=3)}
    print(tgkg.compare(runs, against="Trace").to_latex())
