"""The maximum over each ball, and each ball's points spread over a grid."""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from .launch import contracted, exact, share, thread_count, threaded

ONE = np.float32(1)


def ball_maximum(values: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    best = values.new_empty(*neighbours.shape[:2], values.shape[2])
    winners = torch.empty_like(best, dtype=torch.int32)
    _maximum_batch(values, neighbours, best, winners, thread_count())
    return best, winners


def ball_maximum_backward(d_best: Tensor, winners: Tensor, points: int) -> Tensor:
    d_values = d_best.new_zeros(len(d_best), points, d_best.shape[2])
    _to_winners_batch(d_best, winners, d_values)
    return d_values


def ball_density(
    xyz: Tensor, centres: Tensor, neighbours: Tensor, radius: float, nodes: int
) -> Tensor:
    grids = xyz.new_empty(*neighbours.shape[:2], nodes**3)
    _spread_batch(xyz, centres, neighbours, radius, nodes, grids, thread_count())
    return grids


@threaded
def _maximum_batch(
    values: ndarray, neighbours: ndarray, best: ndarray, winners: ndarray, tasks: int
) -> None:
    for task in prange(tasks):
        start, stop = share(neighbours.shape[1], task, tasks)
        for b in range(len(values)):
            _maximum(values[b], neighbours[b], start, stop, best[b], winners[b])


@exact
def _maximum(
    values: ndarray, neighbours: ndarray, start: int, stop: int, best: ndarray, winners: ndarray
) -> None:
    last = neighbours.shape[1] - 1
    for ball in range(np.uint64(start), np.uint64(stop)):
        first = neighbours[ball, 0]
        for c in range(values.shape[1]):
            best[ball, c], winners[ball, c] = values[np.uint32(first), c], first
        # Four neighbours a round, since writing the result costs more than comparing.
        for slot in range(1, last + 1, 4):
            i, j = neighbours[ball, slot], neighbours[ball, min(slot + 1, last)]
            k, m = neighbours[ball, min(slot + 2, last)], neighbours[ball, min(slot + 3, last)]
            if i == first:
                break
            for c in range(values.shape[1]):
                record = _higher((best[ball, c], winners[ball, c]), values[np.uint32(i), c], i)
                record = _higher(record, values[np.uint32(j), c], j)
                record = _higher(record, values[np.uint32(k), c], k)
                best[ball, c], winners[ball, c] = _higher(record, values[np.uint32(m), c], m)


@exact
def _higher(record: tuple[float, int], value: float, neighbour: int) -> tuple[float, int]:
    return (value, neighbour) if value > record[0] else record


@threaded
def _to_winners_batch(d_best: ndarray, winners: ndarray, d_values: ndarray) -> None:
    for b in prange(len(d_best)):
        _to_winners(d_best[b], winners[b], d_values[b])


@exact
def _to_winners(d_best: ndarray, winners: ndarray, d_values: ndarray) -> None:
    for ball in range(len(d_best)):
        for c in range(d_best.shape[1]):
            d_values[np.uint32(winners[ball, c]), c] += d_best[ball, c]


@threaded
def _spread_batch(
    xyz: ndarray,
    centres: ndarray,
    neighbours: ndarray,
    radius: float,
    nodes: int,
    grids: ndarray,
    tasks: int,
) -> None:
    for task in prange(tasks):
        start, stop = share(neighbours.shape[1], task, tasks)
        for b in range(len(xyz)):
            for ball in range(start, stop):
                _spread(
                    xyz[b], centres[b, ball], neighbours[b, ball], radius, nodes, grids[b, ball]
                )


@contracted
def _spread(
    xyz: ndarray, centre: ndarray, neighbours: ndarray, radius: float, nodes: int, grid: ndarray
) -> None:
    count = 1
    while count < len(neighbours) and neighbours[count] != neighbours[0]:
        count += 1
    for node in range(len(grid)):
        grid[node] = 0
    scale, each = np.float32((nodes - 1) / 2 / radius), np.float32(1 / count)
    for slot in range(count):
        point = np.uint32(neighbours[slot])
        i, u = _cell((xyz[point, 0] - centre[0]) * scale, nodes)
        j, v = _cell((xyz[point, 1] - centre[1]) * scale, nodes)
        k, w = _cell((xyz[point, 2] - centre[2]) * scale, nodes)
        corner = (i * nodes + j) * nodes + k
        for plane, of_plane in (corner, each * (ONE - u)), (corner + nodes * nodes, each * u):
            for line, of_line in (plane, of_plane * (ONE - v)), (plane + nodes, of_plane * v):
                grid[np.uint64(line)] += of_line * (ONE - w)
                grid[np.uint64(line + 1)] += of_line * w
    for node in range(len(grid)):
        grid[node] = np.sqrt(grid[node])


@exact
def _cell(offset: np.float32, nodes: int) -> tuple[int, np.float32]:
    """The node below a place, counted from the grid's middle, and how far the place is past it."""
    place, last = offset + np.float32((nodes - 1) / 2), np.float32(nodes - 1)
    place = place if place > 0 else np.float32(0)  # also for NaN
    place = place if place < last else last
    node = min(int(place), nodes - 2)
    return node, place - np.float32(node)
