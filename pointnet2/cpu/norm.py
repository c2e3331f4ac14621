"""A training batch norm over a (rows, C) matrix, with its ReLU, in two passes each way.

Sums run in float32 within a tile of rows, and in float64 across tiles.
"""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from .bfloat import narrow, widen
from .launch import contracted, share, thread_count, threaded

TILE = 128
ZERO = np.float32(0)


def batch_norm(
    z: Tensor, weight: Tensor, bias: Tensor, eps: float, relu: bool
) -> tuple[Tensor, Tensor]:
    h, statistics = torch.empty_like(z), weight.new_empty(3, len(weight))
    floor = np.float32(0 if relu else -np.inf)
    _normalise(z, weight, bias, eps, floor, h, statistics, thread_count())
    return h, statistics


def batch_norm_backward(
    z: Tensor, weight: Tensor, bias: Tensor, statistics: Tensor, relu: bool, d_h: Tensor
) -> tuple[Tensor, Tensor]:
    d_z, d_affine = torch.empty_like(z), weight.new_empty(2, len(weight))
    floor = np.float32(0 if relu else -np.inf)
    _normalise_backward(z, weight, bias, statistics, floor, d_h, d_z, d_affine, thread_count())
    return d_z, d_affine


@threaded
def _normalise(
    z: ndarray,
    weight: ndarray,
    bias: ndarray,
    eps: float,
    floor: float,
    h: ndarray,
    statistics: ndarray,
    tasks: int,
) -> None:
    sums = _new_sums(tasks, len(weight))
    for task in prange(tasks):
        start, stop = share(len(z), task, tasks)
        _add_moments(z, start, stop, sums[task])
    _to_statistics(sums, len(z), eps, statistics)
    for task in prange(tasks):
        start, stop = share(len(z), task, tasks)
        _activate(z, start, stop, _affine(weight, bias, statistics), floor, h)


@threaded
def _normalise_backward(
    z: ndarray,
    weight: ndarray,
    bias: ndarray,
    statistics: ndarray,
    floor: float,
    d_h: ndarray,
    d_z: ndarray,
    d_affine: ndarray,
    tasks: int,
) -> None:
    sums, affine = _new_sums(tasks, len(weight)), _affine(weight, bias, statistics)
    for task in prange(tasks):
        start, stop = share(len(z), task, tasks)
        _add_gradients(z, start, stop, affine, floor, d_h, sums[task])
    through = _through_statistics(sums, len(z), statistics, d_affine)
    for task in prange(tasks):
        start, stop = share(len(z), task, tasks)
        _activate_backward(z, start, stop, affine, floor, through, d_h, d_z)


@contracted
def _new_sums(tasks: int, width: int) -> ndarray:
    """Made outside the parallel function, which would start its threads to fill them."""
    return np.zeros((tasks, 2, width))


@contracted
def _add_moments(z: ndarray, start: int, stop: int, sums: ndarray) -> None:
    width = z.shape[1]
    tile = np.empty((3, width), np.float32)
    for at in range(start, stop, TILE):
        # Squares are taken about the tile's first row, so that a large mean costs no digits.
        for c in range(width):
            tile[0, c], tile[1, c], tile[2, c] = 0, 0, widen(z[at, c])
        count = min(TILE, stop - at)
        for row in range(np.uint64(at), np.uint64(at + count)):
            for c in range(width):
                step = widen(z[row, c]) - tile[2, c]
                tile[0, c] += step
                tile[1, c] += step * step
        for c in range(width):
            pivot = np.float64(tile[2, c])
            sums[0, c] += tile[0, c] + count * pivot
            sums[1, c] += tile[1, c] + (2.0 * tile[0, c] + count * pivot) * pivot


@contracted
def _to_statistics(sums: ndarray, rows: int, eps: float, statistics: ndarray) -> None:
    for c in range(sums.shape[2]):
        mean = sums[:, 0, c].sum() / rows
        variance = sums[:, 1, c].sum() / rows - mean * mean
        variance = 0.0 if variance < 0 else variance
        statistics[0, c] = mean
        statistics[1, c] = variance * rows / max(rows - 1, 1)
        statistics[2, c] = 1 / np.sqrt(variance + eps)


@contracted
def _affine(weight: ndarray, bias: ndarray, statistics: ndarray) -> ndarray:
    """The mean, scale and shift, (3, C), such that the norm is (z - mean) · scale + shift."""
    affine = np.empty((3, len(weight)), np.float32)
    for c in range(len(weight)):
        affine[0, c], affine[2, c] = statistics[0, c], bias[c]
        affine[1, c] = weight[c] * statistics[2, c]
    return affine


@contracted
def _activate(z: ndarray, start: int, stop: int, affine: ndarray, floor: float, h: ndarray) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        for c in range(z.shape[1]):
            value = (widen(z[row, c]) - affine[0, c]) * affine[1, c] + affine[2, c]
            h[row, c] = narrow(floor if value < floor else value, h)


@contracted
def _add_gradients(
    z: ndarray, start: int, stop: int, affine: ndarray, floor: float, d_h: ndarray, sums: ndarray
) -> None:
    """Of the gradient that passes the ReLU: its sum times z less its mean, and its plain sum."""
    width = z.shape[1]
    tile = np.empty((2, width), np.float32)
    for at in range(start, stop, TILE):
        for c in range(width):
            tile[0, c] = tile[1, c] = 0
        for row in range(np.uint64(at), np.uint64(min(at + TILE, stop))):
            for c in range(width):
                centred, gradient = widen(z[row, c]) - affine[0, c], widen(d_h[row, c])
                gradient = gradient if centred * affine[1, c] + affine[2, c] > floor else ZERO
                tile[0, c] += gradient * centred
                tile[1, c] += gradient
        for c in range(width):
            sums[0, c] += tile[0, c]
            sums[1, c] += tile[1, c]


@contracted
def _through_statistics(
    sums: ndarray, rows: int, statistics: ndarray, d_affine: ndarray
) -> ndarray:
    """Write the gradients of the weight and the bias. Returns the slope and the offset, (2, C), of
    what the variance and the mean take away from each row's gradient.
    """
    through = np.empty_like(d_affine)
    for c in range(sums.shape[2]):
        d_affine[0, c] = sums[:, 0, c].sum() * statistics[2, c]
        d_affine[1, c] = sums[:, 1, c].sum()
        through[0, c] = d_affine[0, c] * statistics[2, c] / rows
        through[1, c] = d_affine[1, c] / rows
    return through


@contracted
def _activate_backward(
    z: ndarray,
    start: int,
    stop: int,
    affine: ndarray,
    floor: float,
    through: ndarray,
    d_h: ndarray,
    d_z: ndarray,
) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        for c in range(z.shape[1]):
            centred, gradient = widen(z[row, c]) - affine[0, c], widen(d_h[row, c])
            gradient = gradient if centred * affine[1, c] + affine[2, c] > floor else ZERO
            gradient -= centred * through[0, c] + through[1, c]
            d_z[row, c] = narrow(gradient * affine[1, c], d_z)
