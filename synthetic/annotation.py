"""Boxes for the objects in a scan, drawn by the conventions of ScanNet and SUN RGB-D."""

import math

import numpy as np

from ..scenes.scene import Scene
from .classes import HAS_FRONT
from .furnished import FurnishedRoom
from .jit import kernel
from .scanner import Scan

FEWEST_POINTS = 12
LEAST_SEEN = 0.05  # of an object's outline, from its best side
# Real labels spill from a flat object onto its wall, so no box is as thin as a door.
THINNEST, THINNEST_SHARE = 0.02, 0.07  # in metres, plus a share of the longest side


def annotate(name: str, room: FurnishedRoom, scan: Scan) -> Scene:
    """A scanned room's boxes enclose the points seen; a single view's cover whole objects.

    An object that shows too little to be recognised gets no box, and its points are ignored.
    """
    poses = np.column_stack(
        [
            (room.poses[:, :3] - scan.origin[:3]) @ scan.rotation.T,
            room.poses[:, 3] - scan.origin.yaw,
        ]
    )
    counts = np.zeros(len(poses), np.int64)
    low, high = np.full((len(poses), 3), 1e6), np.full((len(poses), 3), -1e6)
    cos, sin = np.cos(poses[:, 3]), np.sin(poses[:, 3])
    _extents(scan.xyz, scan.objects, poses, cos, sin, counts, low, high)

    whole = room.extents[1] - room.extents[0]
    seen = _largest_face(np.minimum(high - low, whole))
    boxed = (counts >= FEWEST_POINTS) & (seen >= LEAST_SEEN * _largest_face(whole))
    if scan.single_view:
        middles = _moved(room.poses, room.extents.mean(axis=0))
        centers, sizes = (middles - scan.origin[:3]) @ scan.rotation.T, whole
    else:
        centers, sizes = _moved(poses, (low + high) / 2), high - low
    sizes = np.maximum(sizes, THINNEST + THINNEST_SHARE * sizes.max(axis=1, keepdims=True))
    yaws, fronts = (poses[:, 3] + [[math.pi], [1.5 * math.pi]]) % math.tau - math.pi
    rows = np.append(-1, np.where(boxed, boxed.cumsum() - 1, -1))  # the first is for no object
    instances = rows.take(scan.objects + 1)
    return Scene(
        name=name,
        xyz=scan.xyz,
        boxes=np.column_stack([centers, sizes, yaws])[boxed],
        labels=room.labels[boxed],
        facing=np.where(HAS_FRONT[room.labels], fronts, np.nan)[boxed],
        instances=instances,
        ignored=(scan.objects >= 0) & (instances < 0),
    )


def _moved(poses: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The points (O, 3) at these offsets (O, 3) along the axes of poses (O, 4)."""
    (x, y, z), cos, sin = offsets.T, np.cos(poses[:, 3]), np.sin(poses[:, 3])
    return poses[:, :3] + np.column_stack([x * cos - y * sin, x * sin + y * cos, z])


def _largest_face(sizes: np.ndarray) -> np.ndarray:
    """An object's thinnest side says little: noise alone fills a picture's depth."""
    return np.sort(sizes)[:, 1:].prod(axis=1)


@kernel
def _extents(
    xyz: np.ndarray,  # (N, 3)
    objects: np.ndarray,  # (N,)
    poses: np.ndarray,  # (O, 4)
    cos: np.ndarray,  # (O,), of their yaws
    sin: np.ndarray,
    counts: np.ndarray,  # (O,)
    low: np.ndarray,  # (O, 3)
    high: np.ndarray,  # (O, 3)
) -> None:
    """Count each object's points, and find their lowest and highest along its own axes."""
    for n in range(len(xyz)):
        if objects[n] < 0:
            continue
        i = np.uint64(objects[n])
        x, y, z = xyz[n, 0] - poses[i, 0], xyz[n, 1] - poses[i, 1], xyz[n, 2] - poses[i, 2]
        counts[i] += 1
        for k, value in enumerate((x * cos[i] + y * sin[i], y * cos[i] - x * sin[i], z)):
            low[i, k], high[i, k] = min(low[i, k], value), max(high[i, k], value)
