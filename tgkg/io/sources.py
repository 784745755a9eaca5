"""Keeps a command from writing over what it reads."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path

from tgkg.errors import InputError


def require_unread(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuses an output that is one of the ``inputs``, however either path is spelt."""
    for output, source in product(outputs, inputs):
        with suppress(OSError):  # what does not exist was not read
            if os.path.samefile(output, source):  # noqa: PTH121
                raise InputError(
                    f"{output} is an input of this command, and stays as it is. Use another --out."
                )
