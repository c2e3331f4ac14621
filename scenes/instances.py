"""Which points belong to each box's object, whatever found or drew the boxes.

A box also holds some floor, some wall and parts of its neighbours. But those surfaces go on
outside it, so a point is judged both by its own place and by how much of its surface the box
holds. Lengths are metres, for objects the size of furniture.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from ..utils.boxes import aabb
from ..utils.jit import compiled
from .segments import Segments, find_segments

REACH = 0.15  # surfaces are followed so far beyond a box
COLUMN, MOST_COLUMNS = 0.1, 2048  # the width of the grid's columns, and their number along a side
# Boxes are not exact. So far outside a face a point is half inside, and the doubt spans `BLUR`.
BESIDE, BELOW, BLUR = 0.025, 0.01, 0.1
ALONG = 0.05  # a surface that runs along a face is likely the object's, and may lie further out
LEVEL = 0.85  # the least z of a level surface's normal
FLOOR = 0.08  # a level surface this low in a box is what the object stands on
SURFACE_WEIGHT = 0.55  # against that of the point's own place
SMALLER_FIRST = 0.05  # a chair lies wholly in its table's box, and a sink in its counter's
TOP_FIRST = 0.1  # a level surface at the top of a box is that object's top


class _Grid(NamedTuple):
    """Upright columns over all the boxes, so that each box visits only what is near it."""

    x: float  # its lowest corner
    y: float
    width: float  # of a column
    spans: np.ndarray  # (M, 4): each box's first column along x and y, and those after its last
    bottoms: np.ndarray  # (X, Y) the heights within reach of a box
    tops: np.ndarray


def assign_points(xyz: np.ndarray, boxes: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """(N,) for each of (N, 3) upright points, the row of its object among (M, 7) boxes, or -1.

    Points may be NaN. `scale` is how many times larger than furniture the objects are.
    """
    instances = np.full(len(xyz), -1, np.int32)
    if not len(boxes):
        return instances
    origin = boxes[:, :3].min(axis=0).astype(np.float64)
    boxes = np.column_stack(
        [(boxes[:, :3] - origin) / scale, abs(boxes[:, 3:6]) / scale, boxes[:, 6]]
    )
    grid = _grid_over(boxes)
    rows, near = np.empty(len(xyz), np.intp), np.empty((len(xyz), 3))
    points = np.ascontiguousarray(xyz).view()
    points.flags.writeable = False  # Numba would compile again for each other kind of array
    if count := _gather(points, origin, float(scale), grid, rows, near):
        segments = find_segments(near[:count])
        instances[rows[:count]] = _assign_voxels(segments, boxes, grid).take(segments.voxels)
    return instances


def _grid_over(boxes: np.ndarray) -> _Grid:
    low, high = (corner.numpy() for corner in aabb(torch.from_numpy(boxes)))
    low, high = low - REACH, high + REACH
    corner = low[:, :2].min(axis=0)
    width = max(COLUMN, float((high[:, :2] - corner).max()) / MOST_COLUMNS)
    spans = np.hstack([low[:, :2] - corner, high[:, :2] - corner + width]) // width
    spans = spans.astype(np.int64)
    bottoms = np.full(spans[:, 2:].max(axis=0), np.inf)
    tops = -bottoms
    for (x, y, x_end, y_end), bottom, top in zip(
        spans.tolist(), low[:, 2], high[:, 2], strict=True
    ):
        under = np.s_[x:x_end, y:y_end]
        bottoms[under], tops[under] = (
            np.minimum(bottoms[under], bottom),
            np.maximum(tops[under], top),
        )
    return _Grid(corner[0], corner[1], width, spans, bottoms, tops)


@compiled(error_model="numpy")
def _gather(
    xyz: np.ndarray,
    origin: np.ndarray,
    scale: float,
    grid: _Grid,
    rows: np.ndarray,
    near: np.ndarray,
) -> int:
    """Write the rows and the places of the points within reach of a box, and count them."""
    count, shrink = 0, 1 / scale
    for row in range(len(xyz)):
        for axis in range(3):
            near[count, axis] = (xyz[row, axis] - origin[axis]) * shrink
        x, y = (near[count, 0] - grid.x) / grid.width, (near[count, 1] - grid.y) / grid.width
        if (x >= 0) & (x < grid.tops.shape[0]) & (y >= 0) & (y < grid.tops.shape[1]):
            rows[count], z = row, near[count, 2]
            count += (z > grid.bottoms[int(x), int(y)]) & (z < grid.tops[int(x), int(y)])
    return count


@compiled(error_model="numpy")
def _assign_voxels(segments: Segments, boxes: np.ndarray, grid: _Grid) -> np.ndarray:
    """(V,) each voxel's box, or -1."""
    _, centroids, normals, numbers = segments
    count = len(numbers)
    order, starts = _by_column(centroids, grid)
    sizes, held = np.zeros(count), np.zeros(count)  # of each segment: its voxels, and a box's share
    for number in numbers:
        sizes[number] += 1
    owners, best = np.full(count, -1, np.int32), np.zeros(count)
    visited, insides, bonuses = np.empty(count, np.intp), np.empty(count), np.empty(count)

    for row in range(len(boxes)):
        x, y, z, dx, dy, dz, yaw = boxes[row]
        cos, sin, seen = math.cos(yaw), math.sin(yaw), 0
        smallness = -SMALLER_FIRST * math.log((dx + BESIDE) * (dy + BESIDE))
        first_x, first_y, end_x, end_y = grid.spans[row]
        for strip in range(first_x, end_x):
            column = strip * grid.tops.shape[1]
            for voxel in order[starts[column + first_y] : starts[column + end_y]]:
                u, v, w = centroids[voxel, 0] - x, centroids[voxel, 1] - y, centroids[voxel, 2] - z
                nx, ny, nz = normals[voxel, 0], normals[voxel, 1], normals[voxel, 2]
                past_x = abs(u * cos + v * sin) - dx / 2 - ALONG * (nx * cos + ny * sin) ** 2
                past_y = abs(v * cos - u * sin) - dy / 2 - ALONG * (ny * cos - nx * sin) ** 2
                above, below, is_level = w - dz / 2, -w - dz / 2, abs(nz) > LEVEL
                lowest = -min(FLOOR, 0.3 * dz) if is_level else BELOW
                outside = max(max(past_x, past_y) - BESIDE, above - ALONG * nz**2, below - lowest)
                visited[seen], insides[seen] = voxel, _ramp(outside)
                held[numbers[voxel]] += insides[seen]
                bonuses[seen] = smallness + TOP_FIRST * is_level * _ramp(abs(above) - BLUR)
                seen += outside < BLUR

        for i in range(seen):
            voxel = visited[i]
            share = held[numbers[voxel]] / sizes[numbers[voxel]]
            belonging = SURFACE_WEIGHT * share + (1 - SURFACE_WEIGHT) * insides[i]
            if belonging > 0.5 and (owners[voxel] < 0 or belonging + bonuses[i] > best[voxel]):
                owners[voxel], best[voxel] = row, belonging + bonuses[i]
        for i in range(seen):
            held[numbers[visited[i]]] = 0
    return owners


@compiled(inline="always")
def _ramp(outside: float) -> float:
    return min(1.0, max(0.0, 0.5 - outside / BLUR))


@compiled(error_model="numpy")
def _by_column(xyz: np.ndarray, grid: _Grid) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the points' rows, column by column, and where each column starts in them."""
    length, depth = grid.tops.shape
    columns, starts = np.empty(len(xyz), np.intp), np.zeros(length * depth + 1, np.intp)
    for row in range(len(xyz)):
        x, y = int((xyz[row, 0] - grid.x) / grid.width), int((xyz[row, 1] - grid.y) / grid.width)
        columns[row] = min(x, length - 1) * depth + min(y, depth - 1)
        starts[columns[row]] += 1
    for column in range(length * depth):
        starts[column + 1] += starts[column]
    order = np.empty(len(xyz), np.intp)
    for row in range(len(xyz)):
        starts[columns[row]] -= 1
        order[starts[columns[row]]] = row
    return order, starts
