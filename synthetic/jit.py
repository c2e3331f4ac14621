"""Numba's settings for the simulator's loops."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba.extending import register_jitable

from ..utils.jit import compiled

kernel: Callable[..., Any] = partial(compiled, fastmath=True, error_model="numpy")

# For the functions that kernels call, since a call inside a loop keeps it from being vectorised.
inlined: Callable[..., Any] = register_jitable(fastmath=True, error_model="numpy", forceinline=True)
