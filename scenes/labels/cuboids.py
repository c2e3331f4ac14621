"""Between upright boxes and the cuboids that other tools draw in a scan file's own coordinates."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...utils.boxes import BoxSet, wrap_angle
from ...utils.errors import InputError
from ...utils.transforms import transformed

logger = logging.getLogger(__name__)

_NOTICEABLE_TILT = 1.0  # degrees


class Cuboid(NamedTuple):
    """A labelled box at any angle."""

    label: str
    center: np.ndarray  # (3,)
    edges: np.ndarray  # (3, 3), a row each for length, width and height
    where: str = ""  # its file and its place there, for messages


def upright_boxes(cuboids: Sequence[Cuboid], frame: np.ndarray) -> BoxSet:
    """The upright boxes around cuboids, once `frame` (4, 4) has taken them to metres with z up."""
    boxes = [
        [*transformed(center, frame), *_upright(edges @ frame[:3, :3].T, where)]
        for _, center, edges, where in cuboids
    ]
    labels = [cuboid.label for cuboid in cuboids]
    return BoxSet.named(np.array(boxes).reshape(-1, 7), labels, transform=frame)


def cuboids_of(found: BoxSet) -> list[Cuboid]:
    """The boxes in their scan's own coordinates and unit."""
    back = np.eye(4) if found.transform is None else np.linalg.inv(found.transform)
    return [
        Cuboid(
            box.label,
            transformed(box.center, back),
            box.size[:, None] * _axes(box.yaw) @ back[:3, :3].T,
        )
        for box in found
    ]


def _axes(yaw: float) -> np.ndarray:
    """(3, 3), a row each for the directions of an upright box's length, width and height."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def _upright(edges: np.ndarray, where: str) -> list[float]:
    """Size and yaw of the upright box that encloses a cuboid."""
    lengths = np.linalg.norm(edges, axis=1)
    if not lengths.all():
        raise InputError(f"{where} has a side of length 0. Resize or remove it.")
    steepness = abs(edges[:, 2]) / lengths
    tilt = math.degrees(math.acos(min(steepness.max(), 1.0)))
    if tilt > _NOTICEABLE_TILT:
        logger.warning(
            f"{where} is tilted by {tilt:.0f}°, so the upright box around it is used. "
            "If the scan is not z up, prepare it with --up."
        )
    heading = edges[1 if steepness.argmax() == 0 else 0]
    yaw = math.atan2(heading[1], heading[0])
    size = abs(edges @ _axes(yaw).T).sum(axis=0)
    return [*size, wrap_angle(yaw)]
