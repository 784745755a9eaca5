"""The view from one origin: which facts are worth a look, and the odds of each."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from tgkg.chances.networks import ChanceNetworks, Curve, Estimates, Odds
from tgkg.chances.past import WIDTH, Inputs, Past

Scores = Callable[[Tensor, int], Iterator[tuple[slice, Tensor]]]
"""Gives a model's logits ``[pairs, entities]`` at an origin, on its device, in chunks that we may change."""

_LEAST_LOG_SHARE = -20.0
_RULED_OUT = -21.0  # the log-share of an entity that is unseen, or of an impossible kind
_LEAST_LOG_ESTIMATE = -14.0
_CELLS = 2**22  # keys × leads at once
_KEPT_SHARES = 2**26
_SCREENED = 4  # keys that a network looks at, for each that is wanted
_FEWEST_SCREENED = 4000


class Pattern(NamedTuple):
    """The names that facts must have, as ids, with ``None`` for any."""

    subject: int | None = None
    relation: int | None = None
    object: int | None = None

    def matches(self, triple: tuple[Tensor, ...]) -> Tensor:
        """A mask of the facts that fit."""
        mask = torch.ones_like(triple[0], dtype=torch.bool)
        for wanted, column in zip(self, triple, strict=True):
            if wanted is not None:
                mask &= column == wanted
        return mask


def _best(scores: Tensor, count: int) -> Tensor:
    return scores.topk(min(count, len(scores))).indices


