"""Users' queries, from names and dates to ids and steps."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tgkg
from tgkg.data.dataset import TemporalDataset
from tgkg.data.history import History
from tgkg.data.vocabulary import kind_key
from tgkg.errors import InputError
from tgkg.prediction.advice import models_that

PARTS = ("subject", "relation", "object", "time", "end")


class Question(NamedTuple):
    """A fact in ids and steps, with ``None`` for what is left out."""

    subject: int | None
    relation: int | None
    object: int | None
    time: int | None
    end: int | None

    @property
    def at_one_step(self) -> bool:
        """Whether it names one step, and not a period or any time."""
        return self.time is not None and self.end is None


def require_top(top: int | None) -> None:
    """Refuses to list no answers."""
    if top is not None and top < 1:
        raise InputError(f"--top must be at least 1, not {top}.")


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip() in ("", "?"))


def parse_names(given: Mapping[str, Any], data: TemporalDataset, history: History) -> list[int | None]:
    """The ids of any subject, relation and object, which the model's ``history`` must be able to hold."""
    ids: list[int | None] = []
    for part in PARTS[:3]:
        if _is_blank(value := given.get(part)):
            ids.append(None)
            continue
        is_relation = part == "relation"
        names = data.relations if is_relation else data.entities
        if not is_relation and data.directory is not None:
            value = data.directory.aliases.get(str(value), value)
        marked = kind_key(part, str(value))
        number = names.find(
            marked if marked in names else str(value), "relation" if is_relation else "entity"
        )
        if number >= (history.num_forward_relations if is_relation else history.num_entities):
            advice = "Run tgkg retrain --refit"
            if not is_relation:
                advice += f", or use {models_that(lambda kind: kind.inductive, data.task)}, which can"
            raise InputError(f"{value!r} is new since training, and this model cannot score it. {advice}.")
        ids.append(number)
    return ids


def parse_question(
    given: Mapping[str, Any], data: TemporalDataset, history: History, order: str | None = None
) -> Question:
    """Checks one query's names and times."""
    steps = [
        None if _is_blank(value) else data.calendar.step_of(tgkg.io.parse_time(value, data, order))
        for value in map(given.get, PARTS[3:])
    ]
    question = Question(*parse_names(given, data, history), *steps)
    if question[:3].count(None) > 1:
        raise InputError("Give at least two of subject, relation and object. The one left out is predicted.")
    if question.end is not None:
        if data.task == "forecast":
            raise InputError("A forecast is for one step, so it takes no --end.")
        if question.time is None or question.end < question.time:
            raise InputError("--end needs a --time that is no later.")
    return question
