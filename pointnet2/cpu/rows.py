"""Passes over a tile of rows, shared by the norm and the fused layer.

A tile is `count` rows of an array from row `at`, and may have spare columns. Sums run in float32
within a tile and in float64 across tiles.
"""

import numpy as np
from numpy import ndarray

from .launch import contracted

TILE = 192  # rows: with its operands, a tile stays in the second-level cache


@contracted
def add_moments(z: ndarray, at: int, repeats: ndarray, moments: ndarray) -> None:
    """Add rows of `z`, each `repeats` times, to the (2, C) sums of z and z²."""
    width = moments.shape[1]
    # Squares are taken about the first row, so that a large mean costs no digits.
    sums = np.zeros((3, width), np.float32)
    for c in range(width):
        sums[2, c] = z[at, c]
    count = 0.0
    for i in range(len(repeats)):
        repeat = repeats[i]
        count += repeat
        for c in range(width):
            step = z[at + i, c] - sums[2, c]
            sums[0, c] += repeat * step
            sums[1, c] += repeat * step * step
    for c in range(width):
        pivot = np.float64(sums[2, c])
        moments[0, c] += sums[0, c] + count * pivot
        moments[1, c] += sums[1, c] + (2.0 * sums[0, c] + count * pivot) * pivot


@contracted
def activate_rows(z: ndarray, at: int, count: int, act: ndarray, h: ndarray, to: int) -> None:
    for i in range(count):
        for c in range(act.shape[1]):
            value, floor = z[at + i, c] * act[0, c] + act[1, c], act[2, c]
            h[to + i, c] = floor if value < floor else value


@contracted
def activate_backward(
    z: ndarray,
    at: int,
    count: int,
    act: ndarray,
    d_h: ndarray,
    of: int,
    d_z: ndarray,
    d_act: ndarray,
) -> None:
    """From rows of `d_h` that start at `of`, write `d_z` (laid out as `z`) and add to `d_act`."""
    width = act.shape[1]
    sums = np.zeros((2, width), np.float32)
    for i in range(count):
        for c in range(width):
            value, scale, gradient = z[at + i, c], act[0, c], d_h[of + i, c]
            gradient = gradient if value * scale + act[1, c] > act[2, c] else np.float32(0)
            sums[0, c] += gradient * value
            sums[1, c] += gradient
            d_z[at + i, c] = gradient * scale
    for c in range(width):
        d_act[0, c] += sums[0, c]
        d_act[1, c] += sums[1, c]


@contracted
def moments_backward(
    z: ndarray, at: int, repeats: ndarray, d_moments: ndarray, d_z: ndarray, out: ndarray, to: int
) -> None:
    """Write `d_z` (laid out as `z`) plus the gradient through the moments to `out`, from `to`."""
    for i in range(len(repeats)):
        repeat = repeats[i]
        for c in range(d_moments.shape[1]):
            slope = d_moments[1, c] + d_moments[1, c]
            out[to + i, c] = d_z[at + i, c] + repeat * (d_moments[0, c] + slope * z[at + i, c])
