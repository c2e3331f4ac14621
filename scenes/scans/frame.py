"""The transform from a scan's own frame to metres with z up, and the checks on what was assumed."""

import logging
import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ...utils.errors import InputError
from .options import AXES, METRES, ScanOptions, Up
from .planes import find_patches
from .sampling import sample, span
from .units import check_unit, likely_unit, measures
from .upright import (
    LEAST_FLOOR,
    LEVEL,
    FloorPlane,
    Pose,
    floor_plane,
    is_plainly_upright,
    is_walled_in,
    odds,
    poses,
    rotation_to_z,
)

logger = logging.getLogger(__name__)

LOW_ROOM, USUAL_ROOM, TALL_ROOM = 1.5, 2.5, 4.0  # metres from floor to ceiling
FLOOR_DENSITY = 100  # points a square metre, which are enough to follow a floor
# Evidence, in the rough log odds of `odds`.
FOR_STANDING = 4.0  # a scan that has a level floor and a room's height as it is
FOR_OBJECTS = 10.0  # times the square root of the number that a detector is sure of
TO_TURN = 1.0
FURNISHED = 4.0  # sure objects, which is more than a room shows on its side or upside down
OBJECT_DENSITY = 0.2  # sure objects for each square metre of `Shape.area`, in a crowded room

# How many objects a detector is sure of, once a (3, 3) matrix has turned and scaled the scan.
Confidence = Callable[[np.ndarray], float]


class Shape:
    """What the checks ask about a scan. Its planes are found only if a question needs them."""

    def __init__(self, xyz: np.ndarray, metres: float | None, scale: float, name: str) -> None:
        """`metres` is the length of one unit, if anything states it."""
        self.xyz, self.metres, self.scale, self.name = xyz, metres, scale, name
        self.axes = sample(xyz, 2048)

    @cached_property
    def poses(self) -> list[Pose]:
        return poses(find_patches(self.xyz))

    def pose_along(self, axis: Up) -> Pose:
        return max(self.poses, key=lambda pose: odds(pose, axis, axis))

    def extent(self, rotation: np.ndarray) -> np.ndarray:
        low, high = span(rotation @ self.axes)
        return high - low

    def likely_metres(self, height: float) -> float:
        return self.metres or METRES[likely_unit(height / self.scale)]

    def upright_in_metres(self, pose: Pose) -> np.ndarray:
        return self.likely_metres(pose.height) * rotation_to_z(pose.up)

    def area(self, rotation: np.ndarray) -> float:
        """Of the floor and two walls of its bounding box, in square metres at furniture's scale."""
        extent = self.extent(rotation)
        extent *= self.likely_metres(extent[2]) / self.scale
        return float(extent @ np.roll(extent, 1))

    def floor(self, rotation: np.ndarray) -> FloorPlane | None:
        factor = self.likely_metres(self.extent(rotation)[2]) / self.scale
        count = int(np.clip(FLOOR_DENSITY * self.area(rotation), 4000, 200_000))
        return floor_plane(factor * rotation @ sample(self.xyz, count))


def as_transform(rotation: np.ndarray, metres: float) -> np.ndarray | None:
    """The (4, 4) matrix that turns and scales, or None if it would change nothing."""
    transform = np.eye(4)
    transform[:3, :3] = metres * rotation
    return None if np.array_equal(transform, np.eye(4)) else transform


def find_transform(
    shape: Shape, options: ScanOptions, up: Up, confidence: Confidence | None
) -> np.ndarray | None:
    """`up` is assumed, unless the options give it."""
    rotation, pose = rotation_to_z(np.array(AXES[up])), None
    if shape.metres is None:
        check_for_a_miniature(shape, confidence)
    floor = shape.floor(rotation) if options.level or options.up is None else None
    is_level = floor is not None and floor.is_level
    if options.up is None and not (is_level and is_plainly_upright(rotation @ shape.axes)):
        assumed, (up, pose) = up, choose_up(shape, up, is_level, confidence)
        if up != assumed:
            rotation = rotation_to_z(np.array(AXES[up]))
            floor = shape.floor(rotation)
            is_level = floor is not None and floor.is_level
    if options.level and not is_level:
        rotation = levelling(shape, rotation, pose or shape.pose_along(up)) @ rotation
    if shape.metres is not None:
        return as_transform(rotation, shape.metres)

    extent, is_room = shape.extent(rotation), False
    if extent[2] > TALL_ROOM * shape.scale:
        pose = pose or shape.pose_along(up)
        is_room = pose.floor >= LEAST_FLOOR and pose.walls >= 0.05
        is_room &= pose.tilt_from(up) < 2 * LEVEL
    return as_transform(rotation, check_unit(extent, is_room, shape.scale, shape.name))


