"""The planes of a scan, and the directions that they agree on."""

import math
from typing import NamedTuple

import numpy as np

from .sampling import cell_keys, sample, span

NEIGHBOURS = 12
PARALLEL = math.cos(math.radians(15))


class Patches(NamedTuple):
    """Small pieces of a scan's surfaces, of about equal area."""

    centers: np.ndarray  # (P, 3)
    normals: np.ndarray  # (P, 3), of either sign; zero where the surface is not flat


def find_patches(xyz: np.ndarray) -> Patches:
    axes = sample(xyz, 30_000)
    axes -= np.median(axes, axis=1, keepdims=True)
    patches = patches_at(axes, cells=5000)
    # Noise that is as thick as a patch is wide hides every plane, so look again more coarsely.
    return patches if patches.normals.any(axis=1).mean() > 0.3 else patches_at(axes, cells=500)


def patches_at(axes: np.ndarray, cells: int) -> Patches:
    # One point a cell, so that area counts and density does not. Surfaces fill cells in inverse
    # proportion to the square of their edge, which gives the edge for a wanted number.
    low, high = span(axes)
    edge = float((high - low).max()) / math.sqrt(cells / 3) or 1.0
    edge *= math.sqrt(len(np.unique(cell_keys(axes, low, edge))) / cells)
    _, cell, counts = np.unique(cell_keys(axes, low, edge), return_inverse=True, return_counts=True)
    points = np.stack([np.bincount(cell, values) / counts for values in axes], axis=1)
    points = points[counts >= counts.mean() / 10]  # or noise would weigh as much as a surface

    centers = sample(points, 2000).T
    variances, directions = principal_axes(points[nearest_rows(points, centers)])
    is_flat = variances[:, 0] < 0.25 * variances[:, 1]
    return Patches(centers, directions[:, :, 0] * is_flat[:, None])


def nearest_rows(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """(P, K) rows of the points that are nearest each of P centres."""
    from scipy.spatial import KDTree

    return KDTree(points).query(centers, range(1, min(NEIGHBOURS, len(points)) + 1))[1]


def principal_axes(neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (P, K, 3) points, (P, 3) rising variances and their (P, 3, 3) directions as columns."""
    offsets = neighbours - neighbours.mean(axis=1, keepdims=True)
    return np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)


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
    tried = normals[:: len(normals) // 200 + 1]
    best = tried[(np.abs(tried @ normals.T) > PARALLEL).sum(axis=1).argmax()]
    near = normals[np.abs(normals @ best) > PARALLEL]
    return np.linalg.eigh(near.T @ near)[1][:, 2]
