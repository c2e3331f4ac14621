"""Grouping points by the cube of a grid that holds them, in time that follows their number."""

import math
from typing import NamedTuple

import numpy as np

from ..utils.arrays import columns_of
from ..utils.jit import compiled

BITS = 20  # of a key, for each axis; the grid repeats after so many voxels
EMPTY = -1
# From a voxel's key to those of half of its neighbours, as each pair counts both ways.
HALF_AROUND = tuple(
    (step // 9 - 1 << 2 * BITS) + (step // 3 % 3 - 1 << BITS) + step % 3 - 1 for step in range(13)
)
LOWEST_AROUND = HALF_AROUND[::3]  # the lowest of each column of them; the last is the voxel's own
MOST_BITS = 2**25  # of a grid that has one for every voxel

Triple = tuple[int, int, int]


class Voxels(NamedTuple):
    """Numbered in the order of their first points."""

    of_points: np.ndarray  # (N,) each point's voxel
    firsts: np.ndarray  # (V,) each voxel's first point
    keys: np.ndarray  # (V,)
    table: np.ndarray  # open-addressed by key: a voxel's number, or EMPTY

    def counts(self) -> np.ndarray:
        return np.bincount(self.of_points)

    def with_neighbours(self, counts: np.ndarray) -> np.ndarray:
        """(V,) the sum of each voxel's count and those of the 26 around it."""
        sums = counts.copy()
        _add_neighbours(self.keys, self.table, counts, sums)
        return sums


def voxel_keys(xyz: np.ndarray, origin: np.ndarray, edge: float) -> np.ndarray:
    """(N,) an integer for the voxel of each of (N, 3) points."""
    keys = np.empty(len(xyz), np.int64)
    _write_keys(columns_of(xyz), np.array(origin, np.float64), float(edge), keys)
    return keys


def touching(keys: np.ndarray) -> np.ndarray:
    """(P, 2) rows of sorted, distinct keys whose voxels share a corner, each pair once."""
    pairs = np.empty((len(HALF_AROUND) * len(keys) + 1, 2), np.uint32)
    return pairs[: _write_pairs(np.append(keys, np.full(3, 2**62)), pairs)]


def group(keys: np.ndarray, most: int | None = None) -> Voxels:
    """Once there are `most` voxels, the points of any other count towards the last."""
    most = min(len(keys), most or len(keys))
    voxels = Voxels(
        of_points=np.empty(len(keys), np.int32),
        firsts=np.empty(most + 1, np.int64),
        keys=np.empty(most + 1, np.int64),
        table=np.full(2 << most.bit_length(), EMPTY, np.int32),
    )
    found = _number(keys, *voxels)
    return voxels._replace(firsts=voxels.firsts[:found], keys=voxels.keys[:found])


def one_a_voxel(keys: np.ndarray, order: np.ndarray, most: int) -> np.ndarray:
    """Those rows of `order` that are the first in their voxels, up to `most` of them."""
    firsts = np.empty(len(order) + 1, np.int64)
    # A room's grid is so small that a bit for each of its voxels is quicker than a table.
    low, shape = _bounds(keys)
    if (size := math.prod(shape)) > MOST_BITS:
        return order[group(keys[order], most).firsts]
    cells, taken = np.empty(len(keys), np.uint32), np.zeros(size // 32 + 1, np.uint32)
    return firsts[: min(most, _claim(keys, order, low, shape, cells, taken, firsts))]


@compiled(error_model="numpy")
def _write_keys(columns: np.ndarray, origin: np.ndarray, edge: float, keys: np.ndarray) -> None:
    for axis in range(3):
        start = origin[axis]
        for row in range(len(keys)):
            place = np.floor((columns[axis, row] - start) / edge)
            # Beyond this, as at NaN, a conversion to an integer is undefined.
            index = int(place if abs(place) < 1e18 else 0) + 2 ** (BITS - 1) & 2**BITS - 1
            keys[row] = keys[row] << BITS | index if axis else index


@compiled(inline="always")
def _indices(key: int) -> Triple:
    return key >> 2 * BITS, key >> BITS & 2**BITS - 1, key & 2**BITS - 1


@compiled
def _bounds(keys: np.ndarray) -> tuple[Triple, Triple]:
    """The lowest voxel and the shape of the grid that holds them all."""
    low = high = _indices(keys[0])
    for row in range(len(keys)):
        x, y, z = _indices(keys[row])
        low = min(low[0], x), min(low[1], y), min(low[2], z)
        high = max(high[0], x), max(high[1], y), max(high[2], z)
    return low, (high[0] - low[0] + 1, high[1] - low[1] + 1, high[2] - low[2] + 1)


@compiled
def _claim(
    keys: np.ndarray,
    order: np.ndarray,
    low: Triple,
    shape: Triple,
    cells: np.ndarray,
    taken: np.ndarray,
    firsts: np.ndarray,
) -> int:
    for row in range(len(keys)):
        x, y, z = _indices(keys[row])
        cells[row] = ((x - low[0]) * shape[1] + y - low[1]) * shape[2] + z - low[2]
    found = 0
    for row in order:
        cell = cells[np.uint64(row)]
        word, bit = np.uint64(cell >> 5), 1 << (cell & 31)
        firsts[np.uint64(found)] = row
        found += taken[word] & bit == 0
        taken[word] |= bit
    return found


@compiled
def _number(
    point_keys: np.ndarray,
    of_points: np.ndarray,
    firsts: np.ndarray,
    keys: np.ndarray,
    table: np.ndarray,
) -> int:
    """Whether a point opens a voxel is a toss-up, so no branch depends on it."""
    found, most = 0, len(keys) - 1
    for row in range(len(point_keys)):
        key = point_keys[row]
        slot = find_slot(key, keys, table)
        known = table[slot]
        keys[found], firsts[found] = key, row
        is_new = (known == EMPTY) & (found < most)
        table[slot] = known + is_new * (found + 1)
        found += is_new
        of_points[row] = known + (known == EMPTY) * found
    return found


@compiled
def _add_neighbours(
    keys: np.ndarray, table: np.ndarray, counts: np.ndarray, sums: np.ndarray
) -> None:
    for offset in HALF_AROUND:
        for voxel in range(len(keys)):
            other = table[find_slot(keys[voxel] + offset, keys, table)]
            sums[voxel] += (other != EMPTY) * counts[other]
            sums[other] += (other != EMPTY) * counts[voxel]


@compiled
def _write_pairs(keys: np.ndarray, pairs: np.ndarray) -> int:
    """`keys` are sorted and end in three that are larger than any voxel's."""
    found = 0
    # Neighbours above one another have consecutive keys, so one cursor finds a column of three.
    for lowest in LOWEST_AROUND:
        first, span = np.uint64(0), 1 if lowest == -1 else 3
        for voxel in range(len(keys) - 3):
            start = keys[voxel] + lowest
            while keys[first] < start:
                first += np.uint64(1)
            for step in range(3):
                other = first + np.uint64(step)
                pairs[np.uint64(found), 0], pairs[np.uint64(found), 1] = voxel, other
                found += keys[other] < start + span
    return found


@compiled(inline="always")
def find_slot(key: int, keys: np.ndarray, table: np.ndarray) -> int:
    """Where the table holds the voxel with this key, or the free place for it."""
    slot = key * 0x2545F4914F6CDD1D >> 32 & (len(table) - 1)
    while (table[slot] != EMPTY) * (keys[table[slot]] ^ key):
        slot = (slot + 1) & (len(table) - 1)
    return slot
