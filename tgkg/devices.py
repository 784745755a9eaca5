"""What differs between a CPU and a GPU, and which of them to use.

Other modules ask :func:`profile`, and not a device's type. Only a kernel that is written for a CPU alone,
such as those in ``nn/products.py``, checks for one itself.
"""

import logging
import os
import random
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from tgkg.errors import InputError, gist

logger = logging.getLogger(__name__)

_ANY = sys.maxsize


@dataclass(frozen=True)
class Profile:
    """How to work on one kind of device. A *cell* is the score of one query and one candidate.

    Args:
        held_cells: The cells in memory at once.
        compared_cells: The cells that one operation reads when ranking. A CPU keeps them in its cache.
        calibrated_cells: The same when calibrating.
        validated_cells: The cells past which a validation between epochs samples its queries.
        seconds_per_cell: About what a cell takes to score and rank, for estimates.
        candidate_block: The candidates in one product, when no gradient is needed.
        alignment: Products are fastest with a multiple of this many candidates.
        scored_queries: The queries whose inputs Trace builds at once.
        prepared_steps: The training steps whose inputs it builds at once, as each build waits for the device.
        scored_edges: The edges that DAGE scores at once.
        evolved_entities: The entities past which RPC and RE-GCN sample by default. A run records the choice.
        steps_to_compile: A run repays compiling from this many steps,
        work_to_compile: or from this much :meth:`~tgkg.models.Model.epoch_work`.
        captures: Whether a step of fixed shapes is replayed as a CUDA graph.
        sparse_updates: Whether sparse gradients pay. A GPU gains more from capturing the step.
        kernel_per_size: Whether bfloat16 builds a kernel for each size, which costs about what it saves.
        queues_work: Whether reading a result waits for earlier work, and so is done rarely.
        needs_cxx: Whether compiling needs a C++ compiler.
        repeatable: Whether a seed gives the same weights each time, which no saving may then spoil.
        collectives: The backend of :mod:`torch.distributed`.
    """

    held_cells: int
    compared_cells: int
    calibrated_cells: int
    validated_cells: int
    seconds_per_cell: float
    candidate_block: int
    alignment: int
    scored_queries: int
    prepared_steps: int
    scored_edges: int
    evolved_entities: int
    steps_to_compile: int
    work_to_compile: float
    captures: bool
    sparse_updates: bool
    kernel_per_size: bool
    queues_work: bool
    needs_cxx: bool
    repeatable: bool
    collectives: str


CPU = Profile(
    held_cells=2**25,
    compared_cells=2**18,
    calibrated_cells=2**20,
    validated_cells=2**30,
    seconds_per_cell=6e-9,
    candidate_block=4096,
    alignment=1,
    scored_queries=512,
    prepared_steps=1,
    scored_edges=100_000,
    evolved_entities=4096,
    steps_to_compile=_ANY,
    work_to_compile=1e13,  # some minutes on a laptop
    captures=False,
    sparse_updates=True,
    kernel_per_size=True,
    queues_work=False,
    needs_cxx=True,
    repeatable=True,
    collectives="gloo",
)
GPU = Profile(
    held_cells=2**28,
    compared_cells=2**26,
    calibrated_cells=_ANY,
    validated_cells=2**35,
    seconds_per_cell=1e-10,
    candidate_block=_ANY,
    alignment=64,
    scored_queries=4096,
    prepared_steps=32,
    scored_edges=_ANY,
    evolved_entities=_ANY,
    steps_to_compile=1000,
    work_to_compile=float("inf"),
    captures=True,
    sparse_updates=False,
    kernel_per_size=False,
    queues_work=True,
    needs_cxx=False,
    repeatable=False,
    collectives="nccl",
)


def profile(device: torch.device) -> Profile:
    """The profile of a device."""
    return CPU if device.type == "cpu" else GPU


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device; or else this process's GPU if it works, with a notice if it does not."""
    try:
        device = torch.device(name or "cuda")
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"Unknown --device {str(name)!r}. Use cpu, cuda or cuda:N.")
    if device.type == "cpu":
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
    gpu = torch.device("cuda", index)
    with warnings.catch_warnings(action="ignore"):  # torch warns at length of what the fault says
        fault = _fault_of(gpu)
        present = fault is None or _has_nvidia_card()
    if fault is None:
        return gpu
    # A process that left its GPU alone could not exchange gradients with the others.
    if name or (torch.cuda.is_available() and int(os.environ.get("WORLD_SIZE", 1)) > 1):
        raise InputError(f"--device {device} is not available: {fault}.")
    if present:
        logger.warning(f"The GPU is not used: {fault}. With --device cpu, this notice is left out.")
    return torch.device("cpu")


def _has_nvidia_card() -> bool:
    """Whether the machine seems to have one that the user has not hidden, whatever torch makes of it."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and (torch.cuda.device_count() > 0 or shutil.which("nvidia-smi") is not None)


def _fault_of(gpu: torch.device) -> str | None:
    """Why torch cannot compute on ``gpu``, if it cannot."""
    if not (torch.cuda.is_available() or torch.backends.cuda.is_built()):
        return f"torch {torch.__version__} is built without CUDA"
    try:
        if not torch.cuda.is_available():
            torch.cuda.init()  # raises the cause, such as too old a driver
        if gpu.index >= torch.cuda.device_count():
            return f"torch sees {torch.cuda.device_count()} GPUs"
        built = [int(name[3:].rstrip("af")) for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
        if built:
            major, minor = torch.cuda.get_device_capability(gpu)
            if 10 * major + minor < min(built):
                return f"it is sm_{major}{minor}, and this torch needs sm_{min(built)} or later"
        torch.ones(1, device=gpu).item()  # fails on a card that is too new, busy or full
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return gist(error)
    return None


def of(module: torch.nn.Module) -> torch.device:
    """Where a module's tensors are."""
    return next((tensor.device for tensor in (*module.parameters(), *module.buffers())), torch.device("cpu"))


def name_of(device: torch.device) -> str:
    """The device with its make, such as ``cuda:0 (NVIDIA H100)``."""
    on_gpu = device.type == "cuda"
    make = torch.cuda.get_device_name(device) if on_gpu else torch.cpu.get_capabilities().get("cpu_name")
    return f"{device} ({make})" if make else str(device)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the processor multiplies bfloat16 natively."""
    if device.type != "cuda":
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    with using(device):
        return torch.cuda.is_bf16_supported(including_emulation=False)


def synchronize(device: torch.device) -> None:
    """Waits for the device's queued work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)


@contextmanager
def using(device: torch.device) -> Iterator[None]:
    """Makes a GPU the current one, for the calls of torch that take no device."""
    if device.type != "cuda" or device.index in (None, before := torch.cuda.current_device()):
        yield
        return
    torch.cuda.set_device(device)
    try:
        yield
    finally:
        torch.cuda.set_device(before)


def mark_generators(device: torch.device) -> Callable[[], None]:
    """A function that puts Python's, NumPy's and torch's random generators back to where they are now."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    cpu_state = torch.get_rng_state()
    gpu_state = torch.cuda.get_rng_state(device) if device.type == "cuda" else None

    def rewind() -> None:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(cpu_state)
        if gpu_state is not None:
            torch.cuda.set_rng_state(gpu_state, device)

    return rewind


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Works on ``device`` with seeded generators, and then leaves them as they were."""
    with using(device):
        rewind = mark_generators(device)
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            rewind()
