"""The floor of an upright room, found as a surface, so that what lies under it does not count.

Lengths are metres, for objects the size of furniture.
"""

import math
from typing import NamedTuple

import numpy as np

from ..utils.arrays import columns_of
from ..utils.jit import compiled

CELL, LAYER = 0.25, 0.05  # the width and the thickness of a voxel
GRID = 256  # voxels along each axis, about the middle; points beyond share the outermost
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
    axes = columns_of(xyz)
    z, (columns, voxels, shape) = axes[2], _voxels(axes)
    surfaces, sizes = _level_surfaces(voxels, shape)

    def is_wide(rows: np.ndarray) -> bool:
        return _is_a_wide_floor(z, columns, rows, np.zeros(shape[0] * shape[1], bool))

    main, bottom, best_lead, candidates = None, 0.0, 0, []
    for number in (-sizes).argsort(kind="stable")[:CANDIDATES].tolist():
        if sizes[number] < best_lead / 10:
            break  # too small to be the floor, or a level beside it
        candidates.append(rows := (surfaces == number + 1).nonzero()[0])
        low = float(np.partition(z.take(rows), len(rows) // 20)[len(rows) // 20]) - UNDER
        lower = int(np.count_nonzero(z < low))
        if len(rows) - lower <= best_lead:
            continue
        # A single view may show a bed or a table, and next to nothing of the floor under it.
        could_be_furniture = lower > len(z) // 100 >= np.count_nonzero(z <= low - TALLEST_TABLE)
        if not could_be_furniture or is_wide(rows):
            main, bottom, best_lead = rows, low, len(rows) - lower
    if main is None:
        return None
    others = [rows for rows in candidates if rows is not main and is_wide(rows)]
    return Floor(main, bottom, _steps(xyz, columns, main, others))


@compiled
def _is_a_wide_floor(
    z: np.ndarray, columns: np.ndarray, rows: np.ndarray, footprint: np.ndarray
) -> bool:
    """Unlike a table or a ceiling, a floor is wide, has things on it, and has little beneath it."""
    area, level = 0.0, 0.0
    for row in rows:
        area += CELL**2 * (not footprint[columns[row]])
        level += z[row] / len(rows)
        footprint[columns[row]] = True
    if area < LEAST_LEVEL:
        return False
    above = beneath = 0
    for row in range(len(z)):
        above += footprint[np.uint32(columns[row])] & (z[row] - level > LEAST_STEP)
        beneath += footprint[np.uint32(columns[row])] & (level - z[row] > LEAST_STEP)
    return above > 2 * beneath and above > len(rows) / 4


def _steps(
    xyz: np.ndarray, columns: np.ndarray, main: np.ndarray, floors: list[np.ndarray]
) -> Steps | None:
    """The main floor with those that lie beside it at other heights, if there are any."""
    z, levels = xyz[:, 2], [(main, 0.0)]
    for rows in floors:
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


def _voxels(axes: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[int, int, int]]:
    """Flat indices of (3, N) points into a grid with an empty border: of their columns, as seen
    from above, and of their voxels. Then the grid's shape.
    """
    few = np.sort(axes[:, :: axes.shape[1] // 64 + 1])
    x, y, layers = indices = np.empty(axes.shape, np.int32)
    width, depth, height = (
        _index_along(values, middle, axes.dtype.type(edge), into)
        for values, middle, edge, into in zip(
            axes, few[:, few.shape[1] // 2], (CELL, CELL, LAYER), indices, strict=True
        )
    )
    columns = x * depth + y
    return columns, columns * height + layers, (width, depth, height)


@compiled(error_model="numpy")
def _index_along(values: np.ndarray, middle: float, edge: float, indices: np.ndarray) -> int:
    """Returns the length of the grid along this axis."""
    low, high = np.int32(GRID), np.int32(0)
    for i in range(len(values)):
        place = (values[i] - middle) / edge + np.float32(GRID // 2)
        index = indices[i] = np.int32(GRID if place > GRID else place if place > 0 else 0)
        low, high = min(low, index), max(high, index)
    for i in range(len(values)):
        indices[i] += BORDER - low
    return int(high - low) + 2 * BORDER + 1


def _level_surfaces(
    voxels: np.ndarray, shape: tuple[int, int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """(N,) the connected level surface that each point lies on, from 1, or 0. Then their sizes.

    `voxels` are flat indices into a grid of this shape. A surface may rise by a layer from one
    voxel to the next, as floors that drift has warped do.
    """
    counts, marks = np.zeros((2, math.prod(shape)), np.int32)
    around = np.array([shape[1] * shape[2], shape[2], 1]) @ AROUND
    surfaces, stack, sizes = np.zeros((3, len(voxels) + 1), np.int32)
    found = _mark_surfaces(voxels, around, counts, marks, stack, surfaces, sizes)
    return surfaces[:-1], sizes[1 : found + 1]


@compiled
def _mark_surfaces(
    voxels: np.ndarray,
    around: np.ndarray,
    counts: np.ndarray,
    marks: np.ndarray,
    stack: np.ndarray,
    surfaces: np.ndarray,
    sizes: np.ndarray,
) -> int:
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
    for voxel in occupied[:found]:
        surface = max(marks[voxel - 1], marks[voxel], marks[voxel + 1])
        sizes[surface] += counts[voxel]
        counts[voxel] = surface
    for i in range(len(voxels)):
        surfaces[i] = counts[np.uint32(voxels[i])]
    return number
