"""Compiling Numba kernels, and calling them on tensors with PyTorch's threads."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
import torch

Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]

# Kernels that decide an index must round as their definitions do. The layers may fuse a
# multiplication with an addition, and reorder a sum along a row so that it vectorises.
exact: Compiler = numba.njit(cache=True, nogil=True, error_model="numpy")
contracted: Compiler = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"contract"}
)
reordered: Compiler = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"}
)

# Numba's thread pool on macOS aborts when two threads enter it. A kernel fills the cores anyway.
_one_at_a_time = threading.Lock()


def thread_count() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def threaded(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a kernel with a `prange` loop. It is given tensors and sees arrays."""
    kernel = numba.njit(cache=True, nogil=True, parallel=True)(function)

    @wraps(function)
    def launch(*arguments: Any) -> None:
        arrays = [a.detach().numpy() if isinstance(a, torch.Tensor) else a for a in arguments]
        with _one_at_a_time:
            threads = torch.get_num_threads()
            numba.set_num_threads(thread_count())
            kernel(*arrays)
            # Numba shares OpenMP with PyTorch, and resets its thread count when it starts.
            if torch.get_num_threads() != threads:
                torch.set_num_threads(threads)

    return launch


@exact
def share(size: int, task: int, tasks: int) -> tuple[int, int]:
    """Where one task's part of `size` items starts and stops."""
    signed: Any = numba.int64(task)  # `prange` counts without a sign
    return size * signed // tasks, size * (signed + 1) // tasks
