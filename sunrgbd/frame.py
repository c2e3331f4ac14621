"""One SUN RGB-D frame: its depth pixels as upright points, and its labels as boxes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..scenes.prepared import Versions
from ..scenes.scene import Scene
from ..utils.boxes import wrap_angle
from ..utils.errors import InputError
from .benchmark import CLASSES

POINTS_PER_FRAME = 50_000
MAX_DEPTH = 8.0  # metres; the toolbox keeps farther pixels, at this depth


class Label(NamedTuple):
    """An object as the data set states it."""

    name: str
    centroid: np.ndarray  # (3,)
    coeffs: np.ndarray  # (3,) half sizes; the second lies along the orientation
    orientation: np.ndarray  # (2+,) a unit vector


def choose_points(name: str, count: int) -> np.ndarray:
    """Which of a frame's points are stored. The same frame always gives the same draw."""
    if count == 0:
        raise InputError("Its depth image has no measurements. Download it again.")
    rng = np.random.default_rng(int(name))
    return rng.choice(count, POINTS_PER_FRAME, replace=count < POINTS_PER_FRAME)


def upright_points(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, camera: np.ndarray, tilt: np.ndarray
) -> np.ndarray:
    """(N, 3) points, x right, y forward and z up, from N uint16 depth pixels."""
    millimetres = (values >> 3) | (values << 13)  # stored rotated by three bits
    depth = np.minimum(millimetres / 1000, MAX_DEPTH)
    # The camera matrix is MATLAB's, for pixels counted from 1.
    right = (columns + 1 - camera[0, 2]) * depth / camera[0, 0]
    down = (rows + 1 - camera[1, 2]) * depth / camera[1, 1]
    return np.column_stack([right, down, depth]) @ camera_to_upright(tilt)[:3, :3].T


def camera_to_upright(tilt: np.ndarray) -> np.ndarray:
    """(4, 4), from the camera's frame, in which x is right, y down and z forward."""
    transform = np.eye(4)
    transform[:3, :3] = tilt @ np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    return transform


def labelled(
    name: str,
    xyz: np.ndarray,
    colors: np.ndarray,
    versions: Mapping[str, Sequence[Label]],
    transform: np.ndarray | None = None,
) -> Versions:
    """The frame under each version of its labels, with the objects of the detected classes."""
    xyz = xyz.astype(np.float32)
    if not np.isfinite(xyz).all():
        raise InputError("It has points that are not finite. Download it again.")
    scenes: dict[str | None, Scene] = {}
    for version, objects in versions.items():
        kept = [label for label in objects if label.name in CLASSES]
        scenes[version] = Scene(
            name=name,
            xyz=xyz,
            colors=colors,
            boxes=np.array([_box(label) for label in kept]).reshape(-1, 7),
            labels=np.array([CLASSES.index(label.name) for label in kept], dtype=np.int64),
            transform=transform,
        )
    return scenes


def _box(label: Label) -> list[float]:
    # Whole numbers can come from a MAT file as uint8, which doubling would overflow.
    centroid, coeffs, orientation = (np.asarray(field, np.float64) for field in label[1:])
    width, length, height = 2 * abs(coeffs)
    x, y, z = centroid
    box = [x, y, z, length, width, height, wrap_angle(math.atan2(orientation[1], orientation[0]))]
    if not np.isfinite(box).all():
        raise InputError(f"Its {label.name} has numbers that are not finite. Mend the label.")
    return box