def check_for_a_miniature(shape: Shape, confidence: Confidence | None) -> None:
    """A room with walls all round, in which nobody could stand, has lost its scale.

    A low view of a corner can have the same shape, so it takes a detector's word to refuse one.
    """
    extent = shape.extent(np.eye(3)) / shape.scale
    if extent.min() > LOW_ROOM or extent.max() > TALL_ROOM:
        return
    low_rooms = [
        pose
        for pose in shape.poses
        if pose.floor >= 3 * LEAST_FLOOR
        and pose.walls > 0.25
        and pose.height < LOW_ROOM * shape.scale
        and is_walled_in(rotation_to_z(pose.up) @ shape.axes)
    ]
    if not low_rooms:
        return
    usual, judge = USUAL_ROOM * shape.scale, confidence or (lambda matrix: 0.0)
    enlarged = [judge(usual / pose.height * rotation_to_z(pose.up)) for pose in low_rooms]
    rotation = rotation_to_z(low_rooms[np.argmax(enlarged)].up)
    extent, as_it_is = shape.extent(rotation), judge(rotation)
    message = (
        f"{measures(extent, shape.name)}, which is no room in metres. Give the metres in one of "
        f"its units, such as --unit {usual / extent[2]:.3g} if the room is {usual:g} m high, or "
        "--unit m if it is this small."
    )
    if max(enlarged) > 2 * as_it_is + 1:
        raise InputError(message)
    if as_it_is < 1:
        logger.warning(message)


def choose_up(
    shape: Shape, assumed: Up, is_level: bool, confidence: Confidence | None
) -> tuple[Up, Pose]:
    """The pose that the evidence favours, and its axis. The assumed one wins a close contest."""
    given = shape.pose_along(assumed)
    rivals = [pose for pose in shape.poses if pose is not given and pose.is_furnished]
    if not rivals:
        if given.low_surfaces < LEAST_FLOOR:
            logger.warning(
                f"{shape.name}: no floor shows with {assumed} up. If it is not, give --up."
            )
        return assumed, given
    axes = [max(AXES, key=partial(odds, pose, assumed=assumed)) for pose in rivals]
    leads = np.array([odds(pose, axis, assumed) for pose, axis in zip(rivals, axes, strict=True)])
    leads -= odds(given, assumed, assumed)
    # The corner of a room, lying on its wall, is a room too. Only its objects tell them apart.
    has_floor = is_level or (given.floor >= LEAST_FLOOR and given.tilt_from(assumed) < 3 * LEVEL)
    height = given.height * shape.likely_metres(given.height)
    could_stand = has_floor and height < TALL_ROOM * shape.scale
    needed = TO_TURN + FOR_STANDING * could_stand

    objects = np.zeros(len(rivals))
    is_settled = could_stand and leads.max() < -FOR_STANDING
    if confidence is not None and not is_settled:
        own = confidence(shape.upright_in_metres(given))
        if own >= FURNISHED:
            return assumed, given
        leads -= FOR_OBJECTS * math.sqrt(own)
        # Each look costs a pass of the detector, so a pose that could not win gets none.
        most = OBJECT_DENSITY * shape.area(rotation_to_z(given.up))
        for index in np.flatnonzero(leads + FOR_OBJECTS * math.sqrt(most) > needed):
            objects[index] = confidence(shape.upright_in_metres(rivals[index]))
        leads += FOR_OBJECTS * np.sqrt(objects)

    best = int(leads.argmax())
    up, is_turned = axes[best], leads[best] > needed and (objects[best] >= 1 or not could_stand)
    if up != assumed and is_turned:
        logger.warning(
            f"{shape.name}: it shows that {up} is up, not {assumed}, so it is read as with "
            f"--up={up}. If that is wrong, give the axis with --up."
        )
    elif up != assumed and leads[best] > -TO_TURN:
        logger.warning(
            f"{shape.name}: taking {assumed} as up, though its shape fits {up} too. "
            f"Say which with --up={assumed} or --up={up}."
        )
    return (up, rivals[best]) if is_turned else (assumed, given)


def levelling(shape: Shape, stood: np.ndarray, pose: Pose) -> np.ndarray:
    """The rotation that levels a scan in this pose, once `stood` has put it on its axis."""
    if pose.low_surfaces < LEAST_FLOOR:
        return np.eye(3)
    up = stood @ pose.up
    tilt = math.acos(min(up[2], 1))
    # The floor's own plane is more exact than the normals that the pose comes from.
    roughly = rotation_to_z(up)
    floor = shape.floor(roughly @ stood)
    if floor is not None and floor.normal[2] > math.cos(2 * LEVEL):
        up = roughly.T @ floor.normal
        tilt = min(tilt, math.acos(min(up[2], 1)))  # both must show it
    width, depth, height = shape.extent(roughly @ stood)
    # Across a whole storey, even a slight tilt lifts one end off the floor.
    if tilt < LEVEL and (max(width, depth) * tilt < 0.3 * height or tilt < LEVEL / 10):
        return np.eye(3)
    logger.info(f"{shape.name}: levelled by {math.degrees(math.acos(min(up[2], 1))):.1f} degrees.")
    return rotation_to_z(up)
