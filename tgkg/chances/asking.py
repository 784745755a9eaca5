"""Users' questions about the future, and the answers in their own names and dates."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import tgkg
from tgkg.chances.forecaster import Chances, Forecaster
from tgkg.chances.outlook import Outlook, Pattern
from tgkg.errors import InputError, counted
from tgkg.prediction.answering import Answer
from tgkg.prediction.predictor import carried, named_evidence
from tgkg.prediction.questions import Question, parse_names, require_top

logger = logging.getLogger(__name__)

Row = dict[str, Any]

_NAMES = Pattern._fields
_CANDIDATES = 4  # for each fact that is shown,
_MORE_CANDIDATES = 200  # and these besides
_FEW_FACTS = 30
_MOST_SPARES = 5000  # for the candidates that happened, when those that did not are wanted


@dataclass(frozen=True)
class Ask:
    """What ``tgkg forecast`` is asked. See :meth:`tgkg.Run.forecast`."""

    names: Mapping[str, Any]
    within: str | int | None = None
    time: Any = None
    new: bool = False
    ending: bool = False
    candidates: Any = None
    top: int | None = None
    explain: bool = False
    by_step: bool = False

    def __post_init__(self) -> None:
        require_top(self.top)
        if self.ending and self.new:
            raise InputError("An interval that can end is not new. Give --ending or --new.")


def window_of(forecaster: Forecaster, time: Any, within: str | int | None) -> range:
    """The ticks from ``time``, or else from the next step."""
    predictor = forecaster.predictor
    data = predictor.data
    if time is None:
        start = max(forecaster.ticks.at(predictor.next_step), forecaster.present + 1)
    else:
        start = forecaster.ticks.at(data.calendar.step_of(tgkg.io.parse_time(time, data)))
    return range(start, start + forecaster.ticks.length(within, start))


def _pattern(forecaster: Forecaster, names: Mapping[str, Any]) -> Pattern:
    return Pattern(*parse_names(names, forecaster.predictor.data, forecaster.predictor.history))


def _caution(forecaster: Forecaster, pattern: Pattern, window: range) -> None:
    if (facts := len(forecaster.past.tick)) < _FEW_FACTS:
        logger.warning(f"With only {counted(facts, 'fact')} to learn from, these chances are rough.")
    forecaster.predictor.cautions.about_chances(Question(*pattern, forecaster.ticks.step(window.start), None))


def _fact_of(forecaster: Forecaster, patterns: list[Pattern]) -> Tensor:
    return forecaster.past.fact(*torch.tensor(patterns, dtype=torch.long).view(-1, 3).T)


def _open_intervals(forecaster: Forecaster, pattern: Pattern) -> Tensor:
    if forecaster.predictor.data.facts.end is None:
        raise InputError("--ending is for facts that last, and this run's have no end column.")
    fact, first, last = forecaster.intervals
    holding = fact[(first <= forecaster.present) & ((last < 0) | (last > forecaster.present))].unique()
    return holding[pattern.matches(forecaster.past.triple(holding))]


def _chances(
    forecaster: Forecaster, ask: Ask, window: range, facts: Tensor, outlook: Outlook | None = None
) -> Chances:
    """With ``ending``, the chance that a fact has ended by each tick."""
    if not ask.ending:
        return forecaster.chances(outlook or forecaster.outlook(window), facts)
    if window.start <= forecaster.present:
        raise InputError(
            "--ending is about the intervals that are open now, so --time must lie after the present."
        )
    from_now = forecaster.outlook(range(forecaster.present + 1, window.stop))
    ended = 1 - forecaster.chances(from_now, facts).by_tick.cummin(1).values[:, -len(window) :]
    fact, first, last = forecaster.intervals
    is_dated = (first <= forecaster.present) & (last >= 0) & ~torch.isin(fact, fact[last < 0])
    ends = dict(
        sorted(zip(fact[is_dated].tolist(), last[is_dated].tolist(), strict=True))
    )  # the latest of each
    for row, key in enumerate(facts.tolist()):
        if key in ends:
            ended[row] = torch.tensor(list(window)) >= ends[key]
    return Chances(ended[:, -1], ended)


def _listed(forecaster: Forecaster, ask: Ask, pattern: Pattern, outlook: Outlook, top: int) -> Tensor:
    """The facts among which the answer's are."""
    if ask.ending:
        return _open_intervals(forecaster, pattern)
    if None not in pattern:
        return _fact_of(forecaster, [pattern])
    count = _CANDIDATES * top + _MORE_CANDIDATES
    return forecaster.candidates(outlook, pattern, count, count // 2, ask.new)


def _one_way(forecaster: Forecaster, facts: Tensor) -> Tensor:
    """The facts, with one direction for both of a symmetric relation's."""
    symmetric = torch.from_numpy(forecaster.predictor.data.symmetric)
    subject, relation, object_ = forecaster.past.triple(facts)
    is_turned = torch.isin(relation, symmetric) & (subject > object_)
    return torch.where(is_turned, forecaster.past.fact(object_, relation, subject), facts).unique()


def _rows(forecaster: Forecaster, outlook: Outlook, facts: Tensor, chances: Chances, ask: Ask) -> list[Row]:
    predictor = forecaster.predictor
    ticks = forecaster.ticks
    window = outlook.window
    labels = ticks.labels(window)
    triples = torch.stack(forecaster.past.triple(facts), dim=1).tolist()
    rows: list[Row] = [
        {
            "subject": predictor.names[subject],
            "relation": predictor.data.relations[relation],
            "object": predictor.names[object_],
            **labels,
            "chance": chance,
            "new": is_new,
        }
        for (subject, relation, object_), chance, is_new in zip(
            triples, chances.within.tolist(), outlook.is_new(facts).tolist(), strict=True
        )
    ]
    if ask.by_step:
        times = [ticks.labels(range(tick, tick + 1))["time"] for tick in window]
        for row, by_tick in zip(rows, chances.by_tick.tolist(), strict=True):
            row["by_step"] = [
                {"time": time, "chance": chance} for time, chance in zip(times, by_tick, strict=True)
            ]
    if ask.explain:
        step = ticks.step(outlook.origin)
        answers = [Answer(0, 0.0, subject, relation, step, object_) for subject, relation, object_ in triples]
        for row, reasons in zip(rows, predictor.evidence(answers), strict=True):
            row["evidence"] = named_evidence(reasons, predictor.history, predictor.data)
    return rows


def _chosen(chances: Chances, rows: Tensor) -> Chances:
    return Chances(*(part[rows] for part in chances))


def _of_candidates(forecaster: Forecaster, ask: Ask, window: range) -> list[Row]:
    """The rows of a table of whole facts, likeliest first. Those with an unknown name come last."""
    given = [name for name in _NAMES if ask.names.get(name) is not None]
    table = tgkg.io.read_queries(ask.candidates, forecaster.predictor.data, given)
    patterns, known, failed = [], [], []
    for number, (cells, other) in enumerate(zip(table.parts, table.other, strict=True), start=1):
        names = {name: cells.get(name) or ask.names.get(name) for name in _NAMES}
        own = {"query": number, **carried(other)}
        try:
            if None in (pattern := _pattern(forecaster, names)):
                raise InputError("A candidate needs a subject, a relation and an object.")
            patterns.append(pattern)
            known.append(own)
        except InputError as error:
            failed.append({"rank": None, **own, **names, "chance": None, "error": str(error)})
    outlook = forecaster.outlook(window)
    facts = _fact_of(forecaster, patterns)
    chances = _chances(forecaster, ask, window, facts, outlook)
    order = chances.within.argsort(descending=True, stable=True)
    if ask.new:
        order = order[outlook.is_new(facts[order])]
    if ask.ending:
        order = order[torch.isin(facts[order], _open_intervals(forecaster, Pattern()))]
    order = order[: ask.top]
    rows = _rows(forecaster, outlook, facts[order], _chosen(chances, order), ask)
    return [
        {"rank": rank, **known[place], **row, "error": None}
        for rank, (place, row) in enumerate(zip(order.tolist(), rows, strict=True), start=1)
    ] + failed


@torch.no_grad()
def forecast(forecaster: Forecaster, ask: Ask) -> list[Row]:
    """The likeliest facts that fit."""
    window = window_of(forecaster, ask.time, ask.within)
    pattern = _pattern(forecaster, ask.names)
    _caution(forecaster, pattern, window)
    if ask.candidates is not None:
        return _of_candidates(forecaster, ask, window)
    outlook = forecaster.outlook(window)
    top = ask.top or 10
    facts = _listed(forecaster, ask, pattern, outlook, top)
    if ask.new:
        facts = facts[outlook.is_new(facts)]
    if pattern.subject is None and pattern.object is None:
        facts = _one_way(forecaster, facts)
    chances = _chances(forecaster, ask, window, facts, outlook)
    order = chances.within.argsort(descending=True, stable=True)[:top]
    rows = _rows(forecaster, outlook, facts[order], _chosen(chances, order), ask)
    return [{"rank": rank, **row} for rank, row in enumerate(rows, start=1)]


@torch.no_grad()
def with_chances_before(rows: list[Row], before: Forecaster, after: Forecaster, ask: Ask) -> list[Row]:
    """Adds to a what-if's rows the chance of each without it. A fact with a name that it brought has none."""
    window = window_of(after, ask.time, ask.within)
    patterns = {}
    for number, row in enumerate(rows):
        try:
            patterns[number] = _pattern(before, row)
        except InputError:
            continue
    if after.present > before.present:
        last = after.ticks.labels(range(after.present, after.present + 1))["until"]
        logger.warning(
            f"The supposed facts move the present to {last}, and count as all that happened until then. "
            "To suppose them beside the usual facts, date them no later than the present."
        )
    is_in_reach = window.stop - before.present - 1 <= before.fitted.longest
    if not is_in_reach:
        return [row | {"before": None} for row in rows]
    chances = _chances(before, ask, window, _fact_of(before, list(patterns.values()))).within.tolist()
    earlier = dict(zip(patterns, chances, strict=True))
    return [row | {"before": earlier.get(number)} for number, row in enumerate(rows)]


def counts(forecaster: Forecaster, ask: Ask) -> list[Row]:
    """The expected number of facts that fit: one row, or one for each step."""
    if ask.new or ask.ending or ask.explain or ask.candidates is not None:
        raise InputError(
            "--counts takes names and a window, but no --new, --ending, --explain or --candidates."
        )
    predictor = forecaster.predictor
    pattern = _pattern(forecaster, ask.names)
    window = window_of(forecaster, ask.time, ask.within)
    origin = forecaster.outlook(window).origin
    vocabularies = (predictor.names, predictor.data.relations.names, predictor.names)
    names = {
        role: None if number is None else vocabulary[number]
        for role, number, vocabulary in zip(_NAMES, pattern, vocabularies, strict=True)
    }
    return [
        names | forecaster.ticks.labels(part) | forecaster.count(pattern, origin, part)
        for part in ([range(tick, tick + 1) for tick in window] if ask.by_step else [window])
    ]


@torch.no_grad()
def surprises(
    forecaster: Forecaster, time: Any, within: str | int | None, top: int, explain: bool
) -> list[Row]:
    """The facts of a past window that had the lowest chances, and the likeliest that did not happen."""
    ask = Ask({}, top=top, explain=explain and forecaster.predictor.model.explains())
    past = forecaster.past
    if time is None:
        stop = forecaster.present + 1
        window = range(stop - forecaster.ticks.length(within, stop), stop)
    else:
        window = window_of(forecaster, time, within)
    if window.stop > forecaster.present + 1:
        present = forecaster.ticks.labels(range(forecaster.present, forecaster.present + 1))["time"]
        raise InputError(f"Surprises lie in the past, and the run knows facts up to {present}.")
    outlook = forecaster.outlook(window)
    _caution(forecaster, Pattern(), window)
    happened = past.facts_in(window)
    count = _CANDIDATES * top + _MORE_CANDIDATES + min(len(happened), _MOST_SPARES)
    due = forecaster.candidates(outlook, Pattern(), count, _MORE_CANDIDATES)
    due = due[~torch.isin(due, happened)]
    results = []
    for facts, did_happen in ((happened, True), (due, False)):
        chances = forecaster.chances(outlook, facts)
        order = chances.within.argsort(descending=not did_happen, stable=True)[:top]
        order = order[(chances.within[order] < 0.5) == did_happen]
        rows = _rows(forecaster, outlook, facts[order], _chosen(chances, order), ask)
        for rank, (row, fact) in enumerate(zip(rows, facts[order], strict=True), start=1):
            results.append({"rank": rank, "happened": did_happen, **row, "reason": _reason(outlook, fact)})
    return results


def _reason(outlook: Outlook, fact: Tensor) -> str:
    """What was known of a fact before the origin, in words."""
    past = outlook.past
    ticks = past.tick[(past.tick < outlook.origin) & (past.key == fact)]
    if len(ticks):
        last = past.ticks.labels(range(int(ticks.max()), outlook.origin))["time"]
        return f"It had happened in {counted(len(ticks), 'step')}, last in that of {last}."
    subject, _, object_ = past.triple(fact.view(1))
    origin = torch.tensor([outlook.origin])
    for role, entity in (("subject", subject), ("object", object_)):
        if not past.entities.before(entity, origin).any():
            return f"Its {role} had never occurred."
    has_met = past.meetings.before(past.meeting(subject, object_), origin).any()
    return "It had never happened" + (
        ", though the two had met." if has_met else ", and the two had never met."
    )
