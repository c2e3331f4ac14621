"""The planes of a scan, and the directions that they agree on."""

import math
from typing import NamedTuple

import numpy as np

from ..voxels import group, voxel_keys
from .sampling import sample, span, spread

NEIGHBOURS = 12
PATCHES = 1000
PARALLEL = math.cos(math.radians(15))


class Patches(NamedTuple):
    """Small pieces of a scan's surfaces, of about equal area."""

    centers: np.ndarray  # (P, 3)
    normals: np.ndarray  # (P, 3), of either sign; zero where the surface is not flat


def find_patches(xyz: np.ndarray) -> Patches:
    xyz = spread(xyz, 30_000)
    patches = patches_at(xyz, cells=5000)
    # Noise that is as thick as a patch is wide hides every plane, so look again more coarsely.
    return patches if patches.normals.any(axis=1).mean() > 0.3 else patches_at(xyz, cells=500)


def patches_at(xyz: np.ndarray, cells: int) -> Patches:
    # One point a cell, so that area counts and density does not. Surfaces fill cells in inverse
    # proportion to the square of their edge, which gives the edge for a wanted number.
    low, high = span(sample(xyz, 2048))
    edge = float((high - low).max()) / math.sqrt(cells / 3) or 1.0
    edge *= math.sqrt(len(group(voxel_keys(xyz, low, edge)).keys) / cells)
    voxels = group(voxel_keys(xyz, low, edge))
    counts = voxels.counts()
    points = np.stack([np.bincount(voxels.of_points, values) / counts for values in xyz.T], axis=1)
    # In the grid's order, a sample of them covers the scan evenly, and does not follow its rows.
    order = voxels.keys.argsort()
    points = points[order[counts[order] >= counts.mean() / 10]]  # or noise would weigh as a surface

    centers = spread(points, PATCHES)
    variances, normals = principal_axes(points.take(nearest_rows(points, centers), axis=0))
    # Points along a line have no normal, and their two least variances differ only by rounding.
    is_flat = variances[:, 0] + 1e-6 * variances[:, 2] < 0.25 * variances[:, 1]
    return Patches(centers, normals * is_flat[:, None])


def nearest_rows(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """(P, K) rows of the points that are nearest each of P centres."""
    from scipy.spatial import KDTree

    tree = KDTree(points, balanced_tree=False, compact_nodes=False)  # is used only once
    return tree.query(centers, range(1, min(NEIGHBOURS, len(points)) + 1))[1]


def principal_axes(neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (P, K, 3) points, (P, 3) rising variances and the (P, 3) direction of the least.

    This is the closed form for symmetric 3 × 3 matrices, which is five times as fast as LAPACK.
    """
    offsets = np.ascontiguousarray(neighbours.T)  # (3, K, P)
    offsets = offsets - offsets.mean(axis=1, keepdims=True)
    scatter, identity = np.einsum("ikp,jkp->ijp", offsets, offsets), np.eye(3)[..., None]
    mean = np.trace(scatter) / 3
    radius = np.sqrt(np.square(scatter - mean * identity).sum(axis=(0, 1)) / 6)
    unit = (scatter - mean * identity) / np.where(radius > 0, radius, 1)
    determinant = (unit[0] * np.cross(unit[1], unit[2], axis=0)).sum(axis=0)
    angle = np.arccos(np.clip(determinant / 2, -1, 1)) / 3
    roots = 2 * np.cos(angle + np.array([[1], [2], [0]]) * math.tau / 3)  # (3, P), rising

    # Less its lowest root, the matrix has rows that all lie across the wanted direction.
    rows = unit - roots[0] * identity
    crossed = np.cross(rows, np.roll(rows, 1, axis=0), axis=1)
    lengths = np.linalg.norm(crossed, axis=1)
    normals = crossed[lengths.argmax(axis=0), :, np.arange(len(mean))]
    return (mean + radius * roots).clip(min=0).T, normals / lengths.max(axis=0).clip(1e-30)[:, None]


def main_directions(normals: np.ndarray) -> np.ndarray:
    """Three perpendicular rows, to which as many normals as possible are parallel."""
    normals = normals[normals.any(axis=1)]
    if len(normals) == 0:
        return np.eye(3)
    first = commonest(normals)
    across = normals[np.abs(normals @ first) < 0.3]
    second = commonest(across) if len(across) else np.eye(3)[np.abs(first).argmin()]
    third = np.cross(first, second)
    third /= np.linalg.norm(third)
    return np.stack([first, np.cross(third, first), third])


def commonest(normals: np.ndarray) -> np.ndarray:
    tried = normals[:: len(normals) // 100 + 1]
    best = tried[(np.abs(tried @ normals.T) > PARALLEL).sum(axis=1).argmax()]
    near = normals[np.abs(normals @ best) > PARALLEL]
    return np.linalg.eigh(near.T @ near)[1][:, 2]
