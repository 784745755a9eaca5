"""A trained model with its names and history."""

import copy
import json
import logging
import os
import platform
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch

import tgkg
from tgkg.data.changes import ChangeLog, Difference, holds, without
from tgkg.data.dataset import TemporalDataset
from tgkg.data.facts import SPLITS
from tgkg.errors import InputError, counted, require_choice
from tgkg.evaluation.calibration import Calibration
from tgkg.models.base import Model
from tgkg.models.registry import blueprint, model_name
from tgkg.models.weights import weights_of
from tgkg.prediction.predictor import Predictor
from tgkg.run.evaluations import Evaluations
from tgkg.run.forecasts import Forecasts
from tgkg.run.other_data import require_features
from tgkg.run.record import Record
from tgkg.run.replacing import require_free, require_no_loss
from tgkg.run.updates import Outcome, Request, plan
from tgkg.store.folder import FINISHED, RunFolder
from tgkg.store.knowledge import EXTRA_PARTS, TRAINED_PARTS, Knowledge
from tgkg.store.parts import pack_data, pack_tensors
from tgkg.training import memory

if TYPE_CHECKING:
    import pandas as pd

    from tgkg.run.foresight import Foresight

logger = logging.getLogger(__name__)


def _identity(record: Mapping[str, Any]) -> str:
    """What tells one saved run from another, whatever their updates."""
    return json.dumps([record["job"], [record["files"][part] for part in TRAINED_PARTS]])


