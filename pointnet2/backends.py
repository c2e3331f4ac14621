"""Which kernels run where. Numba and Triton are imported on first use."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from ..utils.errors import InputError
from . import forking  # noqa: F401 (it must be in place before the first fork)

log = logging.getLogger(__name__)

Backend = Literal["auto", "triton", "numba", "torch"]
Family = Literal["searches", "abstraction", "pooling", "norm", "dense", "attention", "sparse"]

PACKAGES = {"numba": ".cpu", "triton": ".cuda", "torch": ".reference"}
FAMILIES = {"numba": get_args(Family), "triton": ("searches", "abstraction"), "torch": ()}
NATIVE = {"cpu": "numba", "cuda": "triton"}


class _ThreadSettings(threading.local):
    """Kept for each thread, as PyTorch's own modes are. `torch.compile` can read these."""

    def __init__(self) -> None:
        self.backends: tuple[str, ...] = ()  # the last is in force
        self.plain = False
        self.verifying = False


_thread = _ThreadSettings()
_default_backend = "auto"


def set_default_backend(name: Backend) -> None:
    """Choose the back end of every thread that has not chosen its own."""
    global _default_backend
    _default_backend = _known(name)


@contextmanager
def use_backend(name: Backend) -> Iterator[None]:
    """Choose the back end for this thread."""
    _enter_backend(_known(name))
    try:
        yield
    finally:
        _leave_backend()


def pin_backend(model: nn.Module, name: Backend) -> None:
    """Have every call of `model` use one back end, whichever thread makes it."""
    model.register_forward_pre_hook(partial(_enter_backend, _known(name)), prepend=True)
    model.register_forward_hook(_leave_backend, always_call=True)


@contextmanager
def plain_layers(enabled: bool = True) -> Iterator[None]:
    """Compute every layer as its paper writes it: the tests' oracle and the benchmarks' baseline.

    The searches keep their kernels.
    """
    before, _thread.plain = _thread.plain, enabled
    try:
        yield
    finally:
        _thread.plain = before


def is_plain() -> bool:
    return _thread.plain


def backend_name(device: torch.device) -> str:
    """What runs the searches for tensors on `device`: `triton`, `numba` or `torch`."""
    return _choose("searches", device, _requested(), ())


def kernel_backend(family: Family, x: Tensor, case: tuple[int, ...] = ()) -> str | None:
    """The back end whose kernel should compute a layer on `x`, or None for the plain definition.

    `case` holds the settings for which Triton would compile the kernel.
    """
    if is_plain() or x.dtype == torch.float64:
        return None
    name = _choose(family, x.device, _requested(), case)
    return None if name == "torch" else name


@cache
def load_backend(name: str) -> ModuleType:
    """By its name, or by the full name of another package's kernels."""
    return import_module(PACKAGES.get(name, name), __package__)


def _choose(family: Family, device: torch.device, requested: str, case: tuple[int, ...]) -> str:
    name = NATIVE.get(device.type, "torch") if requested == "auto" else requested
    if family not in FAMILIES[name]:
        return "torch"
    if name == "triton" and device.type == "cuda" and not _thread.verifying:
        from .verification import find_fault  # which imports the layers, and so this module

        if fault := find_fault(family, device, case):
            if requested == "triton":
                raise InputError(
                    f"--backend triton cannot run on {device}: {fault.cause}. Use --backend auto."
                )
            _warn_once(f"{device} runs {fault.fallback}: {fault.cause}.")
            name = "numba"
    # Only the searches are worth a trip to the CPU: they take a cloud and return indices.
    if name == "numba" and device.type != "cpu" and family != "searches":
        return "torch"
    return name


def multiplies_bfloat16(backend: str) -> bool:
    """Whether the products of a back end that has the dense family take bfloat16."""
    return bool(load_backend(backend).HAS_BFLOAT16)


# `torch.compile` is to call these functions, not trace them. The mark is all that
# `torch.compiler.assume_constant_result` sets, but that would import the whole compiler.
_choose._dynamo_marked_constant = True  # type: ignore[attr-defined]
multiplies_bfloat16._dynamo_marked_constant = True  # type: ignore[attr-defined]


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def _requested() -> str:
    return _thread.backends[-1] if _thread.backends else _default_backend


def _enter_backend(name: str, *hook_arguments: object) -> None:
    _thread.backends = (*_thread.backends, name)


def _leave_backend(*hook_arguments: object) -> None:
    _thread.backends = _thread.backends[:-1]


def _known(name: str) -> str:
    if name != "auto" and name not in PACKAGES:
        raise InputError(f"There is no back end {name!r}. Give auto, {', '.join(PACKAGES)}.")
    return name


def trust_kernels() -> None:
    """Let this thread run kernels that have not been verified, so that it can verify them."""
    _thread.verifying = True
