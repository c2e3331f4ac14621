"""What every object is made of: a few convex parts."""

import math
from dataclasses import dataclass, field
from operator import mul
from typing import NamedTuple

# A part is the cube [-1, 1]³, cut to ax² + by² + cz² + dz ≤ e and then stretched to its size.
Shape = tuple[float, float, float, float, float]
BOX = (0.0, 0.0, 0.0, 0.0, 1.0)
ROUNDED = (1.0, 1.0, 0.0, 0.0, 1.6)  # a box with blunt upright edges
CUSHION = (1.0, 1.0, 1.0, 0.0, 2.05)  # a box with blunt corners
PILLOW = (1.0, 1.0, 1.0, 0.0, 1.45)
BALL = (1.0, 1.0, 1.0, 0.0, 1.0)
CYLINDER = (1.0, 1.0, 0.0, 0.0, 1.0)
DISC = (1.0, 0.0, 1.0, 0.0, 1.0)  # a cylinder about y
ROLL = (0.0, 1.0, 1.0, 0.0, 1.25)  # rounded about x
ARCH = (1.0, 0.0, 0.25, 0.5, 0.95)  # a panel with a curved top
BUCKET = (1.0, 1.0, 0.0, -0.22, 0.78)
TUB = (1.0, 1.0, 0.0, -0.4, 1.3)  # a box that narrows towards its foot
BOWL = (1.0, 1.0, 0.22, -0.44, 0.88)
SHADE = (1.0, 1.0, 0.0, 0.35, 0.65)

# The columns of a part's row.
CENTER, HALF, YAW, PITCH, SHAPE, HOLLOW, SOFT, LOSS = 0, 3, 6, 7, 8, 13, 14, 15


class Pose(NamedTuple):
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    yaw: float = 0.0

    def moved(self, x: float, y: float, z: float = 0.0, yaw: float = 0.0) -> "Pose":
        """The pose that lies so far away, measured along this one's own axes."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        east, north = x * cos - y * sin, x * sin + y * cos
        # Furnishing spends much of its time here, and this skips the constructor's Python frame.
        return tuple.__new__(Pose, (self.x + east, self.y + north, self.z + z, self.yaw + yaw))

    def seen_from(self, origin: "Pose") -> "Pose":
        x, y, z = self.x - origin.x, self.y - origin.y, self.z - origin.z
        return Pose(yaw=-origin.yaw).moved(x, y, z, self.yaw)


@dataclass(eq=False, slots=True)
class Item:
    """An object, standing on z = 0 with its width along x and its front towards +y."""

    label: str | None  # one of the classes, or None for things that get no box
    w: float
    d: float
    h: float
    pose: Pose = field(default_factory=Pose)
    parts: list[tuple[float, ...]] = field(default_factory=list)
    attached: list["Item"] = field(default_factory=list)  # objects that move with this one

    def add(
        self,
        w: float,
        d: float,
        bottom: float,
        top: float,
        shape: Shape = BOX,
        *,
        x: float = 0.0,
        y: float = 0.0,
        yaw: float = 0.0,
        pitch: float = 0.0,  # leans the top backwards
        hollow: float = 0.0,  # the share of the width that is scooped out from above
        soft: float = 0.0,  # the depth of its wrinkles
        loss: float = 0.0,  # roughly the share that a scanner misses: 1 for clear glass
        mirror: bool = False,  # adds a twin at -x
    ) -> "Item":
        z, half = (bottom + top) / 2, (w / 2, d / 2, (top - bottom) / 2)
        self.parts.append((x, y, z, *half, yaw, pitch, *shape, hollow, soft, loss))
        if mirror:
            self.parts.append((-x, y, z, *half, -yaw, pitch, *shape, hollow, soft, loss))
        return self

    def legs(self, top: float, thickness: float, inset: float = 0.0, splay: float = 0.0) -> None:
        x, y = (self.w - thickness) / 2 - inset, (self.d - thickness) / 2 - inset
        for side in (-1, 1):
            self.add(thickness, thickness, 0, top, x=x, y=side * y, pitch=side * splay, mirror=True)

    def attach(self, other: "Item", x: float, y: float, z: float = 0.0, yaw: float = 0.0) -> None:
        other.pose = Pose(x, y, z, yaw)
        self.attached.append(other)

    def absorb(self, other: "Item") -> None:
        """Take over another object's parts where they stand, so that one box covers both."""
        offset = other.pose.seen_from(self.pose)
        for part in other.parts:
            *center, yaw = offset.moved(part[0], part[1], part[2], part[YAW])
            self.parts.append((*center, *part[HALF:YAW], yaw, *part[PITCH:]))
        other.parts = []


def block(label: str | None, w: float, d: float, h: float, shape: Shape = BOX) -> Item:
    """An object that starts as one part of its full size."""
    return Item(label, w, d, h).add(w, d, 0, h, shape)


def resized(item: Item, across: float, up: float) -> Item:
    """The object made wider and taller by these factors. What stands on it keeps its size."""
    scales = (across, across, up) * 2
    item.parts = [(*map(mul, part, scales), *part[YAW:]) for part in item.parts]
    item.w, item.d, item.h = item.w * across, item.d * across, item.h * up
    for other in item.attached:
        x, y, z, yaw = other.pose
        other.pose = Pose(x * across, y * across, z * up, yaw)
    return item


def sideways(item: Item, side: int) -> Item:
    """The object turned to its left or right, as one that can be stood against a wall."""
    holder = Item(None, item.d, item.w, item.h)
    holder.attach(item, 0, 0, 0, side * math.pi / 2)
    return holder


def spread(length: float, step: float) -> list[tuple[float, float]]:
    """Centre and width of the equal bays, about a step wide, that fill a length centred on 0."""
    count = max(1, round(length / step))
    return [((i + 0.5) * length / count - length / 2, length / count) for i in range(count)]
