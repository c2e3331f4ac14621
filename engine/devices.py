"""Where and at what precision a network runs."""

import ctypes
import os
import platform
from typing import Literal

import torch

from ..pointnet2 import backend_name
from ..utils.errors import InputError

Precision = Literal["auto", "fp32", "bf16"]


def pick_device(name: str | torch.device, gpu: int | None = None) -> torch.device:
    if gpu is not None:
        name = f"cuda:{gpu}"
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"PyTorch has no device {name} here. Try --device cpu.") from None
    return device


def uses_bfloat16(precision: Precision, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, bfloat16: bool) -> torch.autocast:
    # Cached casts of the weights would go stale inside a CUDA graph.
    return torch.autocast(device.type, torch.bfloat16, enabled=bfloat16, cache_enabled=False)


def reuse_memory() -> None:
    """Have glibc keep freed memory: every step would otherwise pay for its pages again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**31 - 1)


def default_workers(device: torch.device) -> int:
    """On a small CPU, workers would only take cores from the step."""
    cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(4, cores // 8) if device.type == "cpu" else min(8, cores - 1)


def describe(device: torch.device, bfloat16: bool) -> str:
    kernels = {
        "numba": "Numba kernels",
        "triton": "Triton kernels",
        "torch": "plain PyTorch, as Triton is not available for it",
    }[backend_name(device)]
    return f"{device} in {'bfloat16' if bfloat16 else 'float32'}, with {kernels}"
