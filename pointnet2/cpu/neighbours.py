"""Ball query on a grid, and nearest neighbours."""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from .grid import bounds, cell_of, unpadded_size
from .launch import borrowing, exact, share, thread_count, threaded
from .masks import count_bits, lowest_bit, squared_distances, where_less
from .vectors import LANES, floats

MOST_CELLS = 64  # along an axis
FEWEST_BALLS = 128  # that are worth a pass over all points
CELL = 1.5  # radii
SAFELY = 1.001  # times the radius, which covers the rounding of float32 distances
RANKED = 63  # centres, among which the others are ranked
HITS = 1024  # pairs of a point and a ball that are found before they are sorted out
QUERIES_PER_TASK = 64


def query_balls(xyz: Tensor, centres: Tensor, radius: float, num_neighbours: int) -> Tensor:
    neighbours = torch.empty(*centres.shape[:2], num_neighbours, dtype=torch.int32)
    # Threads that would have no scene share out the balls.
    parts = max(1, min(thread_count() // len(xyz), centres.shape[1] // FEWEST_BALLS))
    _query_batch(xyz, centres, float(radius), neighbours, parts)
    return neighbours


def find_nearest(query: Tensor, xyz: Tensor, count: int) -> tuple[Tensor, Tensor]:
    distances = torch.empty(*query.shape[:2], count, dtype=torch.float32)
    indices = torch.empty(distances.shape, dtype=torch.int32)
    _nearest_batch(query, xyz, distances, indices)
    return distances, indices


@threaded
def _query_batch(
    xyz: ndarray, centres: ndarray, radius: float, neighbours: ndarray, parts: int
) -> None:
    for task in prange(len(xyz) * parts):
        scene = np.int64(task) // parts
        balls = _slab(centres[scene], np.int64(task) % parts, parts)
        _query(xyz[scene], centres[scene], balls, radius, neighbours[scene])


@exact
def _slab(centres: ndarray, part: int, parts: int) -> ndarray:
    """The balls in one of so many slices across x. Few points reach the balls of two slices."""
    # A centre's rank among a few others stands in for its rank among all.
    ranks = np.zeros(len(centres), np.int32)
    xs = np.empty(len(centres), np.float32)
    for ball in range(len(xs)):
        xs[ball] = centres[ball, 0]
    for other in range(RANKED if parts > 1 else 0):
        pivot = xs[other * len(xs) // RANKED]
        for ball in range(len(xs)):
            ranks[ball] += pivot < xs[ball]
    start, stop = share(RANKED + 1, part, parts)
    balls, count = np.empty(len(xs), np.uint32), 0
    for ball in range(len(xs)):
        balls[count] = ball
        count += (start <= ranks[ball]) & (ranks[ball] < stop)
    return balls[:count]


@exact
def _query(
    xyz: ndarray, all_centres: ndarray, balls: ndarray, radius: float, neighbours: ndarray
) -> None:
    """Each point in turn joins the balls that reach its cell, so neighbours need no sorting."""
    centres = np.empty((len(balls), 3), np.float32)
    for ball in range(len(balls)):
        for axis in range(3):
            centres[ball, axis] = all_centres[balls[ball], axis]
    low, extent = bounds(centres)
    density = min(1 / (CELL * radius), MOST_CELLS / max(extent[0], extent[1], extent[2], radius))
    shape = np.empty(3, np.int64)
    for axis in range(3):
        shape[axis] = cell_of(extent[axis], 0.0, density, MOST_CELLS) + 1
    starts, reaching = _balls_by_cell(centres, radius * SAFELY, low, density, shape)

    size = min(len(xyz), unpadded_size(xyz) + neighbours.shape[1])  # no ball holds more copies
    cells = np.zeros(size, np.uint32)
    for axis in range(3):
        for i in range(size):
            cell = cell_of(xyz[i, axis], low[axis], density, shape[axis])
            cells[i] = cells[i] * shape[axis] + cell
    near, total = np.empty(size, np.uint32), 0
    left, right = low[0] - radius * SAFELY, low[0] + extent[0] + radius * SAFELY
    for i in range(size):
        near[total] = i
        total += not ((xyz[i, 0] < left) | (xyz[i, 0] > right))

    columns = np.empty((3, len(reaching) + LANES), np.float32)  # a last vector reads past the end
    for entry in range(len(reaching)):
        for axis in range(3):
            columns[axis, entry] = centres[reaching[entry], axis]

    found = np.empty((len(centres), neighbours.shape[1] + 1), np.int32)
    counts = np.zeros(len(centres), np.uint32)
    hits, waiting = np.empty(HITS + LANES, np.int64), 0  # a point in the high half, and an entry
    limit = floats(radius * radius)
    for i in near[:total]:
        start, stop = np.int64(starts[cells[i]]), np.int64(starts[cells[i] + np.uint32(1)])
        while start < stop:
            distances = squared_distances(columns, start, xyz[i, 0], xyz[i, 1], xyz[i, 2])
            mask = where_less(distances, limit) & (1 << min(int(stop - start), LANES)) - 1
            waiting = _list_bits(mask, np.int64(i) << 32 | start, hits, waiting)
            if waiting >= HITS:
                _join(hits, waiting, reaching, found, counts)
                waiting = 0
            start += LANES
    _join(hits, waiting, reaching, found, counts)

    for ball in range(len(centres)):
        count, row = counts[ball], balls[ball]
        first = found[ball, 0] if count else np.int32(0)
        for slot in range(neighbours.shape[1]):
            neighbour = found[ball, slot]
            neighbours[row, slot] = neighbour if slot < count else first


@borrowing
def _list_bits(mask: int, base: int, listed: ndarray, count: int) -> int:
    """Append each set bit's place plus `base`. Writing a few too many spares most branches."""
    end = count + count_bits(mask)
    while True:
        for step in range(8):
            listed[np.uint64(count + step)] = base + lowest_bit(mask)
            mask &= mask - 1
        count += 8
        if not mask:
            return end


@borrowing
def _join(hits: ndarray, total: int, reaching: ndarray, found: ndarray, counts: ndarray) -> None:
    """A point is written even to a full ball, which has a spare place: no branch to mispredict."""
    for hit in range(total):
        ball = reaching[np.uint32(hits[hit])]
        count = counts[ball]
        found[ball, count] = hits[hit] >> 32
        counts[ball] = count + np.uint32(count < found.shape[1] - 1)


@exact
def _balls_by_cell(
    centres: ndarray, reach: float, low: ndarray, density: float, shape: ndarray
) -> tuple[ndarray, ndarray]:
    """The balls that may reach cell c are `reaching[starts[c] : starts[c + 1]]`."""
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
def _nearest_batch(query: ndarray, xyz: ndarray, distances: ndarray, indices: ndarray) -> None:
    blocks = -(-query.shape[1] // QUERIES_PER_TASK)
    for task in prange(len(query) * blocks):
        scene, block = np.int64(task) // blocks, np.int64(task) % blocks
        first = block * QUERIES_PER_TASK
        _nearest(query[scene], xyz[scene], first, distances[scene], indices[scene])


@exact
def _nearest(
    query: ndarray, xyz: ndarray, first: int, distances: ndarray, indices: ndarray
) -> None:
    """An insertion sort without branches, which runs for a block of queries side by side."""
    size, count = min(QUERIES_PER_TASK, len(query) - first), distances.shape[1]
    columns = np.empty((3, QUERIES_PER_TASK), np.float32)
    for q in range(QUERIES_PER_TASK):
        for axis in range(3):
            columns[axis, q] = query[first + min(q, size - 1), axis]
    gaps = np.empty(QUERIES_PER_TASK, np.float32)
    # Row 0 is nearer than any point, so that the first place is like the others.
    best = np.empty((count + 1, QUERIES_PER_TASK), np.float32)
    rows = np.empty((count + 1, QUERIES_PER_TASK), np.int32)
    for place in range(count + 1):
        for q in range(QUERIES_PER_TASK):
            best[place, q], rows[place, q] = np.inf if place else -1, 0

    for i in range(len(xyz)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        for q in range(QUERIES_PER_TASK):
            dx, dy, dz = columns[0, q] - x, columns[1, q] - y, columns[2, q] - z
            gaps[q] = dx * dx + dy * dy + dz * dz
        for step in range(count):
            rank, before, moved = np.uint32(count - step), np.uint32(count - step - 1), False
            for q in range(QUERIES_PER_TASK):
                gap, own, nearer = gaps[q], best[rank, q], best[before, q]
                own_row, nearer_row = rows[rank, q], rows[before, q]
                best[rank, q] = nearer if gap < nearer else gap if gap < own else own
                row = np.int32(i) if gap < own else own_row
                rows[rank, q] = nearer_row if gap < nearer else row
                moved |= gap < nearer
            if not moved:
                break

    for q in range(size):
        for place in range(count):
            distances[first + q, place] = best[place + 1, q]
            indices[first + q, place] = rows[place + 1, q]
