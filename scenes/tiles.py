"""Cutting a building into storeys, and each storey into overlapping tiles the size of a room.

Lengths are metres for furniture, and follow the objects' scale.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from ..utils.arrays import take
from ..utils.errors import InputError

ROOM = 10.0  # a scan up to this long is seen whole
CORE = 4.0  # the most that a tile answers for, along each side
MARGIN = 1.25  # it sees this much further, so that objects on its edge are whole
SLACK = 0.25  # and keeps boxes this far beyond, since its neighbour may place them on its side
ONE_STOREY = 4.0
LEAST_POINTS = 100
LEAST_DENSITY = 30  # points over one square metre; no object shows in fewer
MOST_CELLS = 2**30
SURVEYED = 500_000  # points enough to find the floors
SLAB, PATCH = 0.1, 0.25  # a floor's thickness and the grain of its area


class Tile(NamedTuple):
    rows: Callable[[], np.ndarray | slice]  # of the scan's points; found only when needed
    low: np.ndarray  # (2,) corners of the area that it answers for
    high: np.ndarray
    middle: np.ndarray  # (3,) of that area, at the mean height of its points


WHOLE = Tile(lambda: slice(None), np.full(2, -np.inf), np.full(2, np.inf), np.zeros(3))


def within(places: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether each of (M, 2+) places lies between two corners, as seen from above."""
    return np.logical_and(*((places[:, :2] >= low) & (places[:, :2] <= high)).T)


def split_into_tiles(xyz: np.ndarray, scale: float) -> list[Tile]:
    cuts = [-np.inf, *storey_cuts(xyz, scale), np.inf]
    if len(cuts) == 2 and max(np.ptp(xyz[:, 0]), np.ptp(xyz[:, 1])) <= ROOM * scale:
        return [WHOLE]
    storeys = (
        np.flatnonzero((xyz[:, 2] >= low) & (xyz[:, 2] < high)) for low, high in pairwise(cuts)
    )
    return [tile for rows in storeys for tile in _tile_storey(xyz, rows, scale)] or [WHOLE]


def storey_cuts(xyz: np.ndarray, scale: float) -> list[float]:
    """The heights that part the storeys: just below each floor but the lowest."""
    if np.ptp(xyz[:, 2]) <= ONE_STOREY * scale:
        return []
    survey = xyz[:: len(xyz) // SURVEYED + 1].astype(np.float64)
    low = survey.min(axis=0)
    cells = ((survey - low) / (scale * np.array([PATCH, PATCH, SLAB]))).astype(np.int64)
    cells = np.unique(
        cells[:, 2].clip(max=2**14) << 48 | cells[:, 0] % 2**24 << 24 | cells[:, 1] % 2**24
    )
    areas = np.pad(np.bincount(cells >> 48), (0, 16))
    # As close as the floor's own unevenness allows: stairs below it would pass for a lower floor.
    under = (f - 1 - (areas[f - 4 : f][::-1] < areas[f] / 4).argmax() for f in _floors(areas)[1:])
    return [float(low[2] + (slab + 0.5) * SLAB * scale) for slab in under]


def _floors(areas: np.ndarray) -> list[int]:
    """The slabs that are wide level surfaces with walls above, given each slab's occupied area."""
    floors: list[int] = []
    for slab in np.flatnonzero(areas >= 0.3 * areas.max()).tolist():
        area, above = areas[slab], areas[slab + 3 : slab + 13]
        is_peak = area == areas[max(0, slab - 1) : slab + 3].max()
        if not is_peak or above.max() >= 0.85 * area or np.median(above) <= 0.03 * area:
            continue
        if not floors or (slab - floors[-1]) * SLAB >= 2:
            floors.append(slab)
        elif np.median(areas[floors[-1] : slab]) < 0.6 * np.median(above):
            floors[-1] = slab  # that was a ceiling, under a hollow; a table has legs and walls
    return floors


def _tile_storey(xyz: np.ndarray, rows: np.ndarray, scale: float) -> list[Tile]:
    cell, low, side, counts = np.zeros(len(rows), np.int32), np.zeros(2), np.zeros(2), [1, 1]
    for axis in range(2):
        values = xyz[:, axis][rows]
        low[axis], extent = values.min(), float(np.ptp(values))
        counts[axis] = 1 if extent <= ROOM * scale else int(np.ceil(extent / (CORE * scale)))
        if counts[0] * counts[1] > MOST_CELLS:
            raise InputError(
                f"The scan is {extent:,.0f} m long, which no building is. Check --unit."
            )
        side[axis] = max(extent, SLAB * scale) / counts[axis]
        place = ((values - low[axis]) / side[axis]).astype(np.int32).clip(max=counts[axis] - 1)
        cell = cell * counts[axis] + place

    # NumPy sorts 16-bit integers in linear time.
    order = np.argsort(cell.astype(np.min_scalar_type(counts[0] * counts[1])), kind="stable")
    starts = np.flatnonzero(np.diff(cell[order], prepend=-1))
    numbers = cell[order[starts]]
    by_cell = {
        divmod(int(number), counts[1]): part
        for number, part in zip(numbers, np.split(rows[order], starts[1:]), strict=True)
    }
    filled = {place for place, own in by_cell.items() if _could_show_an_object(xyz, own, scale)}
    tiles = []
    for x, y in sorted(filled):
        around = [by_cell[c] for c in product((x - 1, x, x + 1), (y - 1, y, y + 1)) if c in by_cell]
        start, stop = low + side * (x, y), low + side * (x + 1, y + 1)
        seen = partial(_rows_within, xyz, around, start - MARGIN * scale, stop + MARGIN * scale)
        # Towards a side with no tile, nobody else would keep the box.
        free = [[c not in filled for c in ((x + d, y), (x, y + d))] for d in (-1, 1)]
        reach = np.where(free, np.inf, SLACK * scale)
        middle = np.append((start + stop) / 2, xyz[:, 2][by_cell[x, y]].mean())
        tiles.append(Tile(seen, start - reach[0], stop + reach[1], middle))
    return tiles


def _could_show_an_object(xyz: np.ndarray, rows: np.ndarray, scale: float) -> bool:
    if len(rows) < LEAST_POINTS:
        return False
    # So many points fill some square metre of even the largest tile, so more need no counting.
    places = take(xyz, rows[: int(LEAST_DENSITY * (ROOM + 1) ** 2)]).T[:2]
    x, y = (((values - values.min()) / scale).astype(np.int64) for values in places)
    return bool(np.bincount(x * (y.max() + 1) + y).max() >= LEAST_DENSITY)


def _rows_within(
    xyz: np.ndarray, candidates: list[np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    rows = np.concatenate(candidates)
    x, y, _ = take(xyz, rows).T
    return rows.compress((x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1]))
