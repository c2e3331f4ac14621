"""What a scan's shape says about which way is up."""

import math
from typing import NamedTuple

import numpy as np

from ..floor import find_floor
from .options import AXES, Up
from .planes import PARALLEL, Patches, main_directions
from .sampling import span

# Scans of up to this tilt are left as they are: the published data sets have as much.
LEVEL = math.radians(3)
STEEPEST = math.radians(60)
# How much evidence it takes to believe in each axis, when another was assumed.
RARITY: dict[Up, float] = {"z": 2, "y": 2, "-y": 3, "-z": 3.5, "x": 7, "-x": 7}
BOTTOM = 0.15  # the share of a scan's height in which its floor lies
LEAST_FLOOR = 0.02  # of a scan's surface
SLIGHT_RISE = 0.4  # metres; across a whole storey, even a slight tilt lifts one end by more


class FloorPlane(NamedTuple):
    normal: np.ndarray  # (3,), of length 1
    is_level: bool


class Pose(NamedTuple):
    """One way to stand a scan up, with the shares of its surface that speak for it."""

    up: np.ndarray  # (3,), of length 1
    height: float
    length: float  # the longer of its other two sides
    floor: float  # faces up, at the bottom
    low_surfaces: float  # faces up, in the lower half: the floor, seats and tables
    walls: float
    likeness: float  # to a room, roughly in log odds

    @property
    def is_furnished(self) -> bool:
        """Something must stand on a floor, or it might as well be a bare wall."""
        return self.floor >= LEAST_FLOOR and (self.height > 0.1 * self.length or self.walls > 0.1)

    def tilt_from(self, axis: Up) -> float:
        return math.acos(np.clip(self.up @ AXES[axis], -1, 1))


def rotation_to_z(up: np.ndarray) -> np.ndarray:
    """The (3, 3) rotation that takes `up` to +z by the shortest way."""
    x, y, z = np.asarray(up, float)
    if z < -1 + 1e-9:
        return np.diag([1.0, -1.0, -1.0])
    cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
    return np.eye(3) + cross + cross @ cross / (1 + z)


def floor_plane(axes: np.ndarray) -> FloorPlane | None:
    """The plane through the floor of roughly upright (3, N) points in metres, if one shows."""
    floor = find_floor(axes.T)
    if floor is None or len(floor.rows) < max(LEAST_FLOOR * axes.shape[1], 20):
        return None
    offsets = axes.take(floor.rows, axis=1)
    offsets -= offsets.mean(axis=1, keepdims=True)
    normal = np.linalg.eigh(offsets @ offsets.T)[1][:, 0]
    normal *= np.sign(normal[2])
    tilt = math.acos(min(normal[2], 1))
    rise = np.ptp(normal[:2] @ offsets[:2])  # from its lowest edge to its highest
    # A floor that drift has warped does not define its tilt as closely as a flat one.
    is_warped = rise < 10 * np.abs(normal @ offsets).mean()
    is_level = (tilt < LEVEL and rise < SLIGHT_RISE) or (tilt < 1.5 * LEVEL and is_warped)
    return FloorPlane(normal, bool(is_level))


def is_plainly_upright(axes: np.ndarray) -> bool:
    """Whether (3, N) points are, like most rooms, wider than high, with their contents low down."""
    low, high = span(axes, 0.02)
    if not 0 < (high - low)[2] < (high - low)[:2].min():
        return False
    places = (axes - low[:, None]) / (high - low)[:, None]  # from 0 to 1
    contents = places[2, (np.abs(places - 0.5) < 0.4).all(axis=0)]
    return len(contents) >= 20 and contents.mean() < 0.42


def is_walled_in(axes: np.ndarray) -> bool:
    """Whether upright (3, N) points, well above their middle, form a ring with little inside it."""
    low, high = span(axes)
    x, y, z = (axes - low[:, None]) / np.maximum(high - low, 1e-9)[:, None] - 0.5
    is_high, is_outer = (z > 0.1) & (z < 0.35), np.hypot(x, y) > 0.25
    sectors = np.histogram(np.arctan2(y, x)[is_high & is_outer], 12, (-np.pi, np.pi))[0]
    return bool(np.count_nonzero(sectors) >= 11 and sectors.sum() > 0.8 * is_high.sum())


def poses(patches: Patches) -> list[Pose]:
    """The six ways to stand a scan on its main planes."""
    frame = main_directions(patches.normals)
    return [_pose(patches, sign * np.roll(frame, turn, 0)) for turn in range(3) for sign in (1, -1)]


def _pose(patches: Patches, frame: np.ndarray) -> Pose:
    """The pose whose up is the last of three perpendicular rows."""
    is_flat = patches.normals.any(axis=1)
    facing = np.abs(patches.normals @ frame[2])
    is_level, is_wall = facing > PARALLEL, is_flat & (facing < math.sqrt(1 - PARALLEL**2))
    placed = frame @ patches.centers.T
    low, high = span(placed, 0.02)
    width, depth, height = np.maximum(high - low, 1e-9)
    heights = (placed[2] - low[2]) / height  # from 0 to 1
    # A noisy floor has points under it, so the band starts at the lowest level patches.
    ground = span(heights[is_level], 0.05)[0] if is_level.any() else 1
    floor = float(np.mean(is_level & (heights < BOTTOM + (ground if ground < 0.25 else 0))))
    ceiling = float(np.mean(is_level & (heights > 1 - BOTTOM)))

    # A floor alone looks like a wall, but a room is also wider than it is high. And where there is
    # a ceiling, the floor is the end with the clutter.
    wide = np.clip(math.log(min(width, depth) / height), -0.5, 1)
    clutter = ~is_wall & ~is_level & (np.abs(heights - 0.5) < 0.42)
    sunk = np.clip(np.mean(clutter * np.sign(0.5 - heights)), -0.15, 0.15)
    sunk -= np.clip(sunk, -0.05, 0.05)  # lamps and stairs account for this much
    if min(floor, ceiling) > max(floor, ceiling) / 4:
        likeness = 4 * wide + 8 * math.sqrt((floor + ceiling) / 2) + 25 * sunk
    else:
        likeness = 4 * wide + 8 * math.sqrt(floor)
    low_surfaces = np.mean(is_level & (heights < 0.6))
    walls = float(is_wall.mean())
    return Pose(frame[2], height, max(width, depth), floor, float(low_surfaces), walls, likeness)


def odds(pose: Pose, axis: Up, assumed: Up) -> float:
    """How well `pose` fits a scan whose up is meant to be `axis`, roughly in log odds."""
    tilt = pose.tilt_from(axis)
    if tilt > STEEPEST:
        return -math.inf
    # Most scanners know gravity, so a pose that needs levelling is the less likely.
    tilted = min(2.0, (tilt / LEVEL) ** 2 / 2) + 2 * tilt
    return pose.likeness - tilted - (0 if axis == assumed else RARITY[axis])
