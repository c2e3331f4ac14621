"""Places for captions, clear of the boxes and of each other."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

CELL = 3  # pixels; places are chosen on a grid of these
REACHES = (45, 110, 200)  # pixels from its box: a caption is looked for near it first
# What a place costs, in pixels of distance from its box.
OVER_CLUTTER, ACROSS_BOX = 90, 0.7
TRACED = 64  # places whose lines to the box are traced: the cheapest, and a spread of the rest


class Place(NamedTuple):
    """In pixels."""

    left: int
    top: int
    leader: tuple[float, float, float, float]  # from the caption's edge to the box's


class Captions:
    """The free room on one picture."""

    def __init__(self, size: tuple[int, int], footprints: np.ndarray, clutter: np.ndarray) -> None:
        """Captions never cover the (M, 4, 2) footprints, and the (N, 2) points only if need be."""
        stencil = Image.new("1", (size[0] // CELL, size[1] // CELL))
        pen = ImageDraw.Draw(stencil)
        for footprint in footprints / CELL:
            ring = [*footprint.ravel().tolist(), *footprint[0].tolist()]
            pen.polygon(ring, 1)
            pen.line(ring, 1, width=3)
        self.boxes = np.array(stencil)
        self.captions, self.leaders, self.clutter = np.zeros((3, *self.boxes.shape), bool)
        self.clutter[self._cells(clutter)] = True

    def reserve(self, left: int, top: int, right: int, bottom: int) -> None:
        self.captions[top // CELL : -(-bottom // CELL), left // CELL : -(-right // CELL)] = True

    def keep_clear(self, points: np.ndarray) -> None:
        """(N, 2) points that no caption may cover."""
        self.leaders[self._cells(points)] = True

    def place(self, footprint: np.ndarray, size: tuple[int, int]) -> Place | None:
        """Take the best free place near a (4, 2) footprint. None if there is no room."""
        places = (self._place_within(reach, footprint, size) for reach in REACHES)
        return next(filter(None, places), None)

    def _place_within(
        self, reach: int, footprint: np.ndarray, size: tuple[int, int]
    ) -> Place | None:
        corners, costs = self._free_places(footprint, size, reach)
        ends = _nearest_on(footprint, corners + np.divide(size, 2))
        starts = ends.clip(corners, corners + size)
        lengths = np.linalg.norm(ends - starts, axis=1)
        # Of places that touch the box, the one nearest its middle is most plainly its own.
        off_centre = np.linalg.norm(corners + np.divide(size, 2) - footprint.mean(axis=0), axis=1)
        costs = costs + lengths + 0.15 * off_centre
        near = np.flatnonzero(lengths <= reach)
        if not len(near):
            return None
        ranks = np.geomspace(1, len(near), TRACED).round().astype(int) - 1
        few = near[costs[near].argsort(kind="stable")[ranks]]

        steps = np.linspace(0, 1, int(lengths[few].max()) + 2)[:, None, None]
        lines = starts[few] + steps * (ends[few] - starts[few])  # (steps, few, 2)
        cells = self._cells(lines)
        costs = costs[few] + ACROSS_BOX * lengths[few] * self.boxes[cells].mean(axis=0)
        allowed = ~self.captions[cells].any(axis=0)
        if not allowed.any():
            return None
        choice = np.where(allowed, costs, np.inf).argmin()
        left, top = corners[few[choice]].tolist()
        self.reserve(left, top, left + size[0] + 2, top + size[1] + 2)
        self.keep_clear(lines[:, choice])
        return Place(left, top, (*starts[few[choice]].tolist(), *ends[few[choice]].tolist()))

    def _free_places(
        self, footprint: np.ndarray, size: tuple[int, int], reach: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """(P, 2) top left corners in pixels, and (P,) the cost of what each would cover."""
        low = np.maximum((footprint.min(axis=0) - reach - size) // CELL, 0).astype(int)
        high = ((footprint.max(axis=0) + reach + size) // CELL).astype(int)
        window = np.s_[low[1] : high[1], low[0] : high[0]]
        columns, rows = ((side + 1) // CELL + 1 for side in size)
        taken = self.boxes[window] | self.captions[window] | self.leaders[window]
        is_free = _sums(taken, rows, columns) == 0
        covered = _sums(self.clutter[window], rows, columns)[is_free] / (rows * columns)
        return CELL * (low + np.argwhere(is_free)[:, ::-1]), OVER_CLUTTER * np.sqrt(covered)

    def _cells(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of (..., 2) points. Those outside the picture go to its edge."""
        (rows, columns), x, y = self.boxes.shape, points[..., 0] / CELL, points[..., 1] / CELL
        return y.clip(0, rows - 1).astype(int), x.clip(0, columns - 1).astype(int)


def _sums(grid: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The sum over a block of this size at each place where it fits, by a summed-area table."""
    table = np.zeros((grid.shape[0] + 1, grid.shape[1] + 1), np.int32)
    grid.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, out=table[1:, 1:])
    bands = table[rows:] - table[:-rows]
    return bands[:, columns:] - bands[:, :-columns]


def _nearest_on(footprint: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(P, 2): the nearest point of a (4, 2) rectangle to each of the points outside it."""
    sides = footprint[[1, 3]] - footprint[0]
    along = (points - footprint[0]) @ sides.T / np.maximum((sides**2).sum(axis=1), 1e-12)
    return footprint[0] + along.clip(0, 1) @ sides
