"""Compiling Numba kernels, and calling them on tensors with PyTorch's threads."""

import threading
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any

import numba
import torch

from ...utils.jit import compiled
from ..forking import was_forked
from .bfloat import as_array

Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]

# Kernels that decide an index must round as their definitions do. The layers may fuse a
# multiplication with an addition, and reorder a sum along a row so that it vectorises.
exact: Compiler = compiled(error_model="numpy")
contracted: Compiler = compiled(error_model="numpy", fastmath={"contract"})
reordered: Compiler = compiled(error_model="numpy", fastmath={"contract", "reassoc"})
# For a function that allocates nothing. Numba then counts no references to its arrays, each of
# which is an atomic instruction that waits for all earlier stores.
borrowing: Compiler = compiled(error_model="numpy", fastmath={"contract"}, _nrt=False)

# Numba's thread pool on macOS aborts when two threads enter it. A kernel fills the cores anyway.
_one_at_a_time = threading.Lock()


def thread_count() -> int:
    if was_forked():
        return 1
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def threaded(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a kernel with a `prange` loop. It is given tensors and sees arrays.

    One thread runs a version with an ordinary loop, which never enters Numba's thread pool. Each
    version is compiled when it is first needed.
    """
    parallel = compiled(function, parallel=True)
    # Numba names a kernel's cache files after the function, so the copy needs its own name.
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ += "_serial"
    serial = exact(copy)

    @wraps(function)
    def launch(*arguments: Any) -> None:
        arrays = [as_array(a) if isinstance(a, torch.Tensor) else a for a in arguments]
        if (count := thread_count()) == 1:
            serial(*arrays)
            return
        with _one_at_a_time:
            threads = torch.get_num_threads()
            numba.set_num_threads(count)
            parallel(*arrays)
            # Numba shares OpenMP with PyTorch, and resets its thread count when it starts.
            if torch.get_num_threads() != threads:
                torch.set_num_threads(threads)

    return launch


@exact
def share(size: int, task: int, tasks: int) -> tuple[int, int]:
    """Where one task's part of `size` items starts and stops."""
    signed: Any = numba.int64(task)  # `prange` counts without a sign
    return size * signed // tasks, size * (signed + 1) // tasks
