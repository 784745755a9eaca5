"""Initial entity states from the words of names."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import Parameter, functional

from tgkg.data.index import matches
from tgkg.data.vocabulary import words_of

OUTSIDE, INSIDE, PLAIN = range(3)  # a word is before the last brackets, in them, or in a name with none
_WORD_DEVIATION = 0.02
_OWN_SCALE = 0.005


def word_links(names: Sequence[str], unit: str) -> tuple[Tensor, list[str]]:
    """``[3, links]``: an entity, a place and a word, for each word of each name; and the distinct words.

    With phrases for a ``unit``, "Police (South Africa)" has two words, and shares one with "South Africa".
    """
    ids: dict[str, int] = {}
    links = []
    for entity, name in enumerate(names):
        outside, bracket, inside = name.rpartition("(")
        for place, text in ((OUTSIDE, outside), (INSIDE, inside)) if bracket else ((PLAIN, name),):
            words = words_of(text)
            for word in [" ".join(words)] if words and unit == "phrase" else words:
                links.append((entity, place, ids.setdefault(word, len(ids))))
    return torch.tensor(links, dtype=torch.long).view(-1, 3).T, list(ids)


class InitialEntities(torch.nn.Module):
    """Unit-norm states: an entity's own vector, plus the mean of its words' vectors if there are words.

    Args:
        num_entities: The number of entities.
        dim: The width.
        num_words: The number of distinct words.
        num_links: The columns of :func:`word_links`, which the caller copies into ``links``.
    """

    links: Tensor

    def __init__(self, num_entities: int, dim: int, num_words: int, num_links: int) -> None:
        super().__init__()
        self.own = Parameter(torch.randn(num_entities, dim))
        self.words = Parameter(torch.randn(num_words, dim) * _WORD_DEVIATION) if num_words else None
        if num_words:
            self.places = Parameter(torch.ones(3, dim))
            self.register_buffer("links", torch.zeros(3, num_links, dtype=torch.long))

    def forward(self, chosen: Tensor | None = None) -> Tensor:
        """``[entities, dim]``, for the ``chosen`` entities or for all."""
        own = self.own if chosen is None else self.own.index_select(0, chosen)
        if self.words is None:
            return functional.normalize(own)
        entity, place, word = self.links
        if chosen is not None:
            entity, link = matches(entity, chosen)
            place = place[link]
            word = word[link]
        count = own.new_zeros(len(own)).index_add_(0, entity, own.new_ones(len(entity)))
        table = (self.words[:, None] * self.places).flatten(0, 1)  # [words * places, dim]
        vectors = table.index_select(0, word * len(self.places) + place)  # [links, dim]
        means = vectors / count.index_select(0, entity)[:, None]
        # Scaled here, not at the start: Adam then moves the own vector slowly, and the words lead.
        return functional.normalize((_OWN_SCALE * own).index_add_(0, entity, means))
