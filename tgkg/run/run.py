"""A trained model with its names and history."""

import logging
import os
import platform
import statistics
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import torch

import tgkg
from tgkg import devices
from tgkg.data.dataset import TemporalDataset
from tgkg.errors import InputError, require_choice
from tgkg.evaluation.protocol import Protocol
from tgkg.models.base import Model
from tgkg.models.registry import blueprint, model_name, rebuild
from tgkg.prediction.predictor import Predictor
from tgkg.run.record import Record
from tgkg.store.folder import FINISHED, UNFINISHED, RunFolder
from tgkg.store.parts import pack_data, pack_tensors, unpack_data, unpack_tensors
from tgkg.training import memory, processes
from tgkg.training.assessment import Assessor

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_COUNTED = ("facts", "entities", "relations")


def _known_facts(parts: dict[str, bytes], data: TemporalDataset) -> TemporalDataset:
    """A folder's facts with those that updates added. They are stored only after an update."""
    return unpack_data(parts, "known") if "known.json" in parts else data


def require_free(folder: RunFolder) -> None:
    """Refuses a folder that already holds a run."""
    if folder.has(UNFINISHED):
        raise InputError(
            f"{folder.path} holds an unfinished run. Use --resume, --overwrite or another --out."
        )
    if folder.has(FINISHED):
        raise InputError(
            f"{folder.path} already holds a run. Use another --out, or --overwrite to replace it."
        )


class _Update(NamedTuple):
    """What new facts make of a run. ``parts`` holds the files to save, and is empty if nothing changed."""

    known: TemporalDataset
    predictor: Predictor
    added: dict[str, int]
    parts: dict[str, bytes]


