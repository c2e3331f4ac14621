"""Which way is up, judged from a scan's shape alone. Nothing here depends on its unit."""

import math
from typing import NamedTuple

import numpy as np

from .options import AXES, Up
from .planes import PARALLEL, Patches, main_directions
from .sampling import span

# Scans of up to this tilt are left as they are: the published data sets have as much.
LEVEL = math.radians(3)
STEEPEST = math.radians(60)
# How much evidence it takes to believe in each axis, when another was assumed.
RARITY: dict[Up, float] = {"z": 2, "y": 2, "-y": 3, "-z": 3.5, "x": 7, "-x": 7}
BOTTOM = 0.15  # the share of a scan's height in which its floor lies
GRID = 8  # cells along each side of the footprint


class Pose(NamedTuple):
    """One way to stand a scan up, with the shares of its surface that speak for it."""

    up: np.ndarray  # (3,), of length 1
    height: float
    floor: float  # faces up, at the bottom
    low_surfaces: float  # faces up, in the lower half: the floor, seats and tables
    walls: float
    likeness: float  # to a room, roughly in log odds

    def tilt_from(self, axis: Up) -> float:
        return math.acos(np.clip(self.up @ AXES[axis], -1, 1))


def rotation_to_z(up: np.ndarray) -> np.ndarray:
    """The (3, 3) rotation that takes `up` to +z by the shortest way."""
    x, y, z = np.asarray(up, float)
    if z < -1 + 1e-9:
        return np.diag([1.0, -1.0, -1.0])
    cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
    return np.eye(3) + cross + cross @ cross / (1 + z)


def has_level_floor(axes: np.ndarray) -> bool:
    """Whether the lowest of (3, N) points form a level floor under much of the scan.

    This needs no normals, so most scans pay only for it.
    """
    low, high = span(axes)
    if (high <= low).any():
        return False
    x, y, z = (axes - low[:, None]) / (high - low)[:, None]
    column, row = ((values * GRID).clip(0, GRID - 1).astype(int) for values in (x, y))
    cells = column * GRID + row
    order = np.argsort(z)
    lowest = order[np.unique(cells[order], return_index=True)[1]]
    ground = lowest[np.abs(z[lowest]) < 1.5 * BOTTOM]
    if len(ground) < max(8, 0.45 * len(lowest)):
        return False
    design = np.stack([x[ground], y[ground], np.ones(len(ground))], axis=1)
    plane = np.linalg.lstsq(design, z[ground])[0]
    # Again without the worst, which are furniture over a hidden floor.
    misses = np.abs(design @ plane - z[ground])
    best = np.argsort(misses)[: len(ground) * 3 // 4]
    *rise, base = np.linalg.lstsq(design[best], z[ground][best])[0]  # across the scan, in heights
    if np.mean(np.abs(rise[0] * x + rise[1] * y + base - z) < BOTTOM / 2) < 0.08:
        return False
    slope = np.array(rise) * (high - low)[2] / (high - low)[:2]
    tilt = math.atan(math.hypot(*slope))
    # A floor that drift has warped does not define its tilt as closely as a flat one.
    is_warped = math.hypot(*rise) < 10 * np.median(misses)
    return (tilt < LEVEL and math.hypot(*rise) < BOTTOM) or (tilt < 1.5 * LEVEL and is_warped)


def is_plainly_upright(axes: np.ndarray) -> bool:
    """Whether (3, N) points are, like most rooms, wide and heavy at the bottom."""
    low, high = span(axes)
    width, depth, height = high - low
    return height < 0.75 * min(width, depth) and axes[2].mean() < low[2] + 0.48 * height


def poses(patches: Patches) -> list[Pose]:
    """The six ways to stand a scan on its main planes."""
    frame = main_directions(patches.normals)
    return [judge(patches, sign * np.roll(frame, turn, 0)) for turn in range(3) for sign in (1, -1)]


def judge(patches: Patches, frame: np.ndarray) -> Pose:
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
    return Pose(
        frame[2], height, floor, float(low_surfaces), float(is_wall.mean()), float(likeness)
    )


def odds(pose: Pose, axis: Up, assumed: Up) -> float:
    """How well `pose` fits a scan whose up is meant to be `axis`, roughly in log odds."""
    tilt = pose.tilt_from(axis)
    if tilt > STEEPEST:
        return -math.inf
    # Most scanners know gravity, so a pose that needs levelling is the less likely.
    tilted = min(2.0, (tilt / LEVEL) ** 2 / 2) + 2 * tilt
    return pose.likeness - tilted - (0 if axis == assumed else RARITY[axis])


def on_floor(patches: Patches, up: np.ndarray) -> np.ndarray:
    """`up`, corrected to the normal of the plane through the floor's patches if they span one."""
    centers = patches.centers[np.abs(patches.normals @ up) > PARALLEL]
    low, high = span(patches.centers @ up, 0.02)
    floor = centers[centers @ up < low + 1.5 * BOTTOM * (high - low)]
    if len(floor) < 0.05 * len(patches.centers) or len(floor) < 10:
        return up
    for _ in range(3):  # each time without the worst, such as steps and low shelves
        offsets = floor - floor.mean(axis=0)
        normal = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
        floor = floor[np.argsort(np.abs(offsets @ normal))[: len(floor) * 7 // 8]]
    return normal * np.sign(normal @ up) if abs(normal @ up) > math.cos(2 * LEVEL) else up