class Run(Evaluations, Forecasts):
    """What :func:`tgkg.train` returns and :func:`tgkg.load` gives back.

    Attributes:
        model: The trained model.
        data: The data that it was trained and is evaluated on.
        record: The seed, log, temperature and metrics, as ``run.json`` holds them.
        path: The run's folder, if it has one.
    """

    def __init__(self, model: Model, data: TemporalDataset, record: Record, device: torch.device) -> None:
        self.model = model.eval()
        self.data = data
        self.record = record
        self.device = device
        self.knowledge = Knowledge(data, ChangeLog())
        self.path: Path | None = None
        self.extras: dict[str, bytes] = {}  # the folder's parts for chances and ranks
        self._foresight: Foresight | None = None
        self._measured = self._state()
        self._saved = self._measured[0]

    def __repr__(self) -> str:
        return f"Run({self.name!r}, test MRR {self.metrics['test']['mrr']:.4f})"

    @property
    def name(self) -> str:
        """The model's name."""
        return model_name(type(self.model))

    @property
    def known(self) -> TemporalDataset:
        """``data`` after the changes that :meth:`update` made. Predictions read all of it."""
        return self.knowledge.known

    @property
    def learned(self) -> tuple[str, ...]:
        """The splits of ``data`` that the model has trained on."""
        return SPLITS if self.record["refit"] else ("train",)

    @property
    def built_on(self) -> tuple[str, ...]:
        """The splits that its ``build`` was given. A model that learns nothing is not refitted."""
        return SPLITS if self.record.get("refit_log") else ("train",)

    def names_in(self, source: Any, data: TemporalDataset) -> list[str] | None:
        """The names of some entities of ``data``, from a file or as they are given."""
        if isinstance(source, os.PathLike) or (isinstance(source, str) and source not in data.entities):
            return tgkg.io.read_names(source, data)
        return None if source is None else [source] if isinstance(source, str) else list(map(str, source))

    @cached_property
    def predictor(self) -> Predictor:
        """Answers queries from all known facts."""
        return self._predictor_for(self.known)

    @property
    def foresight(self) -> "Foresight":
        """Gives chances from all known facts."""
        from tgkg.run.foresight import Foresight  # a prediction starts faster without it

        kept = self._foresight
        if kept is None or kept.run is not self or kept.predictor is not self.predictor:
            kept = self._foresight = Foresight(self)
        return kept

    def _predictor_for(self, known: TemporalDataset) -> Predictor:
        learned = partial(self.data.part, *self.learned)
        return Predictor(
            self.model,
            known,
            learned,
            self.data.unit,
            Calibration.of(self.record),
            self.device,
            self.record.get("heeds_ends", False),
        )

    def predict(
        self,
        subject: str | None = None,
        relation: str | None = None,
        object: str | None = None,
        time: Any = None,
        *,
        end: Any = None,
        queries: "str | os.PathLike[str] | pd.DataFrame | None" = None,
        top: int | None = None,
        explain: bool = False,
        candidates: Any = None,
    ) -> "pd.DataFrame":
        """Ranks what could fill the one part of a fact that is left out.

        Args:
            subject: An entity's name.
            relation: A relation's name.
            object: An entity's name.
            time: A date or step. Without it a forecast is for the next step, and a completion for any
                time; given the three names, a completion then ranks the times.
            end: For completion, the end of a period that starts at ``time``.
            queries: Instead, a table with those columns and one query a row. The result gains ``query``,
                the row's number from 1, its other columns, and ``error``, which marks the rows that failed.
            top: The number of answers to each query. By default up to 10, but none with no real chance.
            explain: Whether to add ``evidence``: a list of ``weight`` and ``facts`` for each answer.
            candidates: The entities among which the probability is shared: their names, or a file of them.

        Returns:
            Rows of ``rank``, ``subject``, ``relation``, ``object``, ``time``, ``probability`` and ``known``,
            which marks the facts that the data already holds.
        """
        import pandas as pd

        given = {"subject": subject, "relation": relation, "object": object, "time": time, "end": end}
        return pd.DataFrame(
            self.predictor.rows(given, queries, top, explain, self.names_in(candidates, self.known))
        )

    def embeddings(self, kind: str = "entities") -> "pd.DataFrame":
        """The learned vector of each of the ``"entities"`` or ``"relations"``, indexed by name."""
        import pandas as pd

        require_choice("kind of embedding", kind, ("entities", "relations"))
        with torch.no_grad(), memory.explaining_memory_errors():
            table = self.model.embeddings(self.predictor.history).get(kind)
        if table is None:
            raise InputError(f"The model {self.name} learns no vectors for {kind}.")
        names = self.data.relations.names if kind == "relations" else self.known.entities.names[: len(table)]
        return pd.DataFrame(table[: len(names)].detach().cpu().numpy(), index=pd.Index(names, name="name"))

    def update(
        self,
        new: Any = None,
        *,
        remove: Any = None,
        undo: bool = False,
        dry_run: bool = False,
        **options: Any,
    ) -> Outcome:
        """Changes the facts that predictions read, and saves that if the run has a folder.

        Args:
            new: Facts to add: a data set, or anything that :func:`tgkg.read_table` reads.
            remove: Facts to take out first, in the same forms.
            undo: Whether to take back the last of :attr:`changes` instead.
            dry_run: Whether to say what would change, and change nothing.
            options: Options of the reader, where they differ from those of the training data.

        Returns:
            The numbers of new ``facts``, ``entities`` and ``relations``, and of any that are ``removed``,
            ``closed`` or ``corrected``. Its ``summary`` also has the new names, their twins and the present.
        """
        request = Request.read(self.known, new, remove, undo, options)
        if request.new is not None:
            require_features(self, request.new)
        with ExitStack() as stack:
            before = self.knowledge
            if self.path is not None:
                folder = RunFolder(self.path)
                if not dry_run:
                    stack.enter_context(folder.locked())
                before = self.saved_knowledge()
            after, change, outcome = plan(self.data, before, request)
            predictor = self._predictor_for(after.known)  # it may refuse the facts, so it comes first
            if self.path is not None and after is not before and not dry_run:
                self._write_beside_weights(folder, after)
        self._note_limits(predictor, change)
        if not dry_run:
            self.knowledge = after
            self.predictor = predictor
        return outcome

    def _write_beside_weights(self, folder: RunFolder, knowledge: Knowledge, extras: bool = False) -> None:
        saved = folder.record()
        files = {
            part: name for part, name in saved["files"].items() if part in (*TRAINED_PARTS, *EXTRA_PARTS)
        }
        parts = knowledge.parts(self.data) | (self.extras if extras else {})
        written = folder.write(FINISHED, saved | {"files": files}, parts)
        self.record = {**self.record, "files": written["files"], "format_version": written["format_version"]}

    def save_extras(self) -> None:
        """Adds newly fitted chances to the run's folder, if that holds this very model."""
        if self.path is not None and self._saved == self._state()[0]:
            folder = RunFolder(self.path)
            with folder.locked():
                self._write_beside_weights(folder, self.saved_knowledge(), extras=True)

    def saved_knowledge(self) -> Knowledge:
        """What the folder knows now: another process may have updated it since this run was loaded."""
        assert self.path is not None
        record, parts = RunFolder(self.path).read(skipping="weights.safetensors")
        if _identity(record) != _identity(self.record):
            raise InputError(f"{self.path} now holds another run. Load it again.")
        return Knowledge.read(record, parts, self.data)

    def _note_limits(self, predictor: Predictor, change: Difference) -> None:
        if predictor.left_out:
            logger.warning(
                f"Predictions do not read {counted(predictor.left_out, 'added fact')} with a name that "
                f"{self.name} cannot score. They are stored, and tgkg retrain --refit learns from them."
            )
        gone = without(change.removed, change.added).facts  # a fact that is only recounted stays
        if predictor.cautions.learns and (learned := int(holds(self.data, gone).sum())):
            logger.warning(
                f"The model was trained on data with {counted(learned, 'fact')} that this takes out or "
                "corrects. For it to forget them too, run tgkg retrain."
            )

    def what_if(self, new: Any = None, *, remove: Any = None, **options: Any) -> "Run":
        """A copy in memory, changed as by :meth:`update`. This run and its folder stay as they are."""
        other = copy.copy(self)
        other.path = None
        if new is not None or remove is not None:
            other.update(new, remove=remove, **options)
        return other

    @property
    def changes(self) -> list[dict[str, Any]]:
        """The updates, oldest first: when each was made, from which files, and what it changed."""
        return [
            {"change": number, **entry["summary"], "trained": entry["trained"]}
            for number, entry in enumerate(self.knowledge.log.entries, start=1)
        ]

    def retrain(self, **options: Any) -> "Run":
        """Trains again on all that this run knows, and becomes the new run. See :func:`tgkg.retrain`."""
        run = tgkg.retrain(self, **options)
        if run.path != self.path:
            return run
        self.__dict__ = run.__dict__
        return self

    def write(self, folder: RunFolder) -> None:
        """Replaces the run in a folder whose lock the caller holds."""
        self.keep_figures_true()
        parts = {"weights.safetensors": pack_tensors(weights_of(self.model))} | pack_data(self.data, "data")
        parts |= self.knowledge.parts(self.data) | self.extras
        versions = {"tgkg": tgkg.__version__, "python": platform.python_version()}
        versions |= {name: version(name) for name in ("torch", "torch-geometric", "numpy")}
        record = {"versions": versions, **self.record, "model": blueprint(self.model), "files": {}}
        self.record = cast(Record, folder.write(FINISHED, record, parts))
        self.path = folder.path.resolve()
        self._saved = self._state()[0]
        folder.discard_checkpoint()

    def save(
        self, out: str | os.PathLike[str], overwrite: bool = False, discard_changes: bool = False
    ) -> None:
        """Saves the run to a folder, which then holds all that prediction needs. See :func:`tgkg.train`."""
        folder = RunFolder(out)
        with folder.locked():
            if not overwrite:
                require_free(folder)
            elif not discard_changes:
                require_no_loss(folder, self.known)
            self.write(folder)