class Run:
    """What :func:`tgkg.train` returns and :func:`tgkg.load` gives back.

    Attributes:
        model: The trained model.
        data: The data that it was trained and is evaluated on.
        known: ``data`` with the facts that :meth:`update` added. Predictions read all of it.
        record: The seed, log, temperature and metrics, as ``run.json`` holds them.
        path: The run's folder, if it has one.
    """

    def __init__(self, model: Model, data: TemporalDataset, record: Record, device: torch.device) -> None:
        self.model = model.eval()
        self.data = data
        self.record = record
        self.device = device
        self.known = data
        self.path: Path | None = None

    def __repr__(self) -> str:
        return f"Run({self.name!r}, test MRR {self.metrics['test']['mrr']:.4f})"

    @property
    def name(self) -> str:
        """The model's name."""
        return model_name(type(self.model))

    @property
    def metrics(self) -> dict[str, Any]:
        """The results from the end of training, in the form that :meth:`evaluate` returns."""
        return self._labelled(self.record["metrics"])

    def _labelled(self, results: dict[str, Any]) -> dict[str, Any]:
        seconds = [entry["seconds"] for entry in self.record["log"]]
        warm = seconds[1:] or seconds or [0.0]  # the first epoch holds the warm-up
        return {
            "model": self.name,
            "seconds_per_epoch": statistics.median(warm),
            "best_epoch": self.record["best_epoch"],
            "temperature": self.record["temperature"],
            "refit": self.record["refit"],
            **{key: self.record.get(key) for key in ("device", "precision")},
            **results,
            "protocol": results["protocol"] + ("; measured before the refit" if self.record["refit"] else ""),
        }

    def evaluate(
        self,
        filter: str = "time",
        multi_step: bool = False,
        intervals: str = "mean",
        filter_test: bool = True,
    ) -> dict[str, Any]:
        """Ranks valid and test again, beside the baseline. See :class:`~tgkg.evaluation.Protocol`.

        A refitted model has trained on those facts, so its run returns the results from before the refit.
        """
        protocol = Protocol(filter, multi_step, intervals, filter_test)
        if self.record["refit"]:
            if protocol != Protocol():
                raise InputError(
                    "This run was refitted on its test facts, so it has only the default figures from before "
                    "that. Train without --refit to use another protocol."
                )
            return self.metrics
        assessor = Assessor(self.data, self.device)
        baseline = assessor.baseline(self.record["baseline_scale"])
        with devices.using(self.device), memory.explaining_memory_errors(), memory.recycling_memory():
            processes.join(self.device)
            return self._labelled(
                assessor.metrics(self.model, self.record["temperature"], baseline, protocol)
            )

    @cached_property
    def predictor(self) -> Predictor:
        """Answers queries from all known facts."""
        return Predictor(self.model, self.known, self.data.unit, self.record["temperature"], self.device)

    def predict(
        self,
        subject: str | None = None,
        relation: str | None = None,
        object: str | None = None,
        time: Any = None,
        *,
        end: Any = None,
        queries: "str | os.PathLike[str] | pd.DataFrame | None" = None,
        top: int = 10,
        explain: bool = False,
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
                the row's number from 1, and ``error``, which marks the rows that could not be answered.
            top: The number of answers to each query.
            explain: Whether to add ``evidence``: a list of ``weight`` and ``facts`` for each answer.

        Returns:
            Rows of ``rank``, ``subject``, ``relation``, ``object``, ``time``, ``probability`` and ``known``,
            which marks the facts that the data already holds.
        """
        import pandas as pd

        given = {"subject": subject, "relation": relation, "object": object, "time": time, "end": end}
        return pd.DataFrame(self.predictor.rows(given, queries, top, explain))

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

    def update(self, new: "TemporalDataset | Any", **options: Any) -> dict[str, int]:
        """Adds facts to the history that predictions read, and saves them if the run has a folder.

        Args:
            new: A data set, or anything that :func:`tgkg.read_table` reads.
            options: Options of the reader, where they differ from those of the training data.

        Returns:
            The numbers of new ``facts``, ``entities`` and ``relations``. Facts that are known add nothing.
        """
        if self.data.task != "forecast":
            raise InputError(
                "Only a forecasting run takes new facts. Train a completion run again on all files."
            )
        if not isinstance(new, TemporalDataset):
            new = tgkg.read_table(new, **(self.data.reader | options))
        if self.path is None:
            return self._adopt(self._with_facts(new))
        folder = RunFolder(self.path)
        with folder.locked():
            record, parts = folder.read()  # another process may have added facts since this run was loaded
            if record["files"]["weights.safetensors"] != self.record["files"]["weights.safetensors"]:
                raise InputError(f"{self.path} now holds another run. Load it again.")
            self.known = _known_facts(parts, self.data)
            update = self._with_facts(new)
            if update.parts:
                self.record = cast(Record, folder.write(FINISHED, record, update.parts))
            return self._adopt(update)

    def _with_facts(self, new: TemporalDataset) -> _Update:
        """Works out an update, and changes nothing."""
        before = self.known.extended(self.known)  # in the same form: each fact once, with no splits
        after = self.known.extended(new)
        predictor = Predictor(self.model, after, self.data.unit, self.record["temperature"], self.device)
        added = {name: len(getattr(after, name)) - len(getattr(before, name)) for name in _COUNTED}
        parts = pack_data(after, "known")
        if parts == pack_data(before, "known"):
            return _Update(self.known, predictor, added, {})
        return _Update(after, predictor, added, parts)

    def _adopt(self, update: _Update) -> dict[str, int]:
        self.known = update.known
        self.predictor = update.predictor
        if update.predictor.left_out:
            logger.warning(
                f"{update.predictor.left_out:,} added facts name a relation or entity that {self.name} "
                "cannot score without training again. They are stored, but predictions do not read them."
            )
        return update.added

    def write(self, folder: RunFolder) -> None:
        """Replaces the run in a folder whose lock the caller holds."""
        parts = {"weights.safetensors": pack_tensors(self.model.state_dict())} | pack_data(self.data, "data")
        parts |= {} if self.known is self.data else pack_data(self.known, "known")
        versions = {"tgkg": tgkg.__version__, "python": platform.python_version()}
        versions |= {name: version(name) for name in ("torch", "torch-geometric", "numpy")}
        record = {"versions": versions, "model": blueprint(self.model), **self.record, "files": {}}
        self.record = cast(Record, folder.write(FINISHED, record, parts))
        self.path = folder.path.resolve()
        folder.discard_checkpoint()

    def save(self, out: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Saves the run to a folder, which then holds all that prediction needs."""
        folder = RunFolder(out)
        with folder.locked():
            if not overwrite:
                require_free(folder)
            self.write(folder)


def load(
    path: str | os.PathLike[str], model: type[Model] | None = None, device: str | torch.device | None = None
) -> Run:
    """Opens a run folder. No code in it is run.

    Args:
        path: The folder.
        model: The class of the model, if it is your own.
        device: By default a GPU, if there is one, whatever the run was trained on.
    """
    folder = RunFolder(path)
    place = devices.choose_device(device)
    try:
        with memory.explaining_memory_errors(), torch.random.fork_rng(devices=[]):
            record, parts = folder.read()
            network = rebuild(record["model"], model)
            network.load_state_dict(unpack_tensors(parts["weights.safetensors"]))
            run = Run(network, unpack_data(parts, "data"), cast(Record, record), place)
            run.known = _known_facts(parts, run.data)
        repr(run)  # reads the record's other fields, so that a missing one is found now
    except (KeyError, TypeError, RuntimeError) as error:
        raise folder.damaged(f"{FINISHED} does not fit its files ({error})") from error
    with memory.explaining_memory_errors():
        network.to(place)
    run.path = folder.path.resolve()
    return run
