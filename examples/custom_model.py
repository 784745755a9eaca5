"""Your own model from tgkg's three layers and a stock PyG one, trained and ranked by tgkg."""

import torch
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv

import tgkg
from tgkg.models import Model
from tgkg.nn import DecayAttentionConv, RelationCorrespondenceConv, SnapshotRGCNConv
from tgkg.transforms import RelationCorrespondenceGraph

WINDOW = 3  # in median gaps between snapshots


class RecentGraphModel(Model):
    """Encodes the last few snapshots as one graph, and scores with DistMult."""

    def __init__(self, settings, num_entities, num_relations):
        super().__init__(settings, num_entities, num_relations)
        dim = settings.dim
        self.entities = torch.nn.Parameter(0.3 * torch.randn(num_entities, dim))
        self.relations = torch.nn.Parameter(torch.randn(num_relations, dim))
        self.between_relations = RelationCorrespondenceConv(dim, dim)
        self.by_relation = SnapshotRGCNConv(dim, dim, num_relations, embed_relations=False)
        self.by_age = DecayAttentionConv(dim, dim, num_relations)
        self.stock = SAGEConv(dim, dim)

    def score(self, subject, relation, time, history):
        age = (time[0] - history.time) / history.unit  # the queries of one call share their time
        recent = (age > 0) & (age <= WINDOW)  # the history also holds later facts: never read them
        edge_index = torch.stack([history.subject[recent], history.object[recent]])
        edge_type = history.relation[recent]

        meeting = RelationCorrespondenceGraph(self.num_relations)(
            Data(edge_index=edge_index, edge_type=edge_type)
        )
        relations = self.relations + self.between_relations(
            self.relations, meeting.edge_index, meeting.edge_type
        )
        x = self.entities + self.by_relation(self.entities, edge_index, edge_type, relations)
        x = x + self.by_age(x, edge_index, edge_type, age[recent]).tanh()
        x = x + self.stock(x, edge_index).tanh()
        return (x[subject] * relations[relation]) @ x.T


if __name__ == "__main__":
    run = tgkg.train(
        tgkg.load_dataset("baseball"), model=RecentGraphModel, dim=32, epochs=5, batch_size=2048, lr=0.01
    )
    metrics = run.evaluate()
    print(f"Test MRR {metrics['test']['mrr']:.3f}; recurrence has {metrics['baseline']['mrr']:.3f}")
    print(run.predict(subject="Aaron Judge", relation="played for", top=3).to_string(index=False))
