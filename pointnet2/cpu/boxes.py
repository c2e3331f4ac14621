"""Each box's points, counted on a grid that turns and stretches with the box."""

import numpy as np
from numba import prange
from numpy import ndarray
from torch import Tensor

from .grid import bounds, cell_of, unpadded_size
from .launch import borrowing, contracted, exact, share, thread_count, threaded

ONE = np.float32(1)
SLABS = 64  # along x; a box looks only at the points of those that it reaches


def box_counts(xyz: Tensor, boxes: Tensor, nodes: int) -> Tensor:
    grids = xyz.new_zeros(*boxes.shape[:2], nodes**3)
    _count_batch(xyz, boxes, nodes, grids, thread_count())
    return grids


@threaded
def _count_batch(xyz: ndarray, boxes: ndarray, nodes: int, grids: ndarray, tasks: int) -> None:
    for task in prange(tasks):
        start, stop = share(boxes.shape[1], task, tasks)
        for b in range(len(xyz)):
            _count(xyz[b], boxes[b, start:stop], nodes, grids[b, start:stop])


@contracted
def _count(xyz: ndarray, boxes: ndarray, nodes: int, grids: ndarray) -> None:
    xyz = xyz[: unpadded_size(xyz)]
    low, extent = bounds(xyz)
    density = SLABS / (extent[0] + 1e-3)
    columns, starts = _in_slabs(xyz, low[0], density)
    places, inside = np.empty_like(columns), np.empty(len(xyz), np.bool_)
    rows = np.empty(len(xyz) + 1, np.uint32)
    for k, box in enumerate(boxes):
        reach = (abs(np.cos(box[6]) * box[3]) + abs(np.sin(box[6]) * box[4])) / 2
        start = starts[cell_of(box[0] - reach, low[0], density, SLABS)]
        stop = starts[cell_of(box[0] + reach, low[0], density, SLABS) + 1]
        x, y, z = columns[0, start:stop], columns[1, start:stop], columns[2, start:stop]
        _place(x, y, z, box, nodes, places[0], places[1], places[2], inside)
        count = 0
        for i in range(stop - start):  # without a branch, which could not be predicted
            rows[count] = i
            count += inside[i]
        _spread(places, rows[:count], nodes, grids[k])


@exact
def _in_slabs(xyz: ndarray, low: float, density: float) -> tuple[ndarray, ndarray]:
    """The points as (3, N) columns in the order of their slabs, and where each slab starts."""
    slabs, starts = np.empty(len(xyz), np.uint32), np.zeros(SLABS + 1, np.int64)
    for i in range(len(xyz)):
        slabs[i] = cell_of(xyz[i, 0], low, density, SLABS)
        starts[slabs[i] + 1] += 1
    for slab in range(SLABS):
        starts[slab + 1] += starts[slab]
    columns, free = np.empty((3, len(xyz)), np.float32), starts.copy()
    for i in range(len(xyz)):
        for axis in range(3):
            columns[axis, np.uint64(free[slabs[i]])] = xyz[i, axis]
        free[slabs[i]] += 1
    return columns, starts


@borrowing
def _place(
    xs: ndarray,
    ys: ndarray,
    zs: ndarray,
    box: ndarray,
    nodes: int,
    us: ndarray,
    vs: ndarray,
    ws: ndarray,
    inside: ndarray,
) -> None:
    """Each point's place along the box's own axes, in steps from the grid's first node."""
    steps, middle = np.float32(nodes - 1), np.float32((nodes - 1) / 2)
    cx, cy, cz, cos, sin = box[0], box[1], box[2], np.cos(box[6]), np.sin(box[6])
    along, across, up = steps / box[3], steps / box[4], steps / box[5]
    for i in range(len(xs)):
        x, y = xs[i] - cx, ys[i] - cy
        u, v, w = (x * cos + y * sin) * along, (y * cos - x * sin) * across, (zs[i] - cz) * up
        us[i], vs[i], ws[i] = u + middle, v + middle, w + middle
        inside[i] = (abs(u) < middle) & (abs(v) < middle) & (abs(w) < middle)


@borrowing
def _spread(places: ndarray, rows: ndarray, nodes: int, grid: ndarray) -> None:
    for row in rows:
        u, v, w = places[0, row], places[1, row], places[2, row]
        i, j, k = min(int(u), nodes - 2), min(int(v), nodes - 2), min(int(w), nodes - 2)
        u, v, w = u - np.float32(i), v - np.float32(j), w - np.float32(k)
        corner = (i * nodes + j) * nodes + k
        for plane, of_plane in (corner, ONE - u), (corner + nodes * nodes, u):
            for line, of_line in (plane, of_plane * (ONE - v)), (plane + nodes, of_plane * v):
                grid[np.uint64(line)] += of_line * (ONE - w)
                grid[np.uint64(line + 1)] += of_line * w
