"""Ball query on a grid, and nearest neighbours."""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from .grid import bounds, cell_of
from .launch import exact, share, thread_count, threaded

MOST_CELLS = 64  # along an axis
FEWEST_BALLS = 128  # that are worth a pass over all points
QUERIES_PER_TASK = 64


def query_balls(xyz: Tensor, centres: Tensor, radius: float, num_neighbours: int) -> Tensor:
    neighbours = torch.empty(*centres.shape[:2], num_neighbours, dtype=torch.int32)
    # Threads that would have no scene share out the balls.
    parts = max(1, min(thread_count() // len(xyz), centres.shape[1] // FEWEST_BALLS))
    _query_batch(xyz, centres, float(radius), neighbours, parts)
    return neighbours


def find_nearest(query: Tensor, xyz: Tensor, count: int) -> tuple[Tensor, Tensor]:
    distances = torch.full((*query.shape[:2], count), torch.inf, dtype=torch.float32)
    indices = torch.zeros(distances.shape, dtype=torch.int32)
    _nearest_batch(query, xyz.mT.contiguous(), distances, indices)
    return distances, indices


@threaded
def _query_batch(
    xyz: ndarray, centres: ndarray, radius: float, neighbours: ndarray, parts: int
) -> None:
    for task in prange(len(xyz) * parts):
        scene = np.int64(task) // parts
        start, stop = share(centres.shape[1], np.int64(task) % parts, parts)
        _query(xyz[scene], centres[scene, start:stop], radius, neighbours[scene, start:stop])


@exact
def _query(xyz: ndarray, centres: ndarray, radius: float, neighbours: ndarray) -> None:
    """Each point in turn joins the balls that reach its cell, so neighbours need no sorting."""
    low, extent = bounds(centres)
    density = min(1 / radius, MOST_CELLS / max(extent[0], extent[1], extent[2]))
    shape = np.empty(3, np.int64)
    for axis in range(3):
        shape[axis] = cell_of(extent[axis], 0.0, density, MOST_CELLS) + 1
    starts, reaching = _balls_by_cell(centres, radius, low, density, shape)

    num_neighbours = neighbours.shape[1]
    limit = np.float32(radius * radius)
    # A point is always written, and counted only if it is inside: no branch to mispredict.
    found = np.empty((len(centres), num_neighbours + 1), np.int32)
    counts = np.zeros(len(centres), np.uint32)
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        cell = 0
        for axis in range(3):
            cell = cell * shape[axis] + cell_of(xyz[i, axis], low[axis], density, shape[axis])
        for entry in range(starts[cell], starts[cell + 1]):
            ball = reaching[entry]
            dx, dy, dz = centres[ball, 0] - x, centres[ball, 1] - y, centres[ball, 2] - z
            count = counts[ball]
            found[ball, count] = i
            counts[ball] = count + (
                (dx * dx + dy * dy + dz * dz < limit) & (count < num_neighbours)
            )

    for ball in range(len(centres)):
        first = found[ball, 0] if counts[ball] else 0
        for slot in range(num_neighbours):
            neighbours[ball, slot] = found[ball, slot] if slot < counts[ball] else first


@exact
def _balls_by_cell(
    centres: ndarray, radius: float, low: ndarray, density: float, shape: ndarray
) -> tuple[ndarray, ndarray]:
    """The balls that may reach cell c are `reaching[starts[c] : starts[c + 1]]`."""
    reach = radius * 1.001  # covers the rounding of float32 distances
    span = np.empty((len(centres), 3, 2), np.int64)
    for ball in range(len(centres)):
        for axis in range(3):
            centre = centres[ball, axis]
            span[ball, axis, 0] = cell_of(centre - reach, low[axis], density, shape[axis])
            span[ball, axis, 1] = cell_of(centre + reach, low[axis], density, shape[axis]) + 1

    # A counting sort: the first round sizes each cell's list, the second fills it from its end.
    starts = np.zeros(shape[0] * shape[1] * shape[2] + 1, np.uint32)
    reaching = np.empty(0, np.uint32)
    for filling in (False, True):
        for ball in range(len(centres)):
            for x in range(span[ball, 0, 0], span[ball, 0, 1]):
                for y in range(span[ball, 1, 0], span[ball, 1, 1]):
                    for z in range(span[ball, 2, 0], span[ball, 2, 1]):
                        cell = (x * shape[1] + y) * shape[2] + z
                        if filling:
                            starts[cell] -= 1
                            reaching[starts[cell]] = ball
                        else:
                            starts[cell] += 1
        if not filling:
            for cell in range(1, len(starts)):
                starts[cell] += starts[cell - 1]
            reaching = np.empty(starts[-1], np.uint32)
    return starts, reaching


@threaded
def _nearest_batch(query: ndarray, columns: ndarray, distances: ndarray, indices: ndarray) -> None:
    blocks = -(-query.shape[1] // QUERIES_PER_TASK)
    for task in prange(len(query) * blocks):
        scene, block = np.int64(task) // blocks, np.int64(task) % blocks
        first = block * QUERIES_PER_TASK
        _nearest(query[scene], columns[scene], first, distances[scene], indices[scene])


@exact
def _nearest(
    query: ndarray, columns: ndarray, first: int, distances: ndarray, indices: ndarray
) -> None:
    size, last = columns.shape[1], distances.shape[1] - 1
    row = np.empty(size, np.float32)
    for q in range(first, min(first + QUERIES_PER_TASK, len(query))):
        x, y, z = query[q, 0], query[q, 1], query[q, 2]
        for i in range(size):
            dx, dy, dz = x - columns[0, i], y - columns[1, i], z - columns[2, i]
            row[i] = dx * dx + dy * dy + dz * dz
        worst = distances[q, last]
        for i in range(size):
            if row[i] < worst:
                place = last
                while place > 0 and distances[q, place - 1] > row[i]:
                    distances[q, place] = distances[q, place - 1]
                    indices[q, place] = indices[q, place - 1]
                    place -= 1
                distances[q, place], indices[q, place] = row[i], i
                worst = distances[q, last]
