"""Reusing memory, and running out of it."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from tgkg.errors import InputError

MANY_FACTS = 2_000_000  # past this, memory is saved at some cost in time

_BLOCK_BYTES = 31 * 2**20  # glibc's moving threshold rises to 32 MiB at most
_MOST_RESERVED_BYTES = 2**33
_FULL_MEMORY = ("allocate memory", "not enough memory", "bad_alloc", "bad allocation")
_FULL_GPU = ("out of memory", "_ALLOC_FAILED")


def _blocks_to_reserve() -> int:
    """Up to half the memory's worth; or none without glibc, or where unused addresses count to a limit."""
    if platform.libc_ver()[0] != "glibc":
        return 0
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if any(limit != resource.RLIM_INFINITY for limit in limits):
        return 0
    return (
        min(os.sysconf("SC_PHYS_PAGES") * resource.getpagesize() // 2, _MOST_RESERVED_BYTES) // _BLOCK_BYTES
    )


@contextmanager
def recycling_memory() -> Iterator[None]:
    """Has glibc reuse large freed blocks. By default each is mapped anew, and pays for its page faults.

    This grows the heap by untouched blocks, and frees all but the top one. Tensors of any size then come from
    the gap below it, which glibc cannot hand back. ``mallopt`` would do the same, but cannot be undone.
    """
    if not (blocks := _blocks_to_reserve()):
        yield
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    libc.free.argtypes = [ctypes.c_void_p]
    libc.free(libc.malloc(_BLOCK_BYTES))  # from now on, blocks of this size come from the heap
    *gap, top = sorted(libc.malloc(_BLOCK_BYTES) or 0 for _ in range(blocks))
    for block in gap:
        libc.free(block)
    try:
        yield
    finally:
        libc.free(top)
        libc.malloc_trim(0)


@contextmanager
def explaining_memory_errors(training: bool = False) -> Iterator[None]:
    """Turns a failed allocation into a message that says what to do."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        on_gpu = isinstance(error, torch.OutOfMemoryError) or any(text in str(error) for text in _FULL_GPU)
        if not (on_gpu or isinstance(error, MemoryError) or any(text in str(error) for text in _FULL_MEMORY)):
            raise
        cause = "The GPU is out of memory." if on_gpu else "Out of memory."
        lower = " Lower batch_size or dim, as in --set batch_size=128." if training else ""
        free = "Close other programs that use it, or use --device cpu." if on_gpu else "Close other programs."
        raise InputError(f"{cause}{lower} {free}") from error
