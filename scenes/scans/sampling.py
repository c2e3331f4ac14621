"""Repeatable samples of a cloud, which judge it at a cost that does not grow with its size."""

import numpy as np

GOLDEN = (5**0.5 - 1) / 2


def sample(xyz: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` points as float64 (3, count), the order in which NumPy reduces fastest.

    Steps of the golden ratio cover the rows evenly, and cannot fall in step with a scanner's lines.
    """
    if len(xyz) <= count:
        return np.array(xyz.T, np.float64, order="C")
    steps = np.arange(count) * GOLDEN
    rows = ((steps - np.floor(steps)) * len(xyz)).astype(np.intp)
    return np.array([values[rows] for values in xyz.T], np.float64)


def span(values: np.ndarray, share: float = 0.01) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest along the last axis, with `share` left out at either end."""
    ordered = np.sort(values)
    skipped = int(share * values.shape[-1])
    return ordered[..., skipped], ordered[..., -1 - skipped]


def cell_keys(axes: np.ndarray, origin: np.ndarray, edge: float) -> np.ndarray:
    """One integer for each grid cell, for (3, N) points. The grid repeats after 2²¹ cells."""
    keys = np.zeros(axes.shape[1], np.int64)
    for values, start in zip(axes, origin, strict=True):
        cells = np.subtract(values, start, dtype=np.float64)
        cells /= edge
        keys <<= 21
        keys |= np.floor(cells, out=cells).clip(-(2**62), 2**62, cells).astype(np.int64) & 2**21 - 1
    return keys
