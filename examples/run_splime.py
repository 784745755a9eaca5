"""Lets a static model learn from temporal facts, in two ways.

Run it as it is for the bundled sample, or name a benchmark: python examples/run_splime.py Wikidata12k
"""

import argparse

import torch
from torch_geometric.nn.kge import TransE

import tgkg
from tgkg.transforms import SpliMe


def feed_a_pyg_model(data: tgkg.TemporalDataset, method: str) -> None:
    """The transform gives plain triples, here for one epoch of a training loop of your own."""
    triples = SpliMe(method).fit(data).apply(data)
    print(triples, "such as", *triples.predicates.names[:3])
    print("Test rows whose triple is in train:", triples.leakage["inter"]["test"])

    model = TransE(triples.num_entities, triples.num_predicates, hidden_channels=32)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for head, predicate, tail in model.loader(*triples.tensors("train"), batch_size=2048, shuffle=True):
        optimizer.zero_grad()
        loss = model.loss(head, predicate, tail)
        loss.backward()
        optimizer.step()
    print(f"TransE's loss after one epoch: {loss.item():.3f}")


def compare_with_vanilla(data: tgkg.TemporalDataset, method: str, epochs: int) -> None:
    """The model ``splime`` trains a static model for you, and answers dated queries in the original names."""
    for name in ("vanilla", method):
        run = tgkg.train(data, model="splime", method=name, epochs=epochs)
        print(f"{name}: test MRR {run.evaluate()['test']['mrr']:.3f}")
    fact = data.named(len(data.facts) // 2)
    answers = run.predict(subject=fact["subject"], relation=fact["relation"], time=fact["time"], top=5)
    print(answers.to_string(index=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="baseball", help="a benchmark's name, a folder or a table")
    parser.add_argument("--method", default="merge")
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()
    data = tgkg.load_dataset(arguments.data, task="complete")
    feed_a_pyg_model(data, arguments.method)
    compare_with_vanilla(data, arguments.method, arguments.epochs)


if __name__ == "__main__":
    main()