class Outlook:
    """Reads no fact at or after its ``origin``. A fact's odds never depend on which others are asked for.

    Args:
        past: The facts.
        networks: The fitted networks.
        scores: The forecasting model.
        origin: The first tick whose facts are unknown.
        window: The ticks in question.
    """

    def __init__(
        self, past: Past, networks: ChanceNetworks, scores: Scores, origin: int, window: range
    ) -> None:
        self.past = past
        self.networks = networks
        self.scores = scores
        self.origin = origin
        self.window = window
        self.lead = torch.tensor([list(window)]) - origin  # [1, leads]
        self._unseen = torch.ones(past.num_entities, dtype=torch.bool)
        self._unseen[past.entities.seen_before(origin)] = False
        self._kept_pairs = torch.zeros(0, dtype=torch.long)  # in order
        self._kept_shares = torch.zeros(0, past.num_entities)

    def _at_origin(self, keys: Tensor) -> Tensor:
        return torch.full_like(keys, self.origin)

    def _curves(
        self, of: Callable[..., Inputs], network: Callable[[Inputs], Curve], keys: Tensor
    ) -> tuple[Curve, Tensor]:
        """The curves of some keys, and the inputs that describe their own history."""
        parts = []
        for chunk in keys.split(max(_CELLS // (8 * len(self.window)), 1)):
            inputs = of(chunk, self._at_origin(chunk), self.lead)
            parts.append((*network(inputs), inputs.history[:, : 2 * WIDTH]))
        level, by_lead, history = map(torch.cat, zip(*parts, strict=True))
        return Curve(level, by_lead), history

    def _rates(self, pairs: Tensor) -> Curve:
        return self._curves(self.past.of_pairs, self.networks.rate, pairs)[0]

    def _share_rows(self, pairs: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """The log-shares of the entities that had occurred by the origin."""
        for chunk, logits in self.scores(pairs, self.origin) if len(pairs) else ():
            is_out = logits.masked_fill_(self._unseen.to(logits.device), -math.inf).isneginf()
            shares = logits.copy_(logits.log_softmax(1)).clamp_(min=_LEAST_LOG_SHARE)
            yield chunk, shares.masked_fill_(is_out, _RULED_OUT)

    def _shares(self, pairs: Tensor, targets: Tensor) -> Tensor:
        """The log-share of each target among its pair's answers."""
        shares = torch.zeros(len(pairs))
        is_kept = torch.isin(pairs, self._kept_pairs)
        shares[is_kept] = self._kept_shares[
            torch.searchsorted(self._kept_pairs, pairs[is_kept]), targets[is_kept]
        ]
        rest = (~is_kept).nonzero()[:, 0]
        distinct, place = pairs[rest].unique(return_inverse=True)
        place, order = place.sort()
        rest = rest[order]
        for chunk, rows in self._share_rows(distinct):
            inside = slice(*torch.searchsorted(place, torch.tensor([chunk.start, chunk.stop])).tolist())
            cells = (place[inside] - chunk.start) * rows.size(1) + targets[rest[inside]]
            shares[rest[inside]] = rows.take(cells.to(rows.device)).cpu()
        return shares

    def is_new(self, facts: Tensor) -> Tensor:
        """Whether each fact never occurred before the origin."""
        return self.past.facts.before(facts, self._at_origin(facts))[:, -1] == 0

    def happened(self, facts: Tensor) -> Tensor:
        """Whether each fact is known to occur at each tick of the window: ``[facts, leads]``."""
        ticks = self.lead + self.origin
        return self.past.facts.count(facts.unsqueeze(1), ticks, ticks + 1) > 0

    def estimates(self, facts: Tensor) -> Estimates:
        """What a fact's own history says, and what the rate and the share of each of its ends say."""
        subject, _, object_ = self.past.triple(facts)
        pairs = torch.cat(self.past.ends(facts))  # [2 * facts]
        distinct, place = pairs.unique(return_inverse=True)
        rates = self._rates(distinct)
        shares = self._shares(pairs, torch.cat([object_, subject])).view(2, -1)
        levels = rates.level[place].view(2, -1)
        by_end = (rates.by_lead[place].view(2, len(facts), -1) + shares.unsqueeze(2)).clamp_(
            min=_LEAST_LOG_ESTIMATE
        )
        shared = by_end.mean(0)

        own, history = self._curves(self.past.of_facts, self.networks.recurrence, facts)
        is_new = self.is_new(facts)
        ends = (levels + shares).clamp_(min=_LEAST_LOG_ESTIMATE)  # [2, facts]
        level = torch.where(is_new, ends.mean(0), own.level.clamp(min=_LEAST_LOG_ESTIMATE))
        figures = [level, *ends, ends.amax(0), *shares.clamp(min=-12), *levels, 4 * is_new, level * is_new]
        summary = torch.cat([history, torch.stack(figures, dim=1) / 4], dim=1)
        return Estimates(summary, torch.where(is_new.unsqueeze(1), shared, own.by_lead), shared, self.lead)

    def odds(self, facts: Tensor) -> Odds:
        """The corrected odds of any facts."""
        return self.networks.correction(self.estimates(facts))

    def _busiest(
        self, stream_keys: Tensor, counts: Callable[[Tensor, Tensor], Tensor], wanted: int
    ) -> Tensor:
        """A cheap first cut of known keys, by their recent rates."""
        origin = self._at_origin(stream_keys)
        rates = self.past.rates(counts(stream_keys, origin), origin)[:, 1:].mean(1)
        return stream_keys[_best(rates, max(_SCREENED * wanted, _FEWEST_SCREENED))]

    def _pairs_for(self, pattern: Pattern, count: int) -> Tensor:
        """The pairs whose answers may fit the pattern, or the ``count`` busiest."""
        past = self.past
        relations = torch.arange(past.num_forward_relations)
        if pattern.relation is not None:
            relations = relations[pattern.relation, None]
        if pattern.subject is not None:
            pairs = pattern.subject * past.num_relations + relations
        elif pattern.object is not None:
            pairs = pattern.object * past.num_relations + relations + past.num_forward_relations
        else:
            pairs = past.pairs.seen_before(self.origin)
            pairs = self._busiest(
                pairs[torch.isin(pairs % past.num_forward_relations, relations)], past.pairs.before, count
            )
        return (
            pairs[_best(self._rates(pairs).by_lead.logsumexp(1), count)].sort().values
            if len(pairs)
            else pairs
        )

    def _proposed(self, pattern: Pattern, pairs: int, count: int) -> tuple[Tensor, Tensor]:
        """The new facts that the model likes best, with the logarithm of their expected number."""
        past = self.past
        asked = self._pairs_for(pattern, min(pairs, max(_KEPT_SHARES // past.num_entities, 1)))
        if not len(asked):
            return asked, torch.zeros(0)
        self._kept_pairs = asked
        self._kept_shares = torch.cat([rows.cpu() for _, rows in self._share_rows(asked)])
        source, relation = (
            (asked // past.num_relations).unsqueeze(1),
            (asked % past.num_relations).unsqueeze(1),
        )
        if None in (pattern.subject, pattern.object):
            shares, targets = self._kept_shares.topk(min(4 * count // len(asked) + 20, past.num_entities))
        else:
            targets = torch.full_like(source, pattern.object or 0)
            shares = self._kept_shares.gather(1, targets)
        facts = past.fact(source, relation, targets).flatten()
        expected = (shares + self._rates(asked).by_lead.logsumexp(1, keepdim=True)).flatten()
        kept = self.is_new(facts) & (shares.flatten() > _RULED_OUT)
        return facts[kept], expected[kept]

    def candidates(self, pattern: Pattern, count: int, pairs: int, only_new: bool = False) -> Tensor:
        """Up to ``count`` promising facts that fit. The model is asked about so many ``pairs``."""
        past = self.past
        facts, expected = self._proposed(pattern, pairs, count)
        known = past.facts.seen_before(self.origin)
        known = known[pattern.matches(past.triple(known))]
        if len(known) and not only_new:
            known = self._busiest(known, past.facts.before, count)
            logits = self._curves(past.of_facts, self.networks.recurrence, known)[0].by_lead
            facts = torch.cat([facts, known])
            expected = torch.cat([expected, torch.nn.functional.logsigmoid(logits).logsumexp(1)])
        return facts[_best(expected, count)].unique()
