"""The volume that pairs of boxes share, compiled. `iou.shared_volume` is its definition."""

import math

import numpy as np
import torch

from .boxes import aabb
from .jit import compiled


def aabb_corners(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest corners, (3, M) each, of (M, 7) boxes."""
    low, high = aabb(torch.tensor(boxes))
    return low.numpy().T, high.numpy().T


def volumes(boxes: np.ndarray) -> np.ndarray:
    return np.abs(boxes[:, 3] * boxes[:, 4] * boxes[:, 5])


def shared_volumes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(P,) for (P, 7) boxes each, in float64."""
    shared = np.empty(len(a))
    _shared_volumes(np.array(a, np.float64, order="C"), np.array(b, np.float64, order="C"), shared)
    return shared


@compiled(error_model="numpy")
def _shared_volumes(a: np.ndarray, b: np.ndarray, shared: np.ndarray) -> None:
    for pair in range(len(a)):
        shared[pair] = shared_volume(a[pair], b[pair])


@compiled(error_model="numpy")
def shared_volume(one: np.ndarray, other: np.ndarray) -> float:
    """Of two boxes, for other kernels."""
    # All is measured in the frame of `other`.
    x, y, rise = one[0] - other[0], one[1] - other[1], one[2] - other[2]
    cos, sin = math.cos(other[6]), math.sin(other[6])
    x, y = x * cos + y * sin, y * cos - x * sin
    cos, sin = math.cos(one[6] - other[6]), math.sin(one[6] - other[6])
    half_x, half_y, half_z = abs(other[3]) / 2, abs(other[4]) / 2, abs(other[5]) / 2

    # Walk round `one`. Each edge adds the integral of x dy, once it is pressed into `other`.
    x, y = x - (one[3] * cos - one[4] * sin) / 2, y - (one[3] * sin + one[4] * cos) / 2
    area = 0.0
    for edge in range(4):
        dx, dy = one[3 + edge % 2] * cos, one[3 + edge % 2] * sin
        start, stop = _crossings(y, dy, half_y, 0.0, 1.0)
        enter, leave = _crossings(x, dx, half_x, start, stop)
        for low, high in (start, enter), (enter, leave), (leave, stop):
            area += _clamped(x + dx * (low + high) / 2, -half_x, half_x) * dy * (high - low)
        x, y, cos, sin = x + dx, y + dy, -sin, cos
    top, bottom = rise + abs(one[5]) / 2, rise - abs(one[5]) / 2
    height = _clamped(top, -half_z, half_z) - _clamped(bottom, -half_z, half_z)
    return abs(area) * height


@compiled(error_model="numpy")
def _crossings(
    start: float, step: float, half: float, low: float, high: float
) -> tuple[float, float]:
    """Between which t, from `low` to `high`, start + t × step is within ±half."""
    step = step if abs(step) > 1e-12 else 1e-12
    middle, reach = -start / step, half / abs(step)
    return _clamped(middle - reach, low, high), _clamped(middle + reach, low, high)


@compiled
def _clamped(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value
