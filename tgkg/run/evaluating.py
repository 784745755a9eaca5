"""One evaluation of a run, under any protocol and on any data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tgkg import devices
from tgkg.data.facts import TRAIN
from tgkg.errors import InputError, counted, require_choice
from tgkg.evaluation.calibration import Calibration
from tgkg.evaluation.evaluator import Evaluator, Score
from tgkg.evaluation.protocol import Protocol
from tgkg.evaluation.ranking import Ranking
from tgkg.run import other_data
from tgkg.store.knowledge import RANKS
from tgkg.store.ranks import unpack_ranks
from tgkg.training import inspection, making, memory, processes
from tgkg.training.assessment import Assessor
from tgkg.training.online import OnlineLearner

if TYPE_CHECKING:
    from tgkg.run.run import Run


class Evaluation:
    """Ranks each split once, when it is first wanted. It takes the options of ``Run.evaluate``."""

    def __init__(
        self,
        run: "Run",
        data: Any = None,
        candidates: Any = None,
        online: int = 0,
        sample: int | None = None,
        **rules: Any,
    ) -> None:
        self.run = run
        self.online = int(online)
        self.data = run.data
        self._notes: list[str] = []
        self._held_out: dict[str, np.ndarray] = {}
        self._evaluators: dict[str, Evaluator] = {}
        self._rankings: dict[str, Ranking] = {}
        other = None if data is None else other_data.read_other(run, data)
        if other is not None:
            self.data = other_data.in_ids_of(run, other)
            self._hold_out()
        own = Protocol(sample=run.record.get("sample", 0))
        sample = own.sample if sample is None else sample
        self.protocol = Protocol(candidates=run.names_in(candidates, self.data), sample=sample, **rules)
        self.protocol.check(self.data)
        self._ranked_by = self.protocol
        is_part = other is not None and other.num_entities < self.data.num_entities
        if other is not None and is_part and candidates is None and self.protocol.target == "entity":
            ids = self.data.entities.extended(other.entities)[1]
            self._ranked_by = replace(self.protocol, candidates=self.data.entities.take(ids).names)
        if online:
            self._go_online()
        self._is_stored = run.record["refit"] and other is None
        if self._is_stored and (self.protocol != own or online):
            raise InputError(
                "This run was refitted on its test facts, so it has only the default figures from before "
                "that. Train without --refit to use another protocol."
            )
        self._assessor = Assessor(self.data, run.device)

    def _hold_out(self) -> None:
        """Leaves out the facts of other data that the model learned or was chosen on."""
        run = self.run
        learned = other_data.seen_by(run)
        self._held_out = {
            "valid": ~other_data.is_among(self.data, learned),
            "test": ~other_data.is_among(self.data, other_data.seen_by(run, "valid")),
        }
        self._notes.append(f"on other data ({self.data.name or self.data.fingerprint[:8]})")
        is_asked = np.choose(self.data.split, [False, *self._held_out.values()])
        if left_out := int((~is_asked & (self.data.split != TRAIN)).sum()):
            self._notes.append(f"without {counted(left_out, 'fact')} that training saw")
        if other_data.covers_held_out_times(learned, self.data):
            self._notes.append("at times that training covered (optimistic)")

    def _go_online(self) -> None:
        if self.online < 0:
            raise InputError(f"--online takes a number of passes, not {self.online}.")
        if not self.protocol.reads_own_split(self.data):
            raise InputError(
                "--online learns from the ranked split, so it is for single-step forecasts only."
            )
        passes = "1 pass" if self.online == 1 else f"{self.online} passes"
        self._notes.append(f"online: {passes} over each snapshot after it is ranked")

    @contextmanager
    def _working(self) -> Iterator[None]:
        device = self.run.device
        with devices.seeded(0, device), memory.explaining_memory_errors(), memory.recycling_memory():
            processes.join(device)
            yield

    @cached_property
    def _score(self) -> Score:
        run = self.run
        if inspection.is_checked(type(run.model)):
            inspection.require_no_leak(run.model, self._assessor)
        if not self.online:
            return run.model.eval().score
        copy = making.remade(run.model, Assessor(run.data, run.device).history(*run.built_on))
        return OnlineLearner(copy, self._assessor, self.online).score

    def _evaluator(self, split: str) -> Evaluator:
        if split in self._evaluators:
            return self._evaluators[split]
        evaluator = self._evaluators[split] = Evaluator(
            self.data, split, self._ranked_by, self.run.device, only=self._held_out.get(split)
        )
        if split == "test" and not len(evaluator.queries):
            raise InputError(f"No test fact is left to ask under this protocol: {self.label}.")
        return evaluator

    @property
    def label(self) -> str:
        """The protocol in words."""
        return "; ".join([self.protocol.name(self.data), *self._notes])

    def ranking(self, split: str) -> Ranking:
        """The outcome of each query of ``"valid"`` or ``"test"``. Online, valid must come first."""
        require_choice("split", split, ("valid", "test"))
        if self._is_stored:
            if RANKS not in self.run.extras:
                raise InputError("This run was refitted by tgkg 0.1, which kept no ranks. Run tgkg retrain.")
            return unpack_ranks(self.run.extras[RANKS], self.data, split, self.protocol)
        if split not in self._rankings:
            with self._working():
                calibration = Calibration.of(self.run.record)
                self._rankings[split] = self._assessor.rank(self._score, self._evaluator(split), calibration)
        return self._rankings[split]

    def results(self) -> dict[str, Any]:
        """What :meth:`tgkg.Run.evaluate` returns."""
        run = self.run
        if self._is_stored:
            return run.metrics
        test = self._evaluator("test")  # it may refuse, so it comes first
        reports = {split: self.ranking(split).report() for split in ("valid", "test")}
        with self._working():
            baseline = self._assessor.baseline(
                run.record["baseline_scale"] if self.data is run.data else None
            )
            reports["baseline"] = self._assessor.rank(baseline.score, test).report()
        return run.labelled({"protocol": self.label, **reports}, before_refit=False)
