"""What an update refuses, as it would spoil the run, and what it points out."""

import logging

import numpy as np

from tgkg.data.calendar import DAY, UNKNOWN, Calendar
from tgkg.data.changes import holds
from tgkg.data.dataset import TemporalDataset, distinct_rows
from tgkg.data.facts import Facts
from tgkg.data.jumps import first_jump, longest_pause
from tgkg.errors import InputError, some_of

logger = logging.getLogger(__name__)

_DAYS = Calendar("second", DAY)


def _shown(data: TemporalDataset, row: int) -> str:
    return repr(list(data.named(row).values()))


def require_no_jump(known: TemporalDataset, added: TemporalDataset) -> None:
    """Refuses facts that would move the present much further than any usual pause does."""
    calendar = known.calendar
    present = known.present_step
    past = np.union1d(calendar.steps(known.facts.starts), [present])
    steps = calendar.steps(added.facts.time)
    later = np.unique(steps[steps > present])
    if len(later) and (jump := first_jump(past[past <= present], later, calendar)) is not None:
        fact = _shown(added, int((steps == later[jump]).argmax()))
        before = calendar.label(later[jump - 1] if jump else present)
        raise InputError(
            f"The fact {fact} comes long after {before}, and would move the present. "
            "Correct its time or check --date-format; or if it is true, give --accept-jump."
        )


def note_early(known: TemporalDataset, added: TemporalDataset) -> None:
    """Points out a fact from long before all others, as a mistyped or misread date may be."""
    steps = np.unique(known.calendar.steps(known.facts.starts))
    times = known.calendar.steps(added.facts.time)
    early = (times != UNKNOWN) & (times < steps[0] - int(longest_pause(steps, known.calendar)))
    if early.any():
        logger.warning(
            f"The fact {_shown(added, int(early.argmax()))} lies long before the run's first time, "
            f"{known.calendar.label(steps[0])}. If its time is wrong, --undo the update."
        )


def require_usual_sides(known: TemporalDataset, new: Facts) -> None:
    """Refuses facts whose subjects have only been objects, and the other way round.

    It stands in for the training table's column order, which runs of format 1 did not keep.
    """
    size = max(known.num_entities, int(max(new.subject.max(), new.object.max())) + 1)
    as_subject, as_object = (
        np.bincount(ids, minlength=size) > 0 for ids in (known.facts.subject, known.facts.object)
    )
    side = as_subject.astype(np.int64) - as_object
    if side[new.subject].sum() < side[new.object].sum():
        raise InputError(
            "The file has no header, and its subjects have so far been objects. Add a header, or give "
            "--subject and --object their positions."
        )


def check_step(known: TemporalDataset, new: TemporalDataset) -> None:
    """Refuses dates that a guessed step of a week or more merges, and points out those that it rounds."""
    calendar = known.calendar
    if not calendar.dated or calendar.seconds <= DAY or "step" in known.reader:
        return
    starts = new.facts.time[new.facts.time != UNKNOWN]
    between = starts[calendar.moments(calendar.steps(starts)) // DAY != starts // DAY]
    if not len(between):
        return

    def merged(facts: Facts) -> int:
        return len(distinct_rows(facts, _DAYS)) - len(distinct_rows(facts, calendar))

    fault = (
        f"The run's step is a {calendar.name}, as guessed from its first dates, "
        f"and {calendar.format(between.min())} falls inside one"
    )
    if lost := merged(Facts.concatenate([known.facts, new.facts])) - merged(known.facts):
        raise InputError(
            f"{fault}. That would merge {lost:,} of these facts with others. Give --step {calendar.name} "
            "to accept it, or train a new run on all files."
        )
    logger.warning(f"{fault}. Such a fact counts for its whole {calendar.name}.")


def check_labels(known: TemporalDataset, new: TemporalDataset, same_kind: bool) -> None:
    """Points out ids that come with another label. One that changes sides as well may be another thing."""
    for kind in ("entities", "relations"):
        own, given = (getattr(data, kind) for data in (known, new))
        if given.names == given.keys:
            continue
        ids = own.extended(given)[1].tolist()
        relabelled = {
            number: (key, name.removesuffix(f" ({key})"))
            for number, key, name in zip(ids, given.keys, given.names, strict=True)
            if number < len(own) and name != key
            if name.removesuffix(f" ({key})") != own[number].removesuffix(f" ({key})")
        }
        if kind == "entities" and not same_kind:
            _require_same_sides(known, known.aligned(new).facts, relabelled)
        if relabelled:
            names = [
                f"{key!r} stays {own[number]!r}, not {name!r}" for number, (key, name) in relabelled.items()
            ]
            logger.warning(f"An update changes no label: {some_of(names)}. Train a new run to rename them.")


def _require_same_sides(known: TemporalDataset, new: Facts, relabelled: dict[int, tuple[str, str]]) -> None:
    for role in ("subject", "object"):
        newcomers = np.setdiff1d(getattr(new, role), getattr(known.facts, role))
        for number in sorted(relabelled.keys() & set(newcomers.tolist())):
            key, name = relabelled[number]
            if known.entities[number] != key:
                raise InputError(
                    f"The id {key!r} is {known.entities[number]!r} in the run, and here the {role} "
                    f"{name!r}. If they are two things, train a new run with --separate-ids; "
                    "if not, give --no-separate-ids."
                )


def note_absent(known: TemporalDataset, gone: TemporalDataset) -> None:
    """Points out the facts to remove that the run does not hold."""
    absent = np.flatnonzero(~holds(known, gone.facts))
    if len(absent):
        logger.warning(
            f"The run does not hold {len(absent):,} of the facts to remove, "
            f"such as {_shown(gone, int(absent[0]))}."
        )
