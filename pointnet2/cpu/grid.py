"""Uniform grids over a cloud. They only speed a search up, and are safe for any coordinate."""

import numpy as np
from numpy import ndarray

from .launch import exact


@exact
def bounds(xyz: ndarray) -> tuple[ndarray, ndarray]:
    """The lowest corner and the extent of (N, 3) points, in float64."""
    low, extent = np.empty(3), np.empty(3)
    for axis in range(3):
        least, most = np.float32(np.inf), np.float32(-np.inf)
        for i in range(len(xyz)):
            value = xyz[i, axis]
            least = value if value < least else least
            most = value if value > most else most
        low[axis], extent[axis] = least, np.float64(most) - least
    return low, extent


@exact
def cell_of(value: float, low: float, density: float, cells: int) -> int:
    """The cell that holds `value`, or the nearest one. It never falls as `value` rises."""
    position = (value - low) * density
    position = position if position > 0 else 0.0  # also for NaN
    return int(position if position < cells - 1 else cells - 1)
