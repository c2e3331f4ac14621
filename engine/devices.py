"""Where, with which kernels and at what precision a network runs."""

import ctypes
import logging
import math
import os
import platform
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

import torch
from torch import nn

from ..pointnet2 import Backend, backend_name, pin_backend, set_default_backend, use_backend
from ..utils.errors import InputError

log = logging.getLogger(__name__)

Precision = Literal["auto", "fp32", "bf16"]
Model = TypeVar("Model", bound=nn.Module)

LEAST_FREE_MEMORY = 2**29  # bytes: `auto` takes a card with less to be full
LOADING_SHARE = 1 / 8
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")  # where a container's share of the cores is stated


@dataclass(frozen=True, kw_only=True)
class DeviceOptions:
    device: str = "auto"
    """cpu, cuda, cuda:1, or auto: a GPU if one works and has room, and otherwise the CPU."""
    gpu: int | None = None
    """Short for --device cuda:N."""
    backend: Backend = "auto"
    """Which kernels run. auto takes Numba's on a CPU, and Triton's on a GPU where they pass a
    check. With numba, a GPU's searches run on the CPU. torch is plain PyTorch, which is slow."""

    def unused(self) -> dict[str, str]:
        if self.gpu is None:
            return {}
        clash = {} if self.device == "auto" else {"gpu": "beside --device"}
        return clash | {"device": "beside --gpu"}

    def activate(self) -> torch.device:
        """Choose the device, and make the back end that of the whole process."""
        device = pick_device(self.device, self.gpu)
        _check_backend(self.backend, device)
        set_default_backend(self.backend)
        # PyTorch starts a thread for each core that it sees, whatever a container's quota is.
        if torch.get_num_threads() > (cores := allowed_cores()):
            torch.set_num_threads(cores)
        return device


def place(model: Model, device: str | torch.device, backend: Backend = "auto") -> Model:
    """Move a model to a device. A named back end then holds for this model, in any thread."""
    device = pick_device(device)
    if backend != "auto":
        _check_backend(backend, device)
        pin_backend(model, backend)
    return model.to(device)


def pick_device(name: str | torch.device, gpu: int | None = None) -> torch.device:
    """The device that was named, if it works. Only `auto` falls back, and it says why."""
    if gpu is not None:
        name = f"cuda:{gpu}"
    if name == "auto":
        return _best_device()
    kind, colon, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (colon and not index.isdecimal()):
        raise InputError(f"votelab supports no device {name}. Give cpu, cuda, cuda:1 or auto.")
    if kind == "cpu":
        return torch.device("cpu")
    number = int(index) if colon else _local_rank()
    if fault := _card_fault(number, least_free=0):
        raise InputError(f"Cannot use cuda:{number}: {fault}. Try --device cpu.")
    return torch.device("cuda", number)


@cache
def _best_device() -> torch.device:
    """Decided once, so that the memory that this process goes on to take does not change it."""
    number = _local_rank()
    fault = _card_fault(number, LEAST_FREE_MEMORY)
    if fault is None:
        return torch.device("cuda", number)
    if torch.cuda.device_count() and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        # The other processes may have taken their cards, and all must be on one kind of device.
        raise InputError(f"Cannot use cuda:{number}: {fault}. Try --device cpu.")
    if torch.cuda.device_count() or shutil.which("nvidia-smi"):
        log.warning("Running on the CPU, not on cuda:%d: %s.", number, fault)
    return torch.device("cpu")


def _card_fault(number: int, least_free: int) -> str | None:
    """Why a card cannot be used. PyTorch allocates even on one that it has no kernels for."""
    if not torch.backends.cuda.is_built():
        return "this PyTorch was built without CUDA"
    # PyTorch explains a missing driver or an unsupported card in warnings of many lines.
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            return _first_line(complaints[0].message) if complaints else "PyTorch finds no card"
        if not 0 <= number < (count := torch.cuda.device_count()):
            return f"the last card here is cuda:{count - 1}"
        try:
            free, _ = torch.cuda.mem_get_info(number)
            if free < least_free:
                return f"only {free // 2**20} MB of its memory is free"
            _compute_on(torch.device("cuda", number))
        except RuntimeError as error:
            return _first_line(error)
    return None


def _compute_on(device: torch.device) -> None:
    ones = torch.ones(8, 8, device=device)
    (ones @ ones).cpu()  # errors surface when a result is awaited


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0].partition(". ")[0].rstrip(".")


def _local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


def _check_backend(backend: Backend, device: torch.device) -> None:
    if backend == "triton" and device.type != "cuda":
        raise InputError(f"--backend triton needs a GPU, not {device}. Use --backend auto.")
    with use_backend(backend):
        backend_name(device)  # verifies the searches, so that a refusal comes before any work


def uses_bfloat16(precision: Precision, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, bfloat16: bool) -> torch.autocast:
    # Cached casts of the weights would go stale inside a CUDA graph.
    return torch.autocast(device.type, torch.bfloat16, enabled=bfloat16, cache_enabled=False)


def reuse_memory() -> None:
    """Have glibc keep freed memory: every step would otherwise pay for its pages again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**31 - 1)


def allowed_cores() -> int:
    """How many cores this job may use, which on a shared node is fewer than the node has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):  # there is no such file, or the quota is "max"
        quota, period = map(int, CPU_QUOTA.read_text().split())
        return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def default_workers(device: torch.device, share: float = LOADING_SHARE) -> int:
    """On a CPU, loading takes a `share` of the cores from the network."""
    cores = _own_cores()
    return min(4, int(cores * share)) if device.type == "cpu" else min(8, cores - 1)


@contextmanager
def leaving_cores(workers: int) -> Iterator[None]:
    """Use no more threads than the cores that so many loader workers leave free."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, max(1, _own_cores() - workers)))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _own_cores() -> int:
    return max(allowed_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


def describe(device: torch.device, bfloat16: bool) -> str:
    kernels = {
        "numba": "Numba kernels" if device.type == "cpu" else "searches on the CPU",
        "triton": "Triton kernels",
        "torch": "plain PyTorch",
    }[backend_name(device)]
    return f"{device} in {'bfloat16' if bfloat16 else 'float32'}, with {kernels}"
