"""The direction of a room's walls."""

import numpy as np

from ..utils.jit import compiled

ANGLES = 60  # tried within a quarter turn
BIN = 0.06  # metres
BINS = 512  # a power of two; places further apart than all of them wrap around


@compiled
def wall_angle(xyz: np.ndarray) -> float:
    """The angle, within ±45°, along and across which (N, 3) points in random order pile up most."""
    # Spare places in a sample repeat its first point.
    rows = np.flatnonzero(xyz[:, 0] != xyz[0, 0])
    xs, ys = xyz[rows, 0] / BIN, xyz[rows, 1] / BIN
    best, best_piling = 0.0, 0
    for step in range(ANGLES):
        angle = (step / ANGLES - 0.5) * np.pi / 2
        cos, sin = np.cos(angle), np.sin(angle)
        counts, piling = np.zeros((2, BINS), np.int32), 0
        for x, y in zip(xs, ys):  # noqa: B905 (Numba's zip has no `strict`)
            counts[0, int(x * cos + y * sin + 2**20) & (BINS - 1)] += 1
            counts[1, int(y * cos - x * sin + 2**20) & (BINS - 1)] += 1
        for count in counts.ravel():
            piling += int(count) ** 2
        if piling > best_piling:
            best, best_piling = angle, piling
    return best
