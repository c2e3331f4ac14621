"""A floor plan that knows which space is taken."""

import math

import numpy as np

from .dice import Dice
from .item import Pose
from .jit import kernel

TOUCH = 0.004  # objects may overlap by twice this, so that they can stand flush
NOBODY = -1  # the owner of no space


class FloorPlan:
    def __init__(self, outline: np.ndarray, taken: np.ndarray | None = None) -> None:
        self.outline = outline  # (V, 2), counter-clockwise
        # West, south, east and north. Layouts furnish the zone, which may be part of the room.
        self.bounds = self.zone = (*outline.min(0).tolist(), *outline.max(0).tolist())
        # (T, 10): x, y, bottom, the yaw's cosine and sine, w, d, h, owner, solid.
        self.taken = np.empty((0, 10)) if taken is None else taken

    @property
    def area(self) -> float:
        west, south, east, north = self.zone
        return (east - west) * (north - south)

    def spot(self, rng: Dice, margin: float = 0.0) -> tuple[float, float]:
        west, south, east, north = self.zone
        return rng(west + margin, east - margin), rng(south + margin, north - margin)

    def is_free(
        self, pose: Pose, w: float, d: float, h: float, ignore: int = NOBODY, walkway: bool = False
    ) -> bool:
        """Whether a space is in the zone and empty. A walkway may cross other walkways."""
        west, south, east, north = self.zone
        x, y, z, yaw = pose
        if not (west < x < east and south < y < north):
            return False
        # As floats, or each mix of whole and fractional numbers would be compiled anew.
        space = (float(x), float(y), float(z), float(yaw), float(w), float(d), float(h))
        return _is_free(self.outline, self.taken, space, ignore, walkway)

    def take(self, pose: Pose, w: float, d: float, h: float, owner: int, walkway: bool) -> None:
        x, y, z, yaw = pose
        row = (x, y, z, math.cos(yaw), math.sin(yaw), w, d, h, owner, 0.0 if walkway else 1.0)
        self.taken = np.concatenate((self.taken, (row,)))


@kernel
def _is_free(outline: np.ndarray, taken: np.ndarray, space: tuple, ignore: int, walk: bool) -> bool:
    x, y, z, yaw, w, d, h = space
    inside = False
    for i in range(len(outline)):
        x0, y0, x1, y1 = outline[i - 1, 0], outline[i - 1, 1], outline[i, 0], outline[i, 1]
        if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
            inside = not inside
    a, b, cos0, sin0 = w / 2 - TOUCH, d / 2 - TOUCH, math.cos(yaw), math.sin(yaw)
    for i in range(len(taken) if inside else 0):
        x1, y1, z1, cos1, sin1, w1, d1, h1, owner, solid = taken[i]
        if owner == ignore or (walk and not solid) or z >= z1 + h1 or z1 >= z + h:
            continue
        # Two rectangles are apart when one of their four axes separates them.
        dx, dy, a1, b1 = x1 - x, y1 - y, w1 / 2 - TOUCH, d1 / 2 - TOUCH
        cos, sin = abs(cos0 * cos1 + sin0 * sin1), abs(sin0 * cos1 - cos0 * sin1)
        if (
            (abs(dx * cos0 + dy * sin0) < a + a1 * cos + b1 * sin)
            & (abs(dy * cos0 - dx * sin0) < b + a1 * sin + b1 * cos)
            & (abs(dx * cos1 + dy * sin1) < a1 + a * cos + b * sin)
            & (abs(dy * cos1 - dx * sin1) < b1 + a * sin + b * cos)
        ):
            return False
    return inside
