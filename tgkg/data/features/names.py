"""The words that entities' names share."""

import math
from collections import Counter

import torch
from torch import Tensor

from tgkg.data.history import History
from tgkg.data.index import matches, spans
from tgkg.data.vocabulary import words_of

_MOST_NAMES = 1024  # a word in more names than this says too little to be worth listing them


class NameWords:
    """Each name as a unit vector of inverse document frequencies, in sparse form.

    Args:
        history: Gives the names and the device.
        known: The words and their frequencies come from the first ``known`` names, so that entities added
            after training change nothing for the others.

    Attributes:
        size: The number of words: those in two or more known names.
    """

    def __init__(self, history: History, known: int) -> None:
        names = [words_of(name) for name in history.names]
        counts = Counter(word for words in names[:known] for word in words)
        shared = sorted(word for word, count in counts.items() if count > 1)
        ids, self.size = {word: number for number, word in enumerate(shared)}, len(shared)
        pairs = [(entity, ids[word]) for entity, words in enumerate(names) for word in words if word in ids]
        table = torch.tensor(pairs, dtype=torch.long, device=history.device).view(-1, 2)
        entity, self._word = table.T.contiguous()
        frequency = torch.tensor([float(counts[word]) for word in shared], device=history.device)[self._word]
        idf = math.log(known) - frequency.log()
        self._weight = idf / idf.new_full((len(names),), 1e-12).index_add_(0, entity, idf**2).sqrt()[entity]
        self._first = torch.searchsorted(entity, torch.arange(len(names) + 1, device=history.device))
        listed = (frequency <= _MOST_NAMES).nonzero()[:, 0]
        listed = listed[self._word[listed].argsort(stable=True)]
        self._by_word = self._word[listed], entity[listed], self._weight[listed]

    def _of(self, entities: Tensor) -> tuple[Tensor, Tensor]:
        return spans(self._first[entities], self._first[entities + 1])

    def embed(self, table: Tensor, entities: Tensor | None = None) -> Tensor:
        """The weighted sum of ``table``'s rows over the words of each of ``entities``, or of all."""
        words, weights, first = self._word, self._weight, self._first[:-1]
        if entities is not None:
            position, counts = self._of(entities)[1], self._first.diff()[entities]
            words, weights, first = words[position], weights[position], counts.cumsum(0) - counts
        return torch.nn.functional.embedding_bag(words, table, first, mode="sum", per_sample_weights=weights)

    def similar(self, entities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """All names that share a word with each of ``entities``: its number, the other, and their cosine."""
        owner, position = self._of(entities)
        words, others, weights = self._by_word
        word, found = matches(words, self._word[position])
        size = len(self._first)
        keys, pair = (owner[word] * size + others[found]).unique(return_inverse=True)
        cosine = weights.new_zeros(len(keys)).index_add_(
            0, pair, self._weight[position][word] * weights[found]
        )
        return keys // size, keys % size, cosine
