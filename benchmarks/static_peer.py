"""Static scoring and filtered ranking beside PyKEEN (pip install pykeen), on the same DistMult weights."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import Row, report, seconds

import tgkg
from tgkg import devices
from tgkg.evaluation import Evaluator, Protocol
from tgkg.nn import all_entity_scores


@torch.no_grad()
def measure(data: str, device: torch.device, width: int = 200) -> list[Row]:
    """Seconds to score and to rank the test triples, and the MRR, which must agree."""
    from pykeen.evaluation import RankBasedEvaluator
    from pykeen.models import DistMult
    from pykeen.triples import CoreTriplesFactory

    dataset = tgkg.load_dataset(data, task="complete")
    known, test = (
        torch.from_numpy(np.stack(part.triple, axis=1)) for part in (dataset.part(), dataset.part("test"))
    )
    factory = CoreTriplesFactory(known, dataset.num_entities, dataset.num_relations)
    peer = DistMult(triples_factory=factory, embedding_dim=width, random_seed=0).to(device).eval()
    entities, relations = peer.entity_representations[0](), peer.relation_representations[0]().repeat(2, 1)

    def score(subject: torch.Tensor, relation: torch.Tensor, time: object = None) -> torch.Tensor:
        return all_entity_scores(entities[subject] * relations[relation], entities)

    def our_mrr() -> float:
        return Evaluator(dataset, "test", Protocol("static"), device).rank(score).metrics()["mrr"]

    def peer_mrr() -> float:
        results = RankBasedEvaluator().evaluate(
            peer, test, 256, use_tqdm=False, additional_filter_triples=known
        )
        return results.get_metric("both.realistic.inverse_harmonic_mean_rank")

    pairs = test[:256, :2].to(device)
    sides = {"tgkg": (partial(score, *pairs.T), our_mrr), "PyKEEN": (partial(peer.score_t, pairs), peer_mrr)}
    rows = []
    for name, (scoring, ranking) in sides.items():
        row = {"library": name, "data": data, "256 queries s": seconds(scoring, device, 3)}
        row["ranking s"] = seconds(lambda: row.update(mrr=ranking()), device)  # noqa: B023
        rows.append(row)
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="baseball")
    parser.add_argument("--device")
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    device = devices.choose_device(args.device)
    report({"static": measure(args.data, device)}, device, args.json)
