"""An Optuna study, kept as a journal of JSON lines."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from tgkg.data.dataset import TemporalDataset
from tgkg.errors import InputError
from tgkg.run.jobs import resumed_job
from tgkg.store.folder import RunFolder

try:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
    from optuna.trial import TrialState
except ImportError:
    raise InputError(
        "Tuning needs the package optuna, which is tgkg's extra `tune`: pip install optuna"
    ) from None

JOURNAL = "study.jsonl"
_RANDOM_TRIALS = 5
_UNPRUNED_TRIALS = 3
# Optuna counts a pruned trial as a bad one, and ignores a failed one.
_STATES = {"complete": TrialState.COMPLETE, "stopped": TrialState.FAIL}


class Study:
    """Asks for trials and records their outcomes. :func:`open_study` makes one."""

    def __init__(self, study: optuna.Study, job: dict[str, Any]) -> None:
        self.study = study
        self.job = job

    @property
    def outcomes(self) -> list[dict[str, Any]]:
        """Those of all finished trials, and of a last one that the clock stopped, numbered from 1."""
        found = [trial.user_attrs["outcome"] for trial in self.study.trials if "outcome" in trial.user_attrs]
        kept = [outcome for outcome in found[:-1] if outcome["state"] != "stopped"] + found[-1:]
        return [{"trial": number, **outcome} for number, outcome in enumerate(kept, start=1)]

    @property
    def finished(self) -> int:
        """The number of trials that were not cut short by the clock or by an interruption."""
        return sum(outcome["state"] != "stopped" for outcome in self.outcomes)

    def ask(self) -> optuna.Trial:
        """The next trial. Its draws depend only on the finished ones, so resuming changes none."""
        seed = int(np.random.SeedSequence([self.job["seed"], self.finished]).generate_state(1)[0])
        self.study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, multivariate=False, constant_liar=False, seed=seed
        )
        return self.study.ask()

    def tell(self, trial: optuna.Trial, outcome: dict[str, Any]) -> None:
        """Records how a trial ended."""
        trial.set_user_attr("outcome", outcome)
        state = _STATES.get(outcome["state"], TrialState.PRUNED)
        self.study.tell(trial, outcome["valid_mrr"] if state == TrialState.COMPLETE else None, state)


@contextmanager
def open_study(
    folder: RunFolder | None, job: dict[str, Any], data: TemporalDataset, resume: bool
) -> Iterator[Study]:
    """The study of ``job`` in a folder that it locks, or in memory. Optuna's own log is quiet meanwhile."""
    with ExitStack() as stack:
        stack.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        storage = None
        if folder is not None:
            stack.enter_context(folder.locked())
            storage = _journal(folder, resume)
        pruner = optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, n_warmup_steps=job["settings"]["epochs"] // 3)
        study = optuna.create_study(
            storage=storage, pruner=pruner, study_name="tgkg", direction="maximize", load_if_exists=True
        )
        if folder is not None and "job" in study.user_attrs:
            job = resumed_job(study.user_attrs["job"], job, data, folder)
        else:
            study.set_user_attr("job", job)
        yield Study(study, job)


def _journal(folder: RunFolder, resume: bool) -> JournalStorage:
    path = folder.path / JOURNAL
    if path.exists() and not resume:
        raise InputError(f"{folder.path} already holds a study. Use --resume, or another --out.")
    try:
        return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))
    except (OSError, ValueError, KeyError, TypeError, AssertionError) as error:
        raise InputError(f"Cannot read the study in {path}: {error!r}. Use another --out.") from error
