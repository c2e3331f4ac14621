"""The maximum over each ball, and its gradient."""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from .bfloat import narrow, widen
from .launch import contracted, exact, share, thread_count, threaded

ONE = np.float32(1)


def ball_maximum(
    values: Tensor, xyz: Tensor, centres: Tensor, slopes: Tensor, neighbours: Tensor
) -> tuple[Tensor, Tensor]:
    best = values.new_empty(*neighbours.shape[:2], values.shape[2])
    winners = torch.empty_like(best, dtype=torch.int32)
    # Threads that would have no scene share out the balls.
    parts = max(1, thread_count() // len(values))
    _maximum_batch(values, xyz, centres, slopes, neighbours, best, winners, parts)
    return best, winners


def ball_maximum_backward(
    d_best: Tensor, winners: Tensor, xyz: Tensor, centres: Tensor
) -> tuple[Tensor, Tensor]:
    scenes, _, width = d_best.shape
    d_values, d_slopes = (
        d_best.new_empty(scenes, xyz.shape[1], width),
        xyz.new_zeros(scenes, 3, width),
    )
    _to_winners_batch(d_best, winners, xyz, centres, d_values, d_slopes)
    return d_values, d_slopes.sum(dim=0)


@threaded
def _maximum_batch(
    values: ndarray,
    xyz: ndarray,
    centres: ndarray,
    slopes: ndarray,
    neighbours: ndarray,
    best: ndarray,
    winners: ndarray,
    parts: int,
) -> None:
    for task in prange(len(values) * parts):
        b = np.int64(task) // parts
        start, stop = share(neighbours.shape[1], np.int64(task) % parts, parts)
        _maximum(
            _with_places(values[b], xyz[b], slopes),
            centres[b, start:stop],
            slopes,
            neighbours[b, start:stop],
            best[b, start:stop],
            winners[b, start:stop],
        )


@contracted
def _with_places(values: ndarray, xyz: ndarray, slopes: ndarray) -> ndarray:
    """An offset is a point less its centre, and the centre's part can wait until after."""
    placed = np.empty(values.shape, np.float32)
    for i in range(len(values)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        for c in range(values.shape[1]):
            rise = x * slopes[0, c] + y * slopes[1, c] + z * slopes[2, c]
            placed[i, c] = widen(values[i, c]) + rise
    return placed


@contracted
def _maximum(
    placed: ndarray,
    centres: ndarray,
    slopes: ndarray,
    neighbours: ndarray,
    best: ndarray,
    winners: ndarray,
) -> None:
    last, width = neighbours.shape[1] - 1, placed.shape[1]
    top = np.empty(width, np.float32)
    for ball in range(len(neighbours)):
        first = neighbours[ball, 0]
        for c in range(width):
            top[c], winners[ball, c] = placed[np.uint32(first), c], first
        # Four neighbours a round, since writing the result costs more than comparing.
        for slot in range(1, last + 1, 4):
            i, j = neighbours[ball, slot], neighbours[ball, min(slot + 1, last)]
            k, m = neighbours[ball, min(slot + 2, last)], neighbours[ball, min(slot + 3, last)]
            if i == first:
                break
            for c in range(width):
                record = _higher((top[c], winners[ball, c]), placed[np.uint32(i), c], i)
                record = _higher(record, placed[np.uint32(j), c], j)
                record = _higher(record, placed[np.uint32(k), c], k)
                top[c], winners[ball, c] = _higher(record, placed[np.uint32(m), c], m)
        x, y, z = centres[ball, 0], centres[ball, 1], centres[ball, 2]
        for c in range(width):
            rise = x * slopes[0, c] + y * slopes[1, c] + z * slopes[2, c]
            best[ball, c] = narrow(top[c] - rise, best)


@exact
def _higher(record: tuple[float, int], value: float, neighbour: int) -> tuple[float, int]:
    return (value, neighbour) if value > record[0] else record


@threaded
def _to_winners_batch(
    d_best: ndarray,
    winners: ndarray,
    xyz: ndarray,
    centres: ndarray,
    d_values: ndarray,
    d_slopes: ndarray,
) -> None:
    for b in prange(len(d_best)):
        _to_winners(d_best[b], winners[b], xyz[b], centres[b], d_values[b], d_slopes[b])


@contracted
def _to_winners(
    d_best: ndarray,
    winners: ndarray,
    xyz: ndarray,
    centres: ndarray,
    d_values: ndarray,
    d_slopes: ndarray,
) -> None:
    sums: ndarray = np.zeros(d_values.shape, np.float32)
    for ball in range(len(d_best)):
        for c in range(d_best.shape[1]):
            sums[np.uint32(winners[ball, c]), c] += widen(d_best[ball, c])
    for i in range(len(sums)):
        for c in range(sums.shape[1]):
            d_values[i, c] = narrow(sums[i, c], d_values)
    _add_outer_products(xyz, sums, ONE, d_slopes)
    _add_outer_products(centres, d_best, -ONE, d_slopes)


@contracted
def _add_outer_products(xyz: ndarray, rows: ndarray, sign: float, total: ndarray) -> None:
    for i in range(len(rows)):
        x, y, z = sign * xyz[i, 0], sign * xyz[i, 1], sign * xyz[i, 2]
        for c in range(rows.shape[1]):
            value = widen(rows[i, c])
            total[0, c] += x * value
            total[1, c] += y * value
            total[2, c] += z * value
