"""Repeatable samples of a cloud, which judge it at a cost that does not grow with its size."""

from functools import lru_cache

import numpy as np

from ...utils.arrays import take

GOLDEN = (5**0.5 - 1) / 2


def sample(xyz: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` points as float64 (3, count), the order in which NumPy reduces fastest."""
    return np.array(spread(xyz, count).T, np.float64, order="C")


def spread(xyz: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of (N, 3) points.

    Steps of the golden ratio cover the rows evenly, and cannot fall in step with a scanner's lines.
    """
    if len(xyz) <= count:
        return xyz
    return take(xyz, (_golden_steps(count) * len(xyz)).astype(np.intp))


@lru_cache(maxsize=16)
def _golden_steps(count: int) -> np.ndarray:
    steps = np.arange(count) * GOLDEN
    return steps - np.floor(steps)


def span(values: np.ndarray, share: float = 0.01) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest along the last axis, with `share` left out at either end."""
    ordered = np.sort(values)
    skipped = int(share * values.shape[-1])
    return ordered[..., skipped], ordered[..., -1 - skipped]


def half_surface(extent: np.ndarray) -> float:
    """The area of the floor and two walls of a box."""
    x, y, z = extent.tolist()
    return x * y + y * z + z * x
