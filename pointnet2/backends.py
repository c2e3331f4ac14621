"""Which implementation runs where. Numba and Triton are imported on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch

PACKAGES = {"numba": ".cpu", "triton": ".cuda", "torch": ".reference"}

_forced: ContextVar[str | None] = ContextVar("forced", default=None)
_plain = ContextVar("plain", default=False)


def backend_name(device: torch.device) -> str:
    """`numba`, `triton`, or `torch` for a device that has no kernels."""
    return _forced.get() or _default_backend(device.type)


def load_backend(device: torch.device) -> ModuleType:
    return _imported(backend_name(device))


def is_plain() -> bool:
    return _plain.get()


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Run one back end whatever the device, as tests do with Triton's interpreter."""
    token = _forced.set(name)
    try:
        yield
    finally:
        _forced.reset(token)


@contextmanager
def plain_layers(enabled: bool = True) -> Iterator[None]:
    """Compute every layer as its paper writes it: the tests' oracle and the benchmarks' baseline.

    The searches keep their kernels.
    """
    token = _plain.set(enabled)
    try:
        yield
    finally:
        _plain.reset(token)


@cache
def _imported(name: str) -> ModuleType:
    return import_module(PACKAGES[name], __package__)


@cache
def _default_backend(device_type: str) -> str:
    if device_type == "cpu":
        return "numba"
    # The kernels are written for NVIDIA's cards from Ampere on.
    nvidia = device_type == "cuda" and torch.version.cuda is not None
    suitable = nvidia and torch.cuda.get_device_capability() >= (8, 0)
    return "triton" if suitable and find_spec("triton") else "torch"
