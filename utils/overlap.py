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
    rise, half_z = one[2] - other[2], abs(other[5]) / 2
    top, bottom = rise + abs(one[5]) / 2, rise - abs(one[5]) / 2
    height = _clamped(top, -half_z, half_z) - _clamped(bottom, -half_z, half_z)
    return _shared_area(one, other, None) * height


def shared_areas(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(P,) for (P, 7) float64 boxes each, and their (P, 7) derivatives by the boxes of `a`."""
    shared, slopes = np.empty(len(a)), np.zeros((len(a), 7))
    _shared_areas(np.ascontiguousarray(a), np.ascontiguousarray(b), shared, slopes)
    return shared, slopes


@compiled
def _shared_areas(a: np.ndarray, b: np.ndarray, shared: np.ndarray, slopes: np.ndarray) -> None:
    for pair in range(len(a)):
        shared[pair] = _shared_area(a[pair], b[pair], slopes[pair])


@compiled(error_model="numpy")
def _shared_area(one: np.ndarray, other: np.ndarray, slopes: np.ndarray | None) -> float:
    # All is measured in the frame of `other`.
    x, y = one[0] - other[0], one[1] - other[1]
    cos, sin = math.cos(other[6]), math.sin(other[6])
    x, y = x * cos + y * sin, y * cos - x * sin
    cos, sin = math.cos(one[6] - other[6]), math.sin(one[6] - other[6])
    sides, half_x, half_y = (abs(one[3]), abs(one[4])), abs(other[3]) / 2, abs(other[4]) / 2

    # Walk round `one`. Each edge adds the integral of x dy, once it is pressed into `other`.
    x, y = x - (sides[0] * cos - sides[1] * sin) / 2, y - (sides[0] * sin + sides[1] * cos) / 2
    area = 0.0
    for edge in range(4):
        side = sides[edge % 2]
        dx, dy = side * cos, side * sin
        start, stop = _crossings(y, dy, half_y, 0.0, 1.0)
        enter, leave = _crossings(x, dx, half_x, start, stop)
        for low, high in (start, enter), (enter, leave), (leave, stop):
            area += _clamped(x + dx * (low + high) / 2, -half_x, half_x) * dy * (high - low)
        if slopes is not None:  # the area grows by what the edge sweeps out inside `other`
            inside, outwards = (leave - enter) * side, one[6] + (edge - 1) * math.pi / 2
            slopes[0] += inside * math.cos(outwards)
            slopes[1] += inside * math.sin(outwards)
            slopes[4 - edge % 2] += math.copysign(inside / 2, one[4 - edge % 2])
            slopes[6] += inside * (1 - enter - leave) / 2 * side
        x, y, cos, sin = x + dx, y + dy, -sin, cos
    return abs(area)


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
