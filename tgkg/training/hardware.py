"""What the machine offers: devices, bfloat16, a compiler and memory."""

import ctypes
import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from tgkg.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or else this process's GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"Unknown --device {str(name)!r}. Use cpu, cuda or cuda:N.")
    if device.type == "cpu":
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
    if index >= torch.cuda.device_count():
        raise InputError(f"--device {device} is not available: torch sees {torch.cuda.device_count()} GPUs.")
    return torch.device("cuda", index)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the processor multiplies bfloat16 natively."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def can_compile(device: torch.device) -> bool:
    """Whether :func:`torch.compile` has the tools that it needs."""
    if shutil.which(os.environ.get("CXX", "g++")) is None:
        return False
    from torch.utils._triton import has_triton

    return device.type == "cpu" or has_triton()


def synchronize(device: torch.device) -> None:
    """Waits for the device's queued work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)


@contextmanager
def recycling_memory() -> Iterator[None]:
    """Has glibc reuse large freed blocks. By default each is mapped anew, and pays for its page faults."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_MAX, 65536)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)


@contextmanager
def explaining_memory_errors() -> Iterator[None]:
    """Turns a failed allocation into a message that names the settings to lower."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "allocate memory" not in str(
            error
        ):
            raise
        raise InputError("Out of memory. Lower batch_size or dim, as in --set batch_size=128.") from error
