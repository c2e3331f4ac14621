"""The surfaces that a moving camera has seen, as the mean point of each voxel that they cross.

Unlike a signed distance field of the same resolution, it keeps chair legs and other thin parts.
"""

from typing import NamedTuple, Self

import numpy as np

from ...utils.jit import compiled
from ..voxels import BITS, EMPTY, find_slot, group, voxel_keys

VOXEL = 0.025  # metres
# Evidence for a voxel is the area of surface that has been seen in it, in voxel faces, less one
# for each frame that saw through it. The ceiling lets a thing that was moved fade soon.
MOST_EVIDENCE = 8.0
LEAST_EVIDENCE = 1.0  # in a voxel and the 26 around it; a speck has less
FRINGE = 1 / 3  # of the weight of its heaviest neighbour, below which a voxel holds only noise
HAZE = 1 / 30  # of the weight of a voxel on the surfaces within about 15 cm, likewise
GREY = 0.5


class VoxelMap(NamedTuple):
    """Room for C voxels. The first `filled` rows are in use, in the order that they were seen."""

    filled: np.ndarray  # (1,), an array so that kernels can change it
    table: np.ndarray  # (2 C,) open-addressed by key: a voxel's row, or EMPTY
    keys: np.ndarray  # (C,)
    points: np.ndarray  # (C, 4) mean x, y, z, and the number of readings in the mean
    colors: np.ndarray  # (C, 4) mean r, g, b, and the number of readings in the mean
    evidence: np.ndarray  # (C,); a voxel that has none is empty

    @classmethod
    def with_room_for(cls, capacity: int) -> Self:
        """`capacity` is a power of two. All its memory is taken now, not as it fills."""
        return cls(
            filled=np.zeros(1, np.int64),
            table=np.full(2 * capacity, EMPTY, np.int32),
            keys=np.full(capacity, 0, np.int64),
            points=np.full((capacity, 4), 0, np.float32),
            colors=np.full((capacity, 4), 0, np.float32),
            evidence=np.full(capacity, 0, np.float32),
        )

    @property
    def used(self) -> int:
        return int(self.filled[0])

    @property
    def capacity(self) -> int:
        return len(self.keys)

    def surfaces(self) -> tuple[np.ndarray, np.ndarray]:
        """The (S,) rows that lie on a surface, and their (S, 3) points, smoothed."""
        rows = np.flatnonzero(self.evidence[: self.used] > 0)
        rows = rows[~_is_haze(self.points.take(rows, axis=0))]
        rows = rows[self.keys[rows].argsort()]
        points = self.points.take(rows, axis=0)
        sums, heaviest = _sum_neighbourhoods(self.keys[rows], points, self.evidence[rows])
        is_surface = (sums[:, 4] >= LEAST_EVIDENCE) & (points[:, 3] >= FRINGE * heaviest)
        sums = sums[is_surface]
        return rows[is_surface], points[is_surface, :3] + sums[:, :3] / sums[:, 3:4]

    def colors_of(self, rows: np.ndarray) -> np.ndarray | None:
        colors = self.colors[rows]
        is_colored = colors[:, 3:] > 0
        return np.where(is_colored, colors[:, :3], np.float32(GREY)) if is_colored.any() else None

    def take(self, rows: np.ndarray, capacity: int) -> Self:
        taken = self.with_room_for(capacity)
        taken.filled[0] = len(rows)
        for name in ("keys", "points", "colors", "evidence"):
            getattr(taken, name)[: len(rows)] = getattr(self, name)[rows]
        _index(taken.table, taken.keys, len(rows))
        return taken


@compiled(error_model="numpy")
def add_points(
    voxels: VoxelMap, point_keys: np.ndarray, xyz: np.ndarray, rgb: np.ndarray, areas: np.ndarray
) -> None:
    """Average (N, 3) points, which cover `areas` in square metres, into their voxels.

    `rgb` is (0, 3) for no colours, or (N, 3) with NaN where there is none.
    """
    filled, table, keys, points, colors, evidence = voxels
    for index in range(len(point_keys)):
        slot = find_slot(point_keys[index], keys, table)
        if table[slot] == EMPTY:
            table[slot], keys[filled[0]] = filled[0], point_keys[index]
            filled[0] += 1
        row = table[slot]
        if evidence[row] <= 0:
            points[row, 3] = colors[row, 3] = evidence[row] = 0
        evidence[row] = min(evidence[row] + areas[index] / VOXEL**2, MOST_EVIDENCE)
        _add_to_mean(points, row, xyz, index)
        if len(rgb) and not np.isnan(rgb[index, 0]):
            _add_to_mean(colors, row, rgb, index)


