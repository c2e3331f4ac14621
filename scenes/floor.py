"""The floor of an upright room, found as a surface, so that what lies under it does not count.

Lengths are metres, for objects the size of furniture.
"""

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
    z, voxels = np.ascontiguousarray(xyz[:, 2]), _voxels(xyz)
    shape = voxels.max(axis=1) + BORDER + 1
    surfaces = _level_surfaces(voxels, np.zeros(shape, np.int32))
    columns = voxels[0] * shape[1] + voxels[1]  # of the grid, as seen from above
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
    heights = z[footprint.take(columns)] - z[rows].mean()
    above, beneath = (int(np.count_nonzero(side * heights > LEAST_STEP)) for side in (1, -1))
    return above > max(2 * beneath, len(rows) / 4)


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


def _voxels(xyz: np.ndarray) -> np.ndarray:
    """(3, N) indices into a grid that has an empty border."""
    voxels = np.empty((3, len(xyz)), np.int32)
    for indices, values, edge, count in zip(voxels, xyz.T, (CELL, CELL, LAYER), GRID, strict=True):
        middle = np.sort(few := values[:: len(values) // 64 + 1])[len(few) // 2]
        indices[:] = ((values - middle) / edge + count // 2).clip(0, count)
        indices += BORDER - indices.min()
    return voxels


@compiled
def _level_surfaces(voxels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(N,) the number of the connected level surface that each point lies on, or 0.

    A surface may rise by a layer from one voxel to the next, as floors that drift has warped do.
    """
    xs, ys, zs = voxels[0], voxels[1], voxels[2]
    for i in range(len(xs)):
        counts[xs[i], ys[i], zs[i]] += 1

    unseen, uneven, level = 0, -1, -2
    marks = np.zeros(counts.shape, np.int32)
    for i in range(len(xs)):
        x, y, z = xs[i], ys[i], zs[i]
        if marks[x, y, z] == unseen:
            below, own, above, around = counts[x, y, z - 1], counts[x, y, z], counts[x, y, z + 1], 0
            for layer in range(z - BORDER, z + BORDER + 1):
                around += counts[x, y, layer]
            slab = below + own + above
            is_level = own >= below and own > above and slab >= 2 and slab > 0.6 * around
            marks[x, y, z] = level if is_level else uneven

    surfaces, stack, number = np.zeros(len(xs), np.int32), np.empty((len(xs), 3), np.int32), 0
    for i in range(len(xs)):
        if marks[xs[i], ys[i], zs[i]] == level:
            number += 1
            marks[xs[i], ys[i], zs[i]] = number
            stack[0, 0], stack[0, 1], stack[0, 2], size = xs[i], ys[i], zs[i], 1
            while size:
                size -= 1
                x, y, z = stack[size, 0], stack[size, 1], stack[size, 2]
                for step in range(27):
                    u, v, w = x + step // 9 - 1, y + step // 3 % 3 - 1, z + step % 3 - 1
                    if marks[u, v, w] == level:
                        marks[u, v, w] = number
                        stack[size, 0], stack[size, 1], stack[size, 2] = u, v, w
                        size += 1
    for i in range(len(xs)):
        for layer in range(zs[i] - 1, zs[i] + 2):
            surfaces[i] = max(surfaces[i], marks[xs[i], ys[i], layer])
    return surfaces
