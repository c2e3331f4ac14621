"""The floor of an upright room, found as a surface, so that what lies under it does not count.

Lengths are metres, for objects the size of furniture.
"""

import math
from typing import NamedTuple

import numpy as np

from ..utils.jit import compiled

CELL, LAYER = 0.25, 0.05  # the width and the thickness of a voxel
GRID = (256, 256, 256)  # voxels; points beyond so many from the middle share the outermost
BORDER = 4  # voxels; a level surface has little within so many layers above and below it
UNDER = 0.1  # a point so far below the lowest part of a floor is not on it
LEAST_LEVEL = 6.0  # square metres: more than a bed or a dining table
LEAST_STEP = 0.25
TALLEST_TABLE = 1.0
CANDIDATES = 6  # of the largest level surfaces
AROUND = np.indices((3, 3, 3)).reshape(3, -1) - 1  # steps to the neighbours of a voxel


class Steps(NamedTuple):
    """The levels of a split-level room."""

    places: np.ndarray  # (P, 2) points on its floors
    rises: np.ndarray  # (P,) the height of each one's level above the main floor

    def rise_at(self, xyz: np.ndarray) -> np.ndarray:
        """(N,) the rise of the nearest floor, as seen from above."""
        from scipy.spatial import KDTree

        return self.rises[KDTree(self.places).query(xyz[:, :2])[1]]


class Floor(NamedTuple):
    rows: np.ndarray  # of the points on it
    bottom: float  # whatever is lower is a reflection, a stairwell or the ground outside
    steps: Steps | None


def find_floor(xyz: np.ndarray) -> Floor | None:
    """The level surface of (N, 3) points that most outweighs all that is lower, if any does."""
    z, (x, y, layers) = np.ascontiguousarray(xyz[:, 2]), _voxels(xyz)
    width, depth, height = (int(indices.max()) + BORDER + 1 for indices in (x, y, layers))
    columns = x * depth + y  # of the grid, as seen from above
    surfaces = _level_surfaces(columns * height + layers, (width, depth, height))
    lowest = np.partition(z, len(z) // 100)[len(z) // 100]

    main, bottom, best_lead, wide = None, 0.0, 0, []
    for number in np.argsort(-np.bincount(surfaces)[1:], kind="stable")[:CANDIDATES] + 1:
        rows = np.flatnonzero(surfaces == number)
        if len(rows) < best_lead / 10:
            break  # too small to be the floor, or a level beside it
        low = float(np.sort(z[rows])[len(rows) // 20]) - UNDER
        if is_wide := _is_a_wide_floor(z, columns, rows):
            wide.append(rows)
        # A single view may show a bed or a table, and next to nothing of the floor under it.
        could_be_furniture = not is_wide and 0 < low - lowest < TALLEST_TABLE
        lead = len(rows) - int(np.count_nonzero(z < low))
        if lead > best_lead and not could_be_furniture:
            main, bottom, best_lead = rows, low, lead
    return None if main is None else Floor(main, bottom, _steps(xyz, columns, main, wide))


def _is_a_wide_floor(z: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> bool:
    """Unlike a table or a ceiling, a floor is wide, has things on it, and has little beneath it."""
    footprint = np.bincount(columns[rows], minlength=columns.max() + 1) > 0
    if np.count_nonzero(footprint) * CELL**2 < LEAST_LEVEL:
        return False
    heights = (z - z[rows].mean()) * footprint.take(columns)
    above, beneath = (int(np.count_nonzero(side * heights > LEAST_STEP)) for side in (1, -1))
    return above > max(2 * beneath, len(rows) / 4)


def _steps(
    xyz: np.ndarray, columns: np.ndarray, main: np.ndarray, floors: list[np.ndarray]
) -> Steps | None:
    """The main floor with those that lie beside it at other heights, if there are any."""
    z, levels = xyz[:, 2], [(main, 0.0)]
    for rows in (rows for rows in floors if rows is not main):
        rise = float(z[rows].mean() - z[main].mean())
        # One that is over or under the main floor is a gallery, or the ceiling of the room below.
        if abs(rise) > LEAST_STEP and np.isin(columns[rows], columns[main]).mean() < 0.2:
            levels.append((rows, rise))
    if len(levels) == 1:
        return None
    levels.sort(key=lambda level: level[1])
    # Furniture hides a floor's edge, but all that is lower than the second level is on the first.
    first, second = (z[rows].mean() for rows, _ in levels[:2])
    levels.append((np.flatnonzero((z > first) & (z < second - LEAST_STEP / 2)), levels[0][1]))
    return Steps(
        np.concatenate([xyz[rows, :2] for rows, _ in levels]),
        np.concatenate([np.full(len(rows), rise) for rows, rise in levels]),
    )


def _voxels(xyz: np.ndarray) -> np.ndarray:
    """(3, N) indices into a grid that has an empty border."""
    voxels = np.empty((3, len(xyz)), np.intp)
    for indices, values, edge, count in zip(voxels, xyz.T, (CELL, CELL, LAYER), GRID, strict=True):
        middle = np.sort(few := values[:: len(values) // 64 + 1])[len(few) // 2]
        indices[:] = ((values - middle) / edge + count // 2).clip(0, count)
        indices += BORDER - indices.min()
    return voxels


def _level_surfaces(voxels: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    """(N,) the number of the connected level surface that each point lies on, or 0.

    `voxels` are flat indices into a grid of this shape. A surface may rise by a layer from one
    voxel to the next, as floors that drift has warped do.
    """
    counts, marks = np.zeros((2, math.prod(shape)), np.int32)
    around = np.array([shape[1] * shape[2], shape[2], 1]) @ AROUND
    surfaces, stack = np.empty((2, len(voxels) + 1), np.intp)
    _mark_surfaces(voxels, around, counts, marks, stack, surfaces)
    return surfaces[:-1]


@compiled
def _mark_surfaces(
    voxels: np.ndarray,
    around: np.ndarray,
    counts: np.ndarray,
    marks: np.ndarray,
    stack: np.ndarray,
    surfaces: np.ndarray,
) -> None:
    occupied, found = surfaces, 0  # which has room for them until the end
    for voxel in voxels:
        occupied[found] = voxel
        found += counts[voxel] == 0
        counts[voxel] += 1

    level = -1
    for voxel in occupied[:found]:
        below, own, above, nearby = counts[voxel - 1], counts[voxel], counts[voxel + 1], 0
        for layer in range(-BORDER, BORDER + 1):
            nearby += counts[voxel + layer]
        slab = below + own + above
        marks[voxel] = level * (
            (own >= below) & (own > above) & (slab >= 2) & (slab > 0.6 * nearby)
        )

    number = 0
    for first in occupied[:found]:
        if marks[first] == level:
            number += 1
            marks[first], stack[0], size = number, first, 1
            while size:
                size -= 1
                voxel = stack[size]
                for step in around:
                    if marks[voxel + step] == level:
                        marks[voxel + step], stack[size] = number, voxel + step
                        size += 1
    for i in range(len(voxels)):
        surface = 0
        for layer in range(-1, 2):
            mark = marks[voxels[i] + layer]
            surface = mark if mark > surface else surface
        surfaces[i] = surface
