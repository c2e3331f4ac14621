"""Boxes for the objects in a scan, drawn by the conventions of ScanNet and SUN RGB-D."""

import math

import numpy as np

from ..scenes.scene import Scene
from .furnished import FurnishedRoom
from .item import Pose
from .jit import kernel
from .scanner import Scan

FEWEST_POINTS = 20
LEAST_SEEN = 0.08  # of an object's outline, from its best side
# Real labels spill from a flat object onto its wall, so no box is as thin as a door.
THINNEST, THINNEST_SHARE = 0.02, 0.07  # in metres, plus a share of the longest side


def annotate(name: str, room: FurnishedRoom, scan: Scan) -> Scene:
    """A scanned room's boxes enclose the points seen; a single view's cover whole objects."""
    origin = scan.origin
    poses = _moved(np.array([Pose(yaw=-origin.yaw)]), room.poses[:, :3] - origin[:3])
    poses[:, 3] += room.poses[:, 3]
    counts = np.zeros(len(poses), np.int64)
    low, high = np.full((len(poses), 3), 1e6), np.full((len(poses), 3), -1e6)
    cos, sin = np.cos(poses[:, 3]), np.sin(poses[:, 3])
    _extents(scan.xyz, scan.objects, poses, cos, sin, counts, low, high)

    whole_low, whole_high = room.extents
    whole = whole_high - whole_low
    seen = _largest_face(np.minimum(high - low, whole))
    boxed = (counts >= FEWEST_POINTS) & (seen >= LEAST_SEEN * _largest_face(whole))
    if scan.single_view:
        # The scan is slightly tilted, so an object's level comes partly from its points.
        shift = np.maximum(high - whole_high, 0) + np.minimum(low - whole_low, 0)
        low, high = np.minimum(whole_low + shift, low), np.maximum(whole_high + shift, high)
    centers, sizes = _moved(poses, (low + high) / 2), high - low
    sizes = np.maximum(sizes, THINNEST + THINNEST_SHARE * sizes.max(axis=1, keepdims=True))
    yaws = (centers[:, 3:] + math.pi) % math.tau - math.pi
    rows = np.append(-1, np.where(boxed, boxed.cumsum() - 1, -1))  # the first is for no object
    return Scene(
        name=name,
        xyz=scan.xyz,
        boxes=np.hstack([centers[:, :3], sizes, yaws])[boxed],
        labels=room.labels[boxed],
        instances=rows.take(scan.objects + 1),
    )


def _moved(poses: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """`Pose.moved` for arrays of poses (O, 4) and offsets (O, 3)."""
    (x, y, z), cos, sin = offsets.T, np.cos(poses[:, 3]), np.sin(poses[:, 3])
    return poses + np.column_stack([x * cos - y * sin, x * sin + y * cos, z, np.zeros(len(z))])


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
