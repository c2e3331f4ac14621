"""The direction of a room's walls."""

import math

import numpy as np

from ..utils.jit import compiled

ANGLES = 60  # tried within a quarter turn
BIN = 0.06  # metres
BINS = 512  # a power of two; places further apart than all of them wrap around


def wall_angle(xyz: np.ndarray) -> float:
    """The angle, within ±45°, along and across which (N, 3) points pile up most."""
    angles = (np.arange(ANGLES) / ANGLES - 0.5) * np.pi / 2
    xs, ys = (xyz[:, axis].astype(np.float64) / BIN for axis in range(2))
    counts = np.zeros((ANGLES, 2 * BINS), np.int32)
    _count_along(xs, ys, angles, np.empty((2, len(xyz)), np.uint32), counts)
    return float(angles[np.einsum("ab,ab->a", counts, counts).argmax()])


@compiled
def _count_along(
    xs: np.ndarray, ys: np.ndarray, angles: np.ndarray, bins: np.ndarray, counts: np.ndarray
) -> None:
    for step in range(len(angles)):
        cos, sin = math.cos(angles[step]), math.sin(angles[step])
        for i in range(len(xs)):  # apart from the counting, so that it vectorises
            bins[0, i] = np.int32(xs[i] * cos + ys[i] * sin + 2**20) & (BINS - 1)
            bins[1, i] = np.int32(ys[i] * cos - xs[i] * sin + 2**20) & (BINS - 1) | BINS
        for i in range(len(xs)):
            counts[step, bins[0, i]] += 1
            counts[step, bins[1, i]] += 1
