"""The same training with several seeds."""

import os
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any

from tgkg.errors import InputError
from tgkg.models.base import Model
from tgkg.run.fitting import train
from tgkg.run.replacing import require_free
from tgkg.run.run import Run
from tgkg.store.folder import RunFolder


def train_seeds(
    data: Any,
    model: str | type[Model] | None = None,
    seeds: int | Iterable[int] = 3,
    *,
    out: str | os.PathLike[str] | None = None,
    tensorboard: str | os.PathLike[str] | None = None,
    **options: Any,
) -> list[Run]:
    """Trains one run for each seed, as :func:`tgkg.train` does with the same ``options``.

    Args:
        data: The facts.
        model: The model.
        seeds: The seeds, or their number, counted from the option ``seed``.
        out: A folder, in which the runs become ``seed-0`` and so on. :func:`tgkg.compare` takes it whole.
        tensorboard: The same for TensorBoard's logs.
        options: With ``resume=True``, finished seeds are loaded and the others go on.
    """
    first = options.pop("seed", 0)
    chosen = list(range(first, first + int(seeds)) if isinstance(seeds, Integral) else seeds)  # type: ignore[arg-type]
    if not chosen or len(set(chosen)) < len(chosen) or min(chosen) < 0:
        raise InputError(f"--seeds takes a number of seeds, or different seeds such as 0,1,2; not {seeds!r}.")

    def inside(folder: str | os.PathLike[str] | None, seed: int) -> Path | None:
        return None if folder is None else Path(folder, f"seed-{seed}")

    if out is not None:
        if RunFolder(out).own_names():
            raise InputError(f"{out} is one run. Give the seeds another --out.")
        for seed in () if options.get("resume") or options.get("overwrite") else chosen:
            require_free(RunFolder(inside(out, seed) or out))  # before any is trained
    return [
        train(data, model, seed=seed, out=inside(out, seed), tensorboard=inside(tensorboard, seed), **options)
        for seed in chosen
    ]
