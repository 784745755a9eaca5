"""The methods of a run that say how good it is."""

import logging
import statistics
from typing import TYPE_CHECKING, Any, cast

from tgkg import devices
from tgkg.models.catalogue import DEFAULT_MODEL
from tgkg.models.leaning import Leaning
from tgkg.models.weights import checksum, weights_of
from tgkg.run.concluding import conclude, scores_otherwise
from tgkg.run.evaluating import Evaluation
from tgkg.run.verdict import verdict
from tgkg.store.knowledge import CHANCES
from tgkg.training import memory
from tgkg.training.assessment import Assessor

if TYPE_CHECKING:
    import pandas as pd

    from tgkg.run.run import Run

logger = logging.getLogger(__name__)


class Evaluations:
    """A part of :class:`~tgkg.Run`."""

    _measured: tuple[object, int]  # the state of the model that the record's figures belong to
    _saved: object  # the parameters and settings that the folder holds

    def _state(self) -> tuple[object, int]:
        """Stands for the parameters and settings, and for the buffers."""
        model = cast("Run", self).model
        weights = weights_of(model)
        parameters = [weights.pop(name) for name, _ in model.named_parameters() if name in weights]
        return (checksum(*parameters), repr(model.settings)), checksum(*weights.values())

    @property
    def metrics(self) -> dict[str, Any]:
        """The results from the end of training, in the form that :meth:`evaluate` returns."""
        record = cast("Run", self).record
        return self.labelled(record["metrics"], before_refit=record["refit"])

    def labelled(self, results: dict[str, Any], before_refit: bool) -> dict[str, Any]:
        """The reports of some rankings, with all that a reader must know about them."""
        run = cast("Run", self)
        record = run.record
        seconds = [entry["seconds"] for entry in record["log"]]
        warm = seconds[1:] or seconds or [0.0]  # the first epoch holds the warm-up
        leaning = run.model.leaning[0] if isinstance(run.model, Leaning) else 0.0
        caveats = [*record.get("caveats", ()), *["measured before the refit"] * before_refit]
        return {
            "model": run.name,
            "seconds_per_epoch": statistics.median(warm),
            "best_epoch": record["best_epoch"],
            "temperature": record["temperature"],
            "refit": record["refit"],
            **{key: record.get(key) for key in ("device", "precision")},
            **results,
            "verdict": verdict({"model": run.name, **results}, DEFAULT_MODEL, leaning),
            "protocol": "; ".join([results["protocol"], *caveats]),
        }

    def measure_again(self, cause: str, caveat: str) -> None:
        """Replaces the figures of an earlier model by those of the present one, and labels them."""
        run = cast("Run", self)
        record = run.record.copy()
        extras = {part: content for part, content in run.extras.items() if part != CHANCES}
        if record["refit"]:
            logger.warning(f"{cause}. It has no held-out facts left, so its figures are the earlier model's.")
            caveat = f"of an earlier model, and now {caveat}"
        else:
            logger.warning(f"{cause}, so its figures are measured again.")
            with devices.seeded(0, run.device), memory.explaining_memory_errors(), memory.recycling_memory():
                conclusion, ranks = conclude(
                    run.model, Assessor(run.data, run.device), sample=record.get("sample", 0)
                )
            record = {**record, **conclusion}
            extras |= ranks
        record["caveats"] = list(dict.fromkeys([*record.get("caveats", ()), caveat]))
        run.record = record
        run.extras = extras
        vars(run).pop("predictor", None)
        self._measured = self._state()
        self._saved = None

    def keep_figures_true(self) -> None:
        """Measures again if the model's weights or settings have been changed."""
        run = cast("Run", self)
        state = self._state()
        if state == self._measured:
            return
        # Scoring may fill a buffer.
        may_be_scratch = state[0] == self._measured[0] and "signature" in run.record
        if not may_be_scratch or scores_otherwise(run.model, run.record, Assessor(run.data, run.device)):
            self.measure_again("The model has been changed since it was trained", "changed after training")

    def evaluation(self, **options: Any) -> Evaluation:
        """An evaluation that has ranked nothing yet, with the options of :meth:`evaluate`."""
        self.keep_figures_true()
        return Evaluation(cast("Run", self), **options)

    def evaluate(
        self,
        filter: str = "time",
        multi_step: bool = False,
        intervals: str = "mean",
        filter_test: bool = True,
        *,
        target: str = "entity",
        candidates: Any = None,
        relations: Any = None,
        data: Any = None,
        online: int = 0,
        sample: int | None = None,
    ) -> dict[str, Any]:
        """Ranks valid and test again, beside the baseline. The result's ``protocol`` names each option.

        A refitted model has trained on those facts, so its run returns the results from before the refit.

        Args:
            filter: As for :class:`~tgkg.evaluation.Protocol`, and so are the next four.
            multi_step: Each split's results then have ``by_horizon``.
            intervals: How completion ranks a fact with a start and an end.
            filter_test: Whether test facts count as true answers for the filter.
            target: ``"entity"``, ``"relation"`` or ``"time"``. Times also get a ``mean_error`` in steps.
            candidates: The entities to rank among: their names, or a file of them.
            relations: The names of the relations whose facts are asked.
            data: Another data set, whose valid and test facts are ranked. Names are matched.
            online: The passes that a copy of the model trains on each snapshot, after it is ranked.
            sample: The most queries to rank in a split, or 0 for all. By default as many as training ranked.
        """
        rules = {
            "filter": filter,
            "multi_step": multi_step,
            "intervals": intervals,
            "filter_test": filter_test,
        }
        scope = {"target": target, "candidates": candidates, "relations": relations, "data": data}
        return self.evaluation(**rules, **scope, online=online, sample=sample).results()

    def ranks(self, split: str = "test", **options: Any) -> "pd.DataFrame":
        """The rank of each query of ``"valid"`` or ``"test"``, under the options of :meth:`evaluate`.

        Returns:
            Rows of ``subject``, ``relation``, ``object``, ``time``, ``direction`` (the part that was asked),
            ``rank``, ``raw`` (with no filter), ``unseen`` and ``repeated``.
        """
        return self.evaluation(**options).ranking(split).table()
