"""A room while it is being furnished."""

import math
from bisect import bisect
from dataclasses import dataclass, field

import numpy as np

from .dice import Dice
from .floor_plan import NOBODY, FloorPlan
from .item import Item, Pose

TRIES = 24


@dataclass(eq=False)
class Wall:
    """One face of a wall. Its pose is the middle of its foot, with +y into the room."""

    pose: Pose
    length: float
    thickness: float
    openings: list[tuple[float, ...]] = field(default_factory=list)  # left, right, bottom, top


class Room(FloorPlan):
    """Places objects where they fit. A method that finds no place says so and changes nothing."""

    def __init__(self, rng: Dice, outline: list[tuple[float, float]], height: float) -> None:
        super().__init__(np.array(outline, float))
        self.rng, self.height = rng, height
        self.sunken = (0.0, 0.0)  # the width and depth of a lower floor along the east side
        self.walls: list[Wall] = []
        self.items: list[Item] = []
        self._wall_ends = [0.0]  # with the walls laid end to end

    def add_wall(self, wall: Wall) -> None:
        self.walls.append(wall)
        self._wall_ends.append(self._wall_ends[-1] + wall.length)

    def reserve(self, pose: Pose, w: float, d: float, h: float, walkway: bool = False) -> None:
        """Take a space for the object that is added next."""
        self.take(pose, w, d, h, len(self.items), walkway)

    def add(self, item: Item, pose: Pose) -> None:
        """Add an object and what is attached to it, without asking for space."""
        item.pose = pose
        self.items.append(item)
        for other in item.attached:
            self.add(other, pose.moved(*other.pose))

    def put(self, item: Item, pose: Pose, front: float = 0.0, host: Item | None = None) -> bool:
        """Add an object if it fits, with a walkway in front. It may reach into its host's space."""
        ignore = self.items.index(host) if host else NOBODY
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
        rng, ends = self.rng, self._wall_ends
        wall = self.walls[bisect(ends, rng.random() * ends[-1]) - 1]
        slack = (wall.length - w) / 2 if wall.length > w else 0.0
        side = rng.pick(-1, 1) if rng.chance(corner) else rng(-1, 1)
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
                if rng.chance(0.2 if around else 1)
                else rng.pick(0, 1, 2, 3) * math.pi / 2
            )
            x, y = self.spot(rng, min(item.w, item.d) / 2 + around)
            pose = Pose(x, y, 0.0, yaw + rng.about(0.08))
            w, d = item.w + 2 * around, item.d + 2 * around
            if self.is_free(pose, w, d, item.h, walkway=True) and self.put(item, pose):
                return True
            around *= 0.95
        return False

    def anywhere(self, item: Item, by_wall: float, gap: float, around: float) -> bool:
        """By chance against a wall or in the open, and the other if that fails."""
        ways = [lambda: self.against_wall(item, gap=gap), lambda: self.in_the_open(item, around)]
        return any(way() for way in ways[:: 1 if self.rng.chance(by_wall) else -1])
