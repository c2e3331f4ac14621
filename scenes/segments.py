"""Cutting points into smooth pieces of surface, such as a floor, a table's top or a chair's back.

It is Felzenszwalb and Huttenlocher's graph segmentation, on voxels and their normals. Lengths are
metres, for objects the size of furniture.
"""

import math
from typing import NamedTuple

import numpy as np

from ..utils.jit import compiled
from .voxels import group, touching, voxel_keys

FINEST = 0.05  # a voxel's edge, where the points are dense enough
SPACINGS = 1.2  # elsewhere it is so many times their spacing, so that surfaces have no holes
SURVEY = 0.2  # the edge of the cells in which the spacing is measured
STEP_WEIGHT = 0.4  # a step of one voxel parts two surfaces as much as a bend of 53°
TOLERANCE = 0.5  # a segment of n voxels takes in a bend that is this / n above its own
LEVELS = 128  # bends from 0 to 1 are told apart so finely, which lets them sort in linear time


class Segments(NamedTuple):
    voxels: np.ndarray  # (N,) each point's voxel
    centroids: np.ndarray  # (V, 3)
    normals: np.ndarray  # (V, 3) of length 1, or 0 where a voxel has too few neighbours
    numbers: np.ndarray  # (V,) each voxel's segment, named after one of its voxels


def find_segments(xyz: np.ndarray) -> Segments:
    """Of (N, 3) finite float64 points. There must be at least one."""
    crowding = np.median(group(voxel_keys(xyz, np.zeros(3), SURVEY)).counts())
    edge = max(FINEST, SPACINGS * SURVEY / math.sqrt(crowding))
    voxels = group(voxel_keys(xyz, np.zeros(3), edge))
    # In the order of their keys, neighbours are near in memory, whatever the order of the points.
    order, ranks = voxels.keys.argsort(), np.empty(len(voxels.keys), np.uint32)
    ranks[order] = np.arange(len(order))
    of_points = ranks.take(voxels.of_points)
    centroids, pairs = _centroids(xyz, of_points, len(order)), touching(voxels.keys[order])
    normals = _normals(centroids, pairs)
    bends = _bends(centroids, normals, pairs, edge)
    numbers = _merge(len(centroids), pairs, bends, np.argsort(bends, kind="stable"))
    return Segments(of_points, centroids, normals, numbers)


@compiled(error_model="numpy")
def _centroids(xyz: np.ndarray, voxels: np.ndarray, count: int) -> np.ndarray:
    sums, counts = np.zeros((count, 3)), np.zeros(count)
    for row in range(len(xyz)):
        counts[voxels[row]] += 1
        for axis in range(3):
            sums[voxels[row], axis] += xyz[row, axis]
    for voxel in range(count):
        for axis in range(3):
            sums[voxel, axis] /= counts[voxel]
    return sums


@compiled(error_model="numpy", fastmath=True)
def _normals(centroids: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The direction in which each voxel and its neighbours spread least."""
    moments = np.zeros((len(centroids), 10))
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        x, y, z = _offset(centroids, a, b)
        for voxel, sign in ((a, 1.0), (b, -1.0)):
            terms = 1.0, sign * x, sign * y, sign * z, x * x, y * y, z * z, x * y, x * z, y * z
            for column in range(10):
                moments[voxel, column] += terms[column]

    normals = np.zeros((len(centroids), 3))
    for voxel in range(len(centroids)):
        neighbours, x, y, z, xx, yy, zz, xy, xz, yz = moments[voxel]
        share = 1 / (neighbours + 1)
        xx, yy, zz = xx - share * x * x, yy - share * y * y, zz - share * z * z
        xy, xz, yz = xy - share * x * y, xz - share * x * z, yz - share * y * z
        # Inverse iteration, with the covariance's adjugate for its inverse.
        xx, yy, zz, xy, xz, yz = (
            yy * zz - yz * yz,
            xx * zz - xz * xz,
            xx * yy - xy * xy,
            xz * yz - xy * zz,
            xy * yz - xz * yy,
            xy * xz - xx * yz,
        )
        x, y, z = (xx, xy, xz) if xx > max(yy, zz) else (xy, yy, yz) if yy > zz else (xz, yz, zz)
        x, y, z = xx * x + xy * y + xz * z, xy * x + yy * y + yz * z, xz * x + yz * y + zz * z
        length = math.sqrt(x * x + y * y + z * z)
        if neighbours > 1 and length > 0:
            normals[voxel, 0], normals[voxel, 1], normals[voxel, 2] = (
                x / length,
                y / length,
                z / length,
            )
    return normals


@compiled(error_model="numpy", fastmath=True)
def _bends(
    centroids: np.ndarray, normals: np.ndarray, pairs: np.ndarray, edge: float
) -> np.ndarray:
    """(P,) how far each pair of voxels is from lying on one plane, in `LEVELS`."""
    bends = np.empty(len(pairs), np.uint8)
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        offset = _offset(centroids, a, b)
        cosine = _along(normals, a, (normals[b, 0], normals[b, 1], normals[b, 2]))
        step = max(_along(normals, a, offset), _along(normals, b, offset))
        bends[pair] = min(255.0, LEVELS * (1 - cosine + STEP_WEIGHT / edge * step) + 0.5)
    return bends


@compiled(error_model="numpy")
def _merge(count: int, pairs: np.ndarray, bends: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Join voxels, the smoothest pairs first, while both segments tolerate the bend."""
    parents, sizes = np.arange(count).astype(np.uint32), np.ones(count)
    limits = np.full(count, LEVELS * TOLERANCE)
    for pair in order:
        a, b = _root(parents, pairs[pair, 0]), _root(parents, pairs[pair, 1])
        if a != b and bends[pair] <= min(limits[a], limits[b]):
            if sizes[a] > sizes[b]:
                a, b = b, a
            parents[a] = b
            sizes[b] += sizes[a]
            limits[b] = bends[pair] + LEVELS * TOLERANCE / sizes[b]
    for voxel in range(count):
        parents[voxel] = _root(parents, voxel)
    return parents


@compiled(inline="always")
def _root(parents: np.ndarray, voxel: int) -> int:
    root = parents[voxel]
    while parents[root] != root:
        root = parents[root]
    parents[voxel] = root
    return root


@compiled(inline="always")
def _offset(xyz: np.ndarray, start: int, end: int) -> tuple[float, float, float]:
    return xyz[end, 0] - xyz[start, 0], xyz[end, 1] - xyz[start, 1], xyz[end, 2] - xyz[start, 2]


@compiled(inline="always")
def _along(normals: np.ndarray, voxel: int, vector: tuple[float, float, float]) -> float:
    x, y, z = vector
    return abs(normals[voxel, 0] * x + normals[voxel, 1] * y + normals[voxel, 2] * z)
