"""Numba's compiler, with the settings that every kernel shares."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

compiled: Callable[..., Any] = partial(numba.njit, cache=True, nogil=True)