@compiled(inline="always")
def _add_to_mean(means: np.ndarray, row: int, values: np.ndarray, index: int) -> None:
    means[row, 3] += 1
    share = np.float32(1) / means[row, 3]
    for axis in range(3):
        means[row, axis] += (values[index, axis] - means[row, axis]) * share


@compiled(error_model="numpy")
def carve(
    points: np.ndarray, evidence: np.ndarray, projection: np.ndarray, nearest: np.ndarray
) -> tuple[int, int]:
    """Take evidence from the voxels that a frame sees through.

    `nearest` is a coarse image of the depth up to which space is surely free, or 0. The (3, 4)
    `projection` leads to its pixels. Returns how many voxels lie under a pixel that has a depth
    and not far behind it, and how many of those were seen through.
    """
    height, width = nearest.shape
    tested = seen_through = 0
    for row in range(len(evidence)):
        z = _along(projection, 2, points, row)
        if z <= 0 or evidence[row] <= 0:
            continue
        u, v = _along(projection, 0, points, row), _along(projection, 1, points, row)
        if 0 <= u < width * z and 0 <= v < height * z:
            free = nearest[min(int(v / z), height - 1), min(int(u / z), width - 1)]
            is_seen_through = z < free
            tested += z < 1.25 * free
            seen_through += is_seen_through
            evidence[row] -= is_seen_through
    return tested, seen_through


@compiled(inline="always")
def _along(matrix: np.ndarray, axis: int, points: np.ndarray, row: int) -> float:
    x, y, z = points[row, 0], points[row, 1], points[row, 2]
    return matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + matrix[axis, 3]


def _is_haze(points: np.ndarray) -> np.ndarray:
    """Distant views scatter readings far to either side of a surface, a few to a voxel."""
    cells = group(voxel_keys(points[:, :3], np.zeros(3), 4 * VOXEL))
    around = cells.with_neighbours(np.bincount(cells.of_points, points[:, 3]).astype(np.int64))
    # A flat surface crosses 12 x 12 voxels of a cell and its neighbours.
    return points[:, 3] < HAZE / 12**2 * around[cells.of_points]


@compiled
def _sum_neighbourhoods(
    keys: np.ndarray, points: np.ndarray, evidence: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Over each of V voxels and the 26 around it: (V, 5) sums, and the (V,) greatest weight.

    The sums are of the weighted offsets in x, y and z, the weights, and the evidence. The keys
    rise, so each of the nine columns around a voxel is found by walking on from the last voxel's.
    """
    sums, heaviest = np.zeros((len(keys), 5), np.float32), np.zeros(len(keys), np.float32)
    starts = np.zeros(9, np.int64)
    for row in range(len(keys)):
        x = y = z = total = support = most = np.float32(0)
        for column in range(9):
            middle = keys[row] + (column // 3 - 1 << 2 * BITS) + (column % 3 - 1 << BITS)
            other = starts[column]
            while other < len(keys) and keys[other] < middle - 1:
                other += 1
            starts[column] = other
            while other < len(keys) and keys[other] <= middle + 1:
                weight = points[other, 3]
                x += weight * (points[other, 0] - points[row, 0])
                y += weight * (points[other, 1] - points[row, 1])
                z += weight * (points[other, 2] - points[row, 2])
                total, support, most = total + weight, support + evidence[other], max(most, weight)
                other += 1
        sums[row], heaviest[row] = (x, y, z, total, support), most
    return sums, heaviest


@compiled
def _index(table: np.ndarray, keys: np.ndarray, count: int) -> None:
    for row in range(count):
        table[find_slot(keys[row], keys, table)] = row
