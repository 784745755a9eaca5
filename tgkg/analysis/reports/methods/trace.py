"""Trace's decay, measured from the network's scores."""

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from tgkg.analysis.reports.drawing import WIDE, NoPicture, add_legend, colour, label, new_figure
from tgkg.analysis.reports.methods.common import common_relations
from tgkg.data.facts import Facts
from tgkg.data.history import History
from tgkg.run.run import Run

_RELATIONS = 8
_AGES = 14


def _lone_facts(run: Run) -> Facts:
    """The latest training fact of each common relation, such that no two share an entity, moved to step 0."""
    train = run.data.part("train")
    rows = []
    used = list[int]()
    for relation in common_relations(run, _RELATIONS):
        own = np.flatnonzero((train.relation == relation) & (train.subject != train.object))
        free = own[~np.isin(train.subject[own], used) & ~np.isin(train.object[own], used)]
        if len(free):
            rows.append(row := free[train.time[free].argmax()])
            used += [train.subject[row], train.object[row]]
    if not rows:
        raise NoPicture("No training fact joins two entities.")
    return Facts(train.subject[rows], train.relation[rows], train.object[rows], np.zeros(len(rows), np.int64))


def decay_by_relation(run: Run) -> Figure:
    """How the log-odds of a lone fact's object change as the fact ages, for the commonest relations.

    The model reads a history with one fact of each relation, and is asked for that fact again at later times.
    Any model that reads its history can be measured so.
    """
    data = run.data
    facts = _lone_facts(run)
    history = History(facts, data.entities.names, data.num_relations, data.unit, data.task, run.device)
    youngest = max(round(data.unit), 1)
    oldest = max(int(np.ptp(data.part("train").time)), 2 * youngest)
    ages = np.unique(np.geomspace(youngest, oldest, _AGES).round().astype(np.int64))
    subject, relation, answer = (torch.from_numpy(column).to(run.device) for column in facts.triple)

    @torch.no_grad()
    def log_odds(age: int) -> torch.Tensor:
        scores = run.model.score(subject, relation, torch.full_like(subject, age), history).float()
        rivals = scores.scatter(1, answer.unsqueeze(1), -torch.inf).logsumexp(1)
        return scores.gather(1, answer.unsqueeze(1))[:, 0] - rivals

    curves = torch.stack([log_odds(age) for age in ages.tolist()], dim=1).numpy(force=True)
    figure, (axes,) = new_figure(WIDE, 3.2)
    for number, curve in enumerate(curves):
        name = label(data.relations[facts.relation[number]])
        axes.plot(ages, curve - curve[0], marker=".", color=colour(number), label=name)
    axes.set(xscale="log", xlabel="age of the fact, in steps", ylabel="change in log-odds")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if oldest < 1000 * youngest else (1,)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    add_legend(figure, beside=True)
    return figure
