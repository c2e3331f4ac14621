"""A training batch norm over (..., C) rows, with its ReLU, in two passes each way.

Sums run in float32 within a tile of rows, and in float64 across tiles.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from .bfloat import as_rows
from .launch import borrowing, contracted, share, thread_count, threaded
from .products import whole_panels
from .vectors import LANES, add_to, doubles, floats, if_greater, larger, load_within, store_within

TILE = 128


def batch_norm(
    z: Tensor, weight: Tensor, bias: Tensor, eps: float, relu: bool
) -> tuple[Tensor, Tensor]:
    h, statistics = torch.empty_like(z), weight.new_empty((3, z.shape[-1]))
    floor = 0.0 if relu else -np.inf
    _normalise(as_rows(z), weight, bias, eps, floor, as_rows(h), statistics, thread_count())
    return h, statistics


def batch_norm_backward(
    z: Tensor, weight: Tensor, bias: Tensor, statistics: Tensor, relu: bool, d_h: Tensor
) -> tuple[Tensor, Tensor]:
    d_z, d_affine = torch.empty_like(z), weight.new_empty((2, z.shape[-1]))
    floor = 0.0 if relu else -np.inf
    gradients = as_rows(d_h), as_rows(d_z), d_affine
    _normalise_backward(as_rows(z), weight, bias, statistics, floor, *gradients, thread_count())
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
    sums = new_sums(tasks, len(weight))
    for task in prange(tasks):
        start, stop = share(len(z), task, tasks)
        add_moments(z, start, stop, sums[task])
    to_statistics(sums, len(z), eps, statistics)
    for task in prange(tasks):
        start, stop = share(len(z), task, tasks)
        activate(z, start, stop, to_affine(weight, bias, statistics), floor, h)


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
    sums, affine = new_sums(tasks, len(weight)), to_affine(weight, bias, statistics)
    for task in prange(tasks):
        start, stop = share(len(z), task, tasks)
        add_gradients(z, start, stop, affine, floor, d_h, sums[task])
    through = through_statistics(sums, len(z), statistics, d_affine)
    for task in prange(tasks):
        start, stop = share(len(z), task, tasks)
        activate_backward(z, start, stop, affine, floor, through, d_h, d_z)


@contracted
def new_sums(tasks: int, width: int) -> ndarray:
    """Made outside the parallel function, which would start its threads to fill them."""
    return np.zeros((tasks, 2, whole_panels(width)))


@borrowing
def add_moments(z: ndarray, start: int, stop: int, sums: ndarray) -> None:
    for at in range(start, stop, TILE):
        count = min(TILE, stop - at)
        for c in range(0, z.shape[1], LANES):
            # Squares are taken about the tile's first row, so that a large mean costs no digits.
            pivot, steps, squares = load_within(z, at, c), floats(0), floats(0)
            for row in range(at, at + count):
                step = load_within(z, row, c) - pivot
                steps += step
                squares += step * step
            total = doubles(pivot) * count + steps
            add_to(sums, 0, c, total)
            add_to(sums, 1, c, (total + steps) * pivot + squares)


@contracted
def to_statistics(sums: ndarray, rows: int, eps: float, statistics: ndarray) -> None:
    for c in range(statistics.shape[1]):
        mean = sums[:, 0, c].sum() / rows
        variance = sums[:, 1, c].sum() / rows - mean * mean
        variance = 0.0 if variance < 0 else variance
        statistics[0, c] = mean
        statistics[1, c] = variance * rows / max(rows - 1, 1)
        statistics[2, c] = 1 / np.sqrt(variance + eps)


@contracted
def to_affine(weight: ndarray, bias: ndarray, statistics: ndarray) -> ndarray:
    """The mean, scale and shift, (3, C), such that the norm is (z - mean) · scale + shift."""
    affine = np.empty((3, len(weight)), np.float32)
    for c in range(len(weight)):
        affine[0, c], affine[2, c] = statistics[0, c], bias[c]
        affine[1, c] = weight[c] * statistics[2, c]
    return affine


@borrowing
def activate(z: ndarray, start: int, stop: int, affine: ndarray, floor: float, h: ndarray) -> None:
    for at in range(start, stop, TILE):
        for c in range(0, z.shape[1], LANES):
            mean, scale, shift = _columns(affine, c)
            for row in range(at, min(at + TILE, stop)):
                values = (load_within(z, row, c) - mean) * scale + shift
                store_within(h, row, c, larger(values, floats(floor)))


@borrowing
def _columns(affine: ndarray, c: int) -> tuple[Any, Any, Any]:
    return load_within(affine, 0, c), load_within(affine, 1, c), load_within(affine, 2, c)


@borrowing
def add_gradients(
    z: ndarray, start: int, stop: int, affine: ndarray, floor: float, d_h: ndarray, sums: ndarray
) -> None:
    """Of the gradient that passes the ReLU: its sum times z less its mean, and its plain sum."""
    for at in range(start, stop, TILE):
        for c in range(0, z.shape[1], LANES):
            mean, scale, shift = _columns(affine, c)
            weighted = plain = floats(0)
            for row in range(at, min(at + TILE, stop)):
                centred, gradient = load_within(z, row, c) - mean, load_within(d_h, row, c)
                gradient = if_greater(centred * scale + shift, floats(floor), gradient, floats(0))
                weighted += gradient * centred
                plain += gradient
            add_to(sums, 0, c, weighted)
            add_to(sums, 1, c, plain)


@contracted
def through_statistics(sums: ndarray, rows: int, statistics: ndarray, d_affine: ndarray) -> ndarray:
    """Write the gradients of the weight and the bias. Returns the slope and the offset, (2, C), of
    what the variance and the mean take away from each row's gradient.
    """
    through = np.empty_like(d_affine)
    for c in range(statistics.shape[1]):
        d_affine[0, c] = sums[:, 0, c].sum() * statistics[2, c]
        d_affine[1, c] = sums[:, 1, c].sum()
        through[0, c] = d_affine[0, c] * statistics[2, c] / rows
        through[1, c] = d_affine[1, c] / rows
    return through


@borrowing
def activate_backward(
    z: ndarray,
    start: int,
    stop: int,
    affine: ndarray,
    floor: float,
    through: ndarray,
    d_h: ndarray,
    d_z: ndarray,
) -> None:
    for at in range(start, stop, TILE):
        for c in range(0, z.shape[1], LANES):
            mean, scale, shift = _columns(affine, c)
            slope, offset = load_within(through, 0, c), load_within(through, 1, c)
            for row in range(at, min(at + TILE, stop)):
                centred, gradient = load_within(z, row, c) - mean, load_within(d_h, row, c)
                gradient = if_greater(centred * scale + shift, floats(floor), gradient, floats(0))
                store_within(d_z, row, c, (gradient - (centred * slope + offset)) * scale)
