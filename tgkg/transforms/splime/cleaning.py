"""Closed, forward intervals from facts as they were read."""

import tomllib
from dataclasses import dataclass, replace
from importlib import resources
from typing import Any

import numpy as np

from tgkg.data.calendar import UNKNOWN
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import Facts
from tgkg.errors import InputError, require_choice


@dataclass(frozen=True)
class Cleaning:
    """How unknown bounds are filled, and which facts are left out.

    Args:
        start: The step of an unknown start. By default, the first step of the fit set.
        end: The step of an open end. By default, the last step of the fit set.
        drop_partial: Whether to leave out facts with a partly known year.
    """

    start: int | None = None
    end: int | None = None
    drop_partial: bool = False

    @classmethod
    def of(cls, data: TemporalDataset, preset: str | None = None) -> "Cleaning":
        """The cleaning that ``preset`` names, or else the one for ``data``'s name, or else the default."""
        file = resources.files("tgkg.transforms.splime") / "presets.toml"
        presets: dict[str, Any] = {"default": {}} | tomllib.loads(file.read_text("utf-8"))
        if preset is not None:
            require_choice("preset", preset, presets)
        values = presets.get(preset or data.preset_name or "default", {})
        if values and data.calendar.dated:
            raise InputError(f"The preset {preset or data.name} is for integer years. Use --preset default.")
        steps = {
            bound: int(data.calendar.steps(np.array(values[bound])))
            for bound in ("start", "end")
            if bound in values
        }
        return cls(**values | steps)

    def apply(self, facts: Facts, span: tuple[int, int] | None = None) -> tuple[Facts, dict[str, int]]:
        """The facts that stay, with an end and their old position as ``row``; and the others by reason.

        ``span`` holds the first and last step of the fit set. Without it, ``facts`` are the fit set.
        """
        start, end = facts.bounds[0], facts.bounds[-1]
        no_start, no_end = start == UNKNOWN, end == UNKNOWN
        if no_start.any() or no_end.any():
            first, last = span or _known_span(np.concatenate([start[~no_start], end[~no_end]]))
            # A default fill never reverses a fact that lies outside the fit set's span.
            early = np.where(no_end, first, np.minimum(first, end)) if self.start is None else self.start
            late = np.maximum(last, start) if self.end is None else self.end
            start, end = np.where(no_start, early, start), np.where(no_end, late, end)
        partial = facts.partial if self.drop_partial and facts.partial is not None else np.zeros_like(no_end)
        reasons = {"partly known year": partial, "end before start": (end < start) & ~partial}
        kept = replace(facts, time=start, end=end, row=np.arange(len(facts)))[~partial & (start <= end)]
        return kept, {reason: int(mask.sum()) for reason, mask in reasons.items() if mask.any()}


def _known_span(steps: np.ndarray) -> tuple[int, int]:
    if not len(steps):
        raise InputError("No fact of the fit set has a known time. Check --time and --end.")
    return int(steps.min()), int(steps.max())
