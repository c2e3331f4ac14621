"""The maximum over each ball, and its gradient."""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from .launch import borrowing, contracted, share, thread_count, threaded
from .products import copy_rows, scratch, whole_panels, zeros
from .vectors import LANES, floats, if_greater, larger, load, load_within, store, store_within

TILE = 128  # rows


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


@borrowing
def rise(slopes: ndarray, c: int, xyz: ndarray, i: int) -> Any:
    """An offset is a point less its centre, so its linear map is the difference of two of these."""
    x, y, z = load_within(slopes, 0, c), load_within(slopes, 1, c), load_within(slopes, 2, c)
    return x * xyz[i, 0] + y * xyz[i, 1] + z * xyz[i, 2]


@contracted
def _with_places(values: ndarray, xyz: ndarray, slopes: ndarray) -> ndarray:
    placed = scratch(len(values), whole_panels(values.shape[1]))
    for i in range(len(values)):
        for c in range(0, values.shape[1], LANES):
            store(placed, i, c, load_within(values, i, c) + rise(slopes, c, xyz, i))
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
    # Vectors hold floats, so the indices pass through them as bits.
    names, winning_names = neighbours.view(np.float32), winners.view(np.float32)
    for ball in range(len(neighbours)):
        for c in range(0, best.shape[1], LANES):
            top, winner = load(placed, neighbours[ball, 0], c), floats(names[ball, 0])
            for slot in range(1, neighbours.shape[1]):
                values = load(placed, neighbours[ball, slot], c)
                winner = if_greater(values, top, floats(names[ball, slot]), winner)
                top = larger(top, values)
            store_within(best, ball, c, top - rise(slopes, c, centres, ball))
            store_within(winning_names, ball, c, winner)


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
    width = d_best.shape[1]
    sums, row = zeros(len(xyz), width), zeros(1, width)
    for ball in range(len(d_best)):
        for c in range(0, width, LANES):
            store(row, 0, c, load_within(d_best, ball, c))
        for c in range(width):
            sums[np.uint32(winners[ball, c]), c] += row[0, c]
    copy_rows(sums, d_values)
    _add_outer_products(xyz, sums, 1, d_slopes)
    _add_outer_products(centres, d_best, -1, d_slopes)


@borrowing
def _add_outer_products(xyz: ndarray, rows: ndarray, sign: int, total: ndarray) -> None:
    for at in range(0, len(rows), TILE):
        for c in range(0, total.shape[1], LANES):
            x = y = z = floats(0)
            for i in range(at, min(at + TILE, len(rows))):
                values = load_within(rows, i, c)
                x, y, z = x + values * xyz[i, 0], y + values * xyz[i, 1], z + values * xyz[i, 2]
            for axis, sums in enumerate((x, y, z)):
                store_within(total, axis, c, load_within(total, axis, c) + sums * sign)
