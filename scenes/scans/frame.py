"""The transform from a scan's own frame to metres with z up, and the checks on what was assumed."""

import logging
import math
from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np

from ...utils.errors import InputError
from .options import AXES, METRES, ScanOptions, Up
from .planes import find_patches
from .sampling import half_surface, sample, span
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
BY_CHANCE = 1.0  # sure objects, which it may see in any pose
TO_TURN = 1.0
FURNISHED = 5.0  # sure objects, which is more than a room shows on its side or upside down
OBJECT_DENSITY = 0.2  # sure objects for each square metre of `Shape.area`, in a crowded room

# How many objects a detector is sure of, once a (3, 3) matrix has turned and scaled the scan.
Confidence = Callable[[np.ndarray], float]


class Shape:
    """What the checks ask about a scan. Its planes are found only if a question needs them."""

    def __init__(self, xyz: np.ndarray, metres: float | None, scale: float, name: str) -> None:
        """`metres` is the length of one unit, if anything states it."""
        self.xyz, self.metres, self.scale, self.name = xyz, metres, scale, name
        self.axes = sample(xyz, 2048)
        self._is_level: dict[Up, bool] = {}
        self._extents: dict[bytes, np.ndarray] = {}

    @cached_property
    def poses(self) -> list[Pose]:
        return poses(find_patches(self.xyz))

    def pose_along(self, axis: Up) -> Pose:
        return max(self.poses, key=lambda pose: odds(pose, axis, axis))

    def extent(self, rotation: np.ndarray) -> np.ndarray:
        if (key := rotation.tobytes()) not in self._extents:
            low, high = span(rotation @ self.axes)
            self._extents[key] = high - low
        return self._extents[key]

    def likely_metres(self, height: float) -> float:
        return self.metres or METRES[likely_unit(height / self.scale)]

    def upright_in_metres(self, pose: Pose) -> np.ndarray:
        return self.likely_metres(pose.height) * rotation_to_z(pose.up)

    def area(self, rotation: np.ndarray) -> float:
        """Of the floor and two walls of its bounding box, in square metres at furniture's scale."""
        extent = self.extent(rotation)
        return half_surface(extent * (self.likely_metres(extent[2]) / self.scale))

    def floor(self, rotation: np.ndarray) -> FloorPlane | None:
        factor = self.likely_metres(self.extent(rotation)[2]) / self.scale
        count = int(min(max(FLOOR_DENSITY * self.area(rotation), 4000), 200_000))
        return floor_plane(factor * rotation @ sample(self.xyz, count))

    def is_level(self, up: Up) -> bool:
        if up not in self._is_level:
            floor = self.floor(stood(up))
            self._is_level[up] = floor is not None and floor.is_level
        return self._is_level[up]

    def levelling(self, up: Up, pose: Pose | None) -> np.ndarray | None:
        """The rotation that levels it, once it is stood on this axis, if it needs one."""
        return (
            None if self.is_level(up) else levelling(self, stood(up), pose or self.pose_along(up))
        )


@cache
def stood(up: Up) -> np.ndarray:
    return rotation_to_z(np.array(AXES[up]))


def as_transform(rotation: np.ndarray, metres: float) -> np.ndarray | None:
    """The (4, 4) matrix that turns and scales, or None if it would change nothing."""
    transform = np.eye(4)
    transform[:3, :3] = metres * rotation
    return None if np.array_equal(transform, np.eye(4)) else transform


def find_transform(
    shape: Shape, options: ScanOptions, up: Up, confidence: Confidence | None
) -> np.ndarray | None:
    """`up` is assumed, unless the options give it."""
    pose = None
    if shape.metres is None:
        check_for_a_miniature(shape, confidence)
    if options.up is None and not (
        shape.is_level(up) and is_plainly_upright(stood(up) @ shape.axes)
    ):
        up, pose = choose_up(shape, up, confidence)
    rotation = stood(up)
    if options.level and (turn := shape.levelling(up, pose)) is not None:
        logger.info(f"{shape.name}: levelled by {math.degrees(math.acos(turn[2, 2])):.1f} degrees.")
        rotation = turn @ rotation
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


def choose_up(shape: Shape, assumed: Up, confidence: Confidence | None) -> tuple[Up, Pose]:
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
    has_floor = given.floor >= LEAST_FLOOR and given.tilt_from(assumed) < 3 * LEVEL
    has_floor |= shape.is_level(assumed)
    height = given.height * shape.likely_metres(given.height)
    could_stand = has_floor and height < TALL_ROOM * shape.scale
    needed = TO_TURN + FOR_STANDING * could_stand

    objects = np.zeros(len(rivals))
    is_settled = could_stand and leads.max() < -FOR_STANDING
    if confidence is not None and not is_settled:
        # Exactly as it will be if it stays so, which lets a detector keep what it finds.
        turn = shape.levelling(assumed, given)
        rotation = stood(assumed) if turn is None else turn @ stood(assumed)
        own = confidence(shape.likely_metres(given.height) * rotation)
        if own >= FURNISHED:
            return assumed, given
        leads -= for_objects(own)
        # Each verdict costs a pass of the detector, so a pose that could not win gets none.
        most = for_objects(OBJECT_DENSITY * shape.area(rotation_to_z(given.up)))
        to_beat = needed
        for index in np.argsort(-leads):
            if leads[index] + most > to_beat:
                objects[index] = confidence(shape.upright_in_metres(rivals[index]))
            leads[index] += for_objects(objects[index])
            to_beat = max(to_beat, leads[index])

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


def for_objects(count: float) -> float:
    """The evidence in so many sure objects. One faint detection is next to none."""
    return FOR_OBJECTS * math.sqrt(count + BY_CHANCE)


def levelling(shape: Shape, on_axis: np.ndarray, pose: Pose) -> np.ndarray | None:
    """The rotation that levels a scan in this pose, once `on_axis` has put it on its axis."""
    if pose.low_surfaces < LEAST_FLOOR:
        return None
    up = on_axis @ pose.up
    tilt = math.acos(min(up[2], 1))
    # The floor's own plane is more exact than the normals that the pose comes from.
    roughly = rotation_to_z(up)
    floor = shape.floor(roughly @ on_axis)
    if floor is not None and floor.normal[2] > math.cos(2 * LEVEL):
        up = roughly.T @ floor.normal
        tilt = min(tilt, math.acos(min(up[2], 1)))  # both must show it
    width, depth, height = shape.extent(roughly @ on_axis)
    # Across a whole storey, even a slight tilt lifts one end off the floor.
    if tilt < LEVEL and (max(width, depth) * tilt < 0.3 * height or tilt < LEVEL / 10):
        return None
    return rotation_to_z(up)
