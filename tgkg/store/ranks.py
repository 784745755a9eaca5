"""The rank of each valid and test query under the default protocol, so that a comparison needs no model."""

from collections.abc import Mapping

import numpy as np
import torch

from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import Facts
from tgkg.evaluation.evaluator import Evaluator
from tgkg.evaluation.protocol import Protocol
from tgkg.evaluation.ranking import Ranking
from tgkg.store.parts import pack_tensors, unpack_tensors


def _stored_order(queries: Facts) -> np.ndarray:
    """By fact, and each fact before its inverse."""
    assert queries.row is not None
    return np.lexsort((queries.relation, queries.row))


def pack_ranks(rankings: Mapping[str, Ranking]) -> bytes:
    """The filtered and the raw ranks of each split."""
    return pack_tensors(
        {
            split: torch.from_numpy(np.stack([ranking.rank, ranking.raw])[:, _stored_order(ranking.queries)])
            for split, ranking in rankings.items()
        }
    )


def unpack_ranks(content: bytes, data: TemporalDataset, split: str, protocol: Protocol) -> Ranking:
    """The ranking of one split."""
    queries = Evaluator(data, split, protocol).queries
    rank, raw = unpack_tensors(content)[split].numpy()
    return Ranking(data, queries[_stored_order(queries)], rank, raw)
