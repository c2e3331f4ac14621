"""Uniform grids over a cloud. They only speed a search up, and are safe for any coordinate."""

from typing import Any

import numpy as np
from numpy import ndarray

from .launch import exact


@exact
def bounds(xyz: ndarray) -> tuple[ndarray, ndarray]:
    """The lowest corner and the extent of (N, 3) points, in float64."""
    least_x = least_y = least_z = np.float32(np.inf)
    most_x = most_y = most_z = np.float32(-np.inf)
    for i in range(len(xyz)):  # one pass, in which six chains of comparisons overlap
        least_x, most_x = widened(least_x, most_x, xyz[i, 0])
        least_y, most_y = widened(least_y, most_y, xyz[i, 1])
        least_z, most_z = widened(least_z, most_z, xyz[i, 2])
    low, extent = np.empty(3), np.empty(3)
    low[0], low[1], low[2] = least_x, least_y, least_z
    extent[0], extent[1], extent[2] = most_x - low[0], most_y - low[1], most_z - low[2]
    return low, extent


@exact
def widened(least: Any, most: Any, value: Any) -> tuple[Any, Any]:
    """The range that also holds `value`, unless that is NaN."""
    return value if value < least else least, value if value > most else most


@exact
def unpadded_size(xyz: ndarray) -> int:
    """How many points come before the copies of the first, with which a small cloud is padded."""
    for i in range(len(xyz) - 1, 0, -1):
        if xyz[i, 0] != xyz[0, 0] or xyz[i, 1] != xyz[0, 1] or xyz[i, 2] != xyz[0, 2]:
            return i + 1
    return 1


@exact
def cell_of(value: float, low: float, density: float, cells: int) -> int:
    """The cell that holds `value`, or the nearest one. It never falls as `value` rises."""
    position = (value - low) * density
    position = position if position > 0 else 0.0  # also for NaN
    return int(position if position < cells - 1 else cells - 1)
