"""A floor plan that knows which space is taken."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..utils.jit import compiled
from .dice import Dice
from .item import Item, Pose

# Inlined, since a call inside a loop keeps it from being vectorised.
kernel: Callable[..., Any] = partial(compiled, fastmath=True, error_model="numpy", forceinline=True)

TRIES = 24
TOUCH = 0.004  # objects may overlap by twice this, so that they can stand flush


@dataclass(eq=False)
class Wall:
    """One face of a wall. Its pose is the middle of its foot, with +y into the room."""

    pose: Pose
    length: float
    thickness: float
    openings: list[tuple[float, ...]] = field(default_factory=list)  # left, right, bottom, top


class Room:
    """Places objects where they fit. A method that finds no place says so and changes nothing."""

    def __init__(self, rng: Dice, outline: list[tuple[float, float]], height: float) -> None:
        self.rng, self.height = rng, height
        self.sunken = (0.0, 0.0)  # the width and depth of a lower floor along the east side
        self.outline = np.array(outline)  # (V, 2), counter-clockwise
        self.walls: list[Wall] = []
        self.items: list[Item] = []
        # West, south, east and north. Layouts furnish the zone, which may be part of the room.
        self.bounds = self.zone = (*self.outline.min(0).tolist(), *self.outline.max(0).tolist())
        self._taken = np.empty((64, 9))  # x, y, bottom, yaw, w, d, h, owner, solid
        self._count = 0

    @property
    def area(self) -> float:
        west, south, east, north = self.zone
        return (east - west) * (north - south)

    def spot(self, margin: float = 0.0) -> tuple[float, float]:
        west, south, east, north = self.zone
        return self.rng(west + margin, east - margin), self.rng(south + margin, north - margin)

    def is_free(
        self, pose: Pose, w: float, d: float, h: float, ignore: int = -2, walkway: bool = False
    ) -> bool:
        """Whether a space is in the zone and empty. A walkway may cross other walkways."""
        west, south, east, north = self.zone
        if not (west < pose.x < east and south < pose.y < north):
            return False
        space = tuple(map(float, (*pose, w, d, h)))  # one signature, so one compilation
        return _is_free(self.outline, self._taken[: self._count], space, ignore, walkway)

    def reserve(self, pose: Pose, w: float, d: float, h: float, walkway: bool = False) -> None:
        """Take a space for the object that is added next."""
        if self._count == len(self._taken):
            self._taken = np.concatenate([self._taken, self._taken])
        self._taken[self._count] = (*pose, w, d, h, len(self.items), not walkway)
        self._count += 1

    def add(self, item: Item, pose: Pose) -> None:
        """Add an object and what is attached to it, without asking for space."""
        item.pose = pose
        self.items.append(item)
        for other in item.attached:
            self.add(other, pose.moved(*other.pose))

    def put(self, item: Item, pose: Pose, front: float = 0.0, host: Item | None = None) -> bool:
        """Add an object if it fits, with a walkway in front. It may reach into its host's space."""
        ignore = self.items.index(host) if host else -2
        if not self.is_free(pose, item.w, item.d, item.h, ignore):
            return False
        if front:
            walkway = (pose.moved(0, (item.d + front) / 2), item.w * 0.8, front, item.h)
            if not self.is_free(*walkway, walkway=True):
                return False
            self.reserve(*walkway, walkway=True)
        self.reserve(pose, item.w, item.d, item.h)
        self.add(item, pose)
        return True

    def beside(self, host: Item, item: Item, x: float, y: float, yaw: float = 0.0) -> bool:
        return self.put(item, host.pose.moved(x, y, 0.0, yaw), host=host)

    def wall_spot(self, w: float, corner: float = 0.0) -> tuple[Wall, float]:
        """A wall, and a place along it for something this wide."""
        wall = self.rng.choices(self.walls, [wall.length for wall in self.walls])[0]
        slack = max(0.0, wall.length - w) / 2
        side = self.rng.pick(-1, 1) if self.rng.chance(corner) else self.rng(-1, 1)
        return wall, side * slack

    def against_wall(
        self, item: Item, z: float = 0.0, front: float = 0.0, gap: float = 0.0, corner: float = 0.3
    ) -> bool:
        for attempt in range(TRIES * (1 if self.zone == self.bounds else 3)):
            wall, x = self.wall_spot(item.w, corner)
            out = gap + (0.25 if gap and attempt % 4 == 3 else 0)  # clear of a curtain or radiator
            pose = wall.pose.moved(x, item.d / 2 + out, z, self.rng.about(gap / 2) / item.w)
            if item.w <= wall.length and self.put(item, pose, front):
                return True
        return False

    def across_a_corner(self, item: Item) -> bool:
        for _ in range(TRIES // 4):
            wall, _ = self.wall_spot(item.w)
            corner = wall.pose.moved(-wall.length / 2, 0, 0, -math.pi / 4)
            if self.put(item, corner.moved(0, (item.w + item.d) / 2 + 0.02)):
                return True
        return False

    def in_the_open(self, item: Item, around: float = 0.0) -> bool:
        """Stand an object with space around it, mostly square to the room, or drop it anywhere."""
        rng = self.rng
        for _ in range(TRIES):
            yaw = (
                rng(0, math.tau)
                if rng.chance(0.12 if around else 1)
                else rng.pick(0, 1, 2, 3) * math.pi / 2
            )
            pose = Pose(*self.spot(min(item.w, item.d) / 2 + around), 0.0, yaw + rng.about(0.08))
            w, d = item.w + 2 * around, item.d + 2 * around
            if self.is_free(pose, w, d, item.h, walkway=True) and self.put(item, pose):
                return True
            around *= 0.95
        return False

    def anywhere(self, item: Item, by_wall: float, gap: float, around: float) -> bool:
        """By chance against a wall or in the open, and the other if that fails."""
        ways = [lambda: self.against_wall(item, gap=gap), lambda: self.in_the_open(item, around)]
        return any(way() for way in ways[:: 1 if self.rng.chance(by_wall) else -1])


@kernel
def _is_free(outline: np.ndarray, taken: np.ndarray, space: tuple, skip: int, walk: bool) -> bool:
    x, y, z, yaw, w, d, h = space
    inside = False
    for i in range(len(outline)):
        (x0, y0), (x1, y1) = outline[i - 1], outline[i]
        if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
            inside = not inside
    a, b = w / 2 - TOUCH, d / 2 - TOUCH
    for i in range(len(taken) if inside else 0):
        x1, y1, z1, yaw1, w1, d1, h1, owner, solid = taken[i]
        if owner == skip or (walk and not solid) or z >= z1 + h1 or z1 >= z + h:
            continue
        # Two rectangles are apart when one of their four axes separates them.
        dx, dy, a1, b1 = x1 - x, y1 - y, w1 / 2 - TOUCH, d1 / 2 - TOUCH
        cos, sin = abs(math.cos(yaw - yaw1)), abs(math.sin(yaw - yaw1))
        if (
            abs(dx * math.cos(yaw) + dy * math.sin(yaw)) < a + a1 * cos + b1 * sin
            and abs(dy * math.cos(yaw) - dx * math.sin(yaw)) < b + a1 * sin + b1 * cos
            and abs(dx * math.cos(yaw1) + dy * math.sin(yaw1)) < a1 + a * cos + b * sin
            and abs(dy * math.cos(yaw1) - dx * math.sin(yaw1)) < b1 + a * sin + b * cos
        ):
            return False
    return inside
