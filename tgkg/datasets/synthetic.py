"""Generated data of any size, for tests and benchmarks."""

import numpy as np

from tgkg.data.calendar import Calendar
from tgkg.data.dataset import TemporalDataset, distinct_rows
from tgkg.data.facts import Facts
from tgkg.data.vocabulary import Vocabulary


def generate(
    facts: int = 600,
    entities: int = 30,
    relations: int = 3,
    snapshots: int = 20,
    task: str = "forecast",
    intervals: bool = False,
    seed: int = 0,
) -> TemporalDataset:
    """Random facts with hubs, whose triples recur in bursts. Repeats are dropped, so ``facts`` is a bound.

    Args:
        facts: Facts to draw. Each triple is drawn three times on average.
        entities: The number of entities. Popularity falls with the id.
        relations: The number of relations.
        snapshots: Times run from 0 to one less than this.
        task: The data set's task.
        intervals: Whether each fact lasts for up to three more steps.
        seed: The seed of all draws.
    """
    random = np.random.default_rng(seed)
    triples = max(facts // 3, 1)
    subject, object_ = (entities * random.random((2, triples)) ** 3).astype(np.int64)
    relation = random.integers(relations, size=triples)
    centre = random.integers(snapshots, size=triples)
    drawn = random.integers(triples, size=facts)
    time = (centre[drawn] + random.laplace(scale=snapshots / 10, size=facts).astype(np.int64)) % snapshots
    end = np.minimum(time + random.integers(4, size=facts), snapshots - 1) if intervals else None
    columns = Facts(subject[drawn], relation[drawn], object_[drawn], time, end)
    return TemporalDataset(
        columns[distinct_rows(columns, Calendar())],
        Vocabulary([f"e{entity} g{entity // 5}" for entity in range(entities)]),
        Vocabulary([f"r{number}" for number in range(relations)]),
        task=task,
    )
