"""Readable, distinct names of predicates, such as ``playsFor[1998-2004]``."""

import re
from collections.abc import Sequence

import numpy as np

from tgkg.data.calendar import DAY, Calendar
from tgkg.transforms.splime.segments import Segments


def periods(segments: Segments, calendar: Calendar) -> list[tuple[str, str]]:
    """The first and last year, month, day, second or integer of each predicate."""
    bins = segments.bins
    units = np.stack([bins.starts * calendar.length, (bins.ends + 1) * calendar.length - 1])
    if calendar.unit == "month":
        units = units.astype("datetime64[M]").astype(
            "datetime64[M]" if calendar.length % 12 else "datetime64[Y]"
        )
    else:
        units = units + calendar.offset
        if calendar.dated:
            precision = "datetime64[s]" if calendar.length % DAY else "datetime64[D]"
            units = units.astype("datetime64[s]").astype(precision)
    starts, ends = units.astype(str)
    return list(zip(starts[segments.first].tolist(), ends[segments.last].tolist(), strict=True))


def _bracket(first: str, last: str) -> str:
    if first == last:
        return f"[{first}]"
    return f"[{first}..{last}]" if "-" in first + last else f"[{first}-{last}]"


def predicate_names(
    segments: Segments, relations: Sequence[str], calendar: Calendar, bare: bool
) -> list[str]:
    """Each predicate's relation and period, or with ``bare`` its relation alone.

    A period has no bracket in it and a relation's periods differ, so the names are distinct.
    """
    plain = [re.sub(r"^<(.+)>$", r"\1", name) for name in relations]  # YAGO writes <playsFor>
    relations = plain if len(set(plain)) == len(plain) else relations
    # PyKEEN drops relations whose names end in _inverse.
    if bare and not any(name.endswith("_inverse") for name in relations):
        return list(relations)
    return [
        relations[relation] + _bracket(*period)
        for relation, period in zip(segments.relation.tolist(), periods(segments, calendar), strict=True)
    ]
