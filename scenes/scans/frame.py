"""The transform from a scan's own frame to metres with z up, and the checks on what was assumed."""

import logging
import math
from functools import cached_property

import numpy as np

from ...utils.errors import InputError
from .options import AXES, METRES, ScanOptions, Unit, Up
from .planes import Patches, find_patches
from .sampling import sample, span
from .upright import (
    BOTTOM,
    LEVEL,
    Pose,
    has_level_floor,
    is_plainly_upright,
    odds,
    on_floor,
    poses,
    rotation_to_z,
)

logger = logging.getLogger(__name__)

LEAST_FLOOR = 0.02  # of a scan's surface
TALL_ROOM = 4.0  # metres


class Shape:
    """What the checks ask about a scan. Its planes are found only if a question needs them."""

    def __init__(self, xyz: np.ndarray) -> None:
        self.xyz = xyz
        self.axes = sample(xyz, 2048)

    @cached_property
    def patches(self) -> Patches:
        return find_patches(self.xyz)

    @cached_property
    def poses(self) -> list[Pose]:
        return poses(self.patches)

    def pose_along(self, axis: Up) -> Pose:
        return max(self.poses, key=lambda pose: odds(pose, axis, axis))

    def stood_on(self, axis: Up) -> np.ndarray:
        return self.axes if axis == "z" else rotation_to_z(np.array(AXES[axis])) @ self.axes


def as_transform(rotation: np.ndarray, metres: float) -> np.ndarray | None:
    """The (4, 4) matrix that turns and scales, or None if it would change nothing."""
    transform = np.eye(4)
    transform[:3, :3] = metres * rotation
    return None if np.array_equal(transform, np.eye(4)) else transform


def find_transform(
    xyz: np.ndarray, options: ScanOptions, up: Up, metres: float | None, scale: float, name: str
) -> np.ndarray | None:
    """`up` is assumed unless the options give it; `metres` is None if nothing states the unit."""
    shape = Shape(xyz)
    is_level = has_level_floor(shape.stood_on(up))
    if options.up is None and not (is_level and is_plainly_upright(shape.stood_on(up))):
        up = check_up(shape, up, TALL_ROOM * scale / (metres or 1), name)
        is_level = has_level_floor(shape.stood_on(up))
    rotation = rotation_to_z(np.array(AXES[up]))
    if options.level and not is_level:
        rotation = levelling(shape, up, name) @ rotation
    if metres is None:
        low, high = span(rotation @ shape.axes)
        metres = check_unit(shape, up, high - low, scale, name)
    return as_transform(rotation, metres)


def check_up(shape: Shape, assumed: Up, tallest: float, name: str) -> Up:
    """The assumed axis, unless the scan plainly stands on another. No room is over `tallest`."""
    along = {axis: shape.pose_along(axis) for axis in AXES}
    fits = {axis: odds(pose, axis, assumed) for axis, pose in along.items()}
    rivals = [axis for axis in AXES if axis != assumed and is_furnished(shape, along[axis])]
    rival = max(rivals, key=lambda axis: fits[axis], default=None)
    given = along[assumed]
    # A steep floor beside a dead level one may be a wall, seen from an angle.
    doubt = 5 if given.tilt_from(assumed) > 10 * LEVEL else 2
    if rival is None or fits[rival] < fits[assumed] - doubt:
        if given.low_surfaces < LEAST_FLOOR:
            logger.warning(f"{name}: no floor shows with {assumed} up. If it is not, give --up.")
        return assumed

    # The corner of a room, lying on its wall, is a room too. Only its size could tell them apart.
    could_stand = (
        given.floor >= LEAST_FLOOR
        and given.tilt_from(assumed) < 3 * LEVEL
        and given.height < tallest
    )
    if could_stand or fits[rival] < fits[assumed] + 1:
        logger.warning(
            f"{name}: taking {assumed} as up, though its shape fits {rival} too. "
            f"Say which with --up={assumed} or --up={rival}."
        )
        return assumed
    logger.warning(
        f"{name}: its floor shows that {rival} is up, not {assumed}, so it is read as with "
        f"--up={rival}. If that is wrong, give the axis with --up."
    )
    return rival


def is_furnished(shape: Shape, pose: Pose) -> bool:
    """Something must stand on a floor, or it might as well be a bare wall."""
    is_thick = pose.height > 0.1 * np.ptp(shape.patches.centers, axis=0).max()
    return pose.floor >= LEAST_FLOOR and (is_thick or pose.walls > 0.1)


def levelling(shape: Shape, axis: Up, name: str) -> np.ndarray:
    """The rotation that levels the scan once it stands on `axis`."""
    pose = shape.pose_along(axis)
    if pose.low_surfaces < LEAST_FLOOR:
        return np.eye(3)
    up = rotation_to_z(np.array(AXES[axis])) @ on_floor(shape.patches, pose.up)
    tilt = math.acos(min(up[2], 1))
    rotation = rotation_to_z(up)
    low, high = span(rotation @ shape.stood_on(axis))
    # Across a whole storey, even a slight tilt lifts one end off the floor.
    is_slight = (high - low)[:2].max() * tilt < 2 * BOTTOM * (high - low)[2]
    if tilt < LEVEL and (is_slight or tilt < LEVEL / 10):
        return np.eye(3)
    logger.info(f"{name}: levelled by {math.degrees(tilt):.1f} degrees.")
    return rotation


def check_unit(shape: Shape, up: Up, extent: np.ndarray, scale: float, name: str) -> float:
    """The metres in one unit: 1, unless the scan's height plainly says otherwise."""
    height = extent[2] / scale
    size = f"{name}: it measures {' x '.join(f'{length:,.2f}' for length in extent)}"
    if extent.max() / scale < 0.5:
        logger.warning(f"{size}, too small in metres for the detector's objects. Check --unit.")
    if height <= 5:
        return 1.0
    if height <= 20:
        logger.warning(f"{size}, taken as metres. If that is too tall, give --unit, such as ft.")
        return 1.0
    pose = shape.pose_along(up)
    is_room = pose.floor >= LEAST_FLOOR and pose.walls >= 0.05 and pose.tilt_from(up) < 2 * LEVEL
    if 700 <= height <= 20_000 or (is_room and 200 <= height < 700):
        unit: Unit = "mm" if height >= 700 else "cm"
        logger.warning(
            f"{size}, too large for metres, so it is read as with --unit {unit}. "
            "If that is wrong, give the unit with --unit."
        )
        return METRES[unit]
    if is_room:
        raise InputError(f"{size}, too large for metres. Give --unit: cm, in, ft, mm, or m if so.")
    logger.warning(f"{size}, too large for a room in metres. Give its unit with --unit.")
    return 1.0
