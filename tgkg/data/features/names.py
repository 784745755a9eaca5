"""The words that entities' names and attributes share."""

import math
from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor

from tgkg.data.history import History
from tgkg.data.index import add_rows, inverted, matches, spans

_MOST_NAMES = 1024  # a word in more names than this says too little to be worth listing them
_TINY = 1e-12  # keeps a name whose words are in all names from dividing by 0


class Likeness(NamedTuple):
    """The names that share a word with some given ones."""

    owner: Tensor  # [similar names]: a position among those given, in order
    entity: Tensor  # [similar names]
    cosine: Tensor  # [similar names]


class NameWords:
    """Each name as a unit vector of inverse document frequencies. A *use* is one word of one name.

    Args:
        history: Gives the names and the device.
        known: The words and their frequencies come from the first ``known`` names, so that entities added
            after training change nothing for the others.

    Attributes:
        words: Those in two or more known names.
        size: Their number.
    """

    def __init__(self, history: History, known: int) -> None:
        device = history.device
        names = history.words(known)
        counts = Counter(word for words in names[:known] for word in words)
        shared = sorted(word for word, count in counts.items() if count > 1)
        ids = {word: number for number, word in enumerate(shared)}
        self.words = shared
        self.size = len(shared)

        uses = [(entity, ids[word]) for entity, words in enumerate(names) for word in words if word in ids]
        entity, self._word = torch.tensor(uses, dtype=torch.long, device=device).view(-1, 2).T.contiguous()
        uses_of_word = torch.tensor([float(counts[word]) for word in shared], device=device)
        self._place = inverted(uses_of_word.argsort(descending=True, stable=True))  # 0 for the commonest
        frequency = uses_of_word[self._word]  # [uses]
        idf = math.log(known) - frequency.log()
        length = idf.new_full((len(names),), _TINY).index_add_(0, entity, idf**2).sqrt()  # [entities]
        self._weight = idf / length[entity]  # [uses]
        self._first = torch.searchsorted(entity, torch.arange(len(names) + 1, device=device))

        listed = (frequency <= _MOST_NAMES).nonzero()[:, 0]
        listed = listed[self._word[listed].argsort(stable=True)]
        self._by_word = self._word[listed], entity[listed], self._weight[listed]

    def _uses_of(self, entities: Tensor) -> tuple[Tensor, Tensor]:
        """For each use by one of ``entities``: that entity's position among them, and the use."""
        return spans(self._first[entities], self._first[entities + 1])

    def embed(self, table: Tensor, entities: Tensor | None = None) -> Tensor:
        """The weighted sum of ``table``'s rows over the words of each of ``entities``, or of all.

        A table with fewer rows than there are words holds the :meth:`commonest`.
        """
        use: Tensor | slice = slice(None)
        first = self._first[:-1]
        if entities is not None:
            _, use = self._uses_of(entities)
            counts = self._first.diff()[entities]
            first = counts.cumsum(0) - counts
        row, weight = self._word[use], self._weight[use]
        if len(table) < self.size:
            row = self._place[row]
            weight = weight * (row < len(table))
            row = row.clamp(max=len(table) - 1)
        return torch.nn.functional.embedding_bag(row, table, first, mode="sum", per_sample_weights=weight)

    def commonest(self, count: int) -> list[str]:
        """The word of each row of a table."""
        if count >= self.size:
            return self.words
        return [self.words[number] for number in self._place.argsort()[:count].tolist()]

    def similar(self, entities: Tensor) -> Likeness:
        """All names that share a word with each of ``entities``."""
        owner, use = self._uses_of(entities)
        words, others, other_weights = self._by_word
        own, other = matches(words, self._word[use])  # each [shared words]: a use on either side
        stride = len(self._first)
        keys, pair = (owner[own] * stride + others[other]).unique(return_inverse=True)
        cosine = add_rows(self._weight[use][own] * other_weights[other], pair, len(keys))
        return Likeness(keys // stride, keys % stride, cosine)
