"""Boxes for the objects in a scan, drawn by the conventions of ScanNet and SUN RGB-D."""

import math

import numpy as np

from ..scenes.scene import Scene
from .classes import CLASSES
from .item import Item
from .room import kernel
from .scanner import Scan

FEWEST_POINTS = 20
LEAST_SEEN = 0.08  # of an object's outline, from its best side
# Real labels spill from a flat object onto its wall, so no box is as thin as a door.
THINNEST, THINNEST_SHARE = 0.02, 0.07  # in metres, plus a share of the longest side


def annotate(name: str, items: list[Item], scan: Scan) -> Scene:
    """A scanned room's boxes enclose the points seen; a single view's cover whole objects."""
    poses = [item.pose.seen_from(scan.origin) for item in items]
    counts, lows, highs = _extents(scan.xyz, scan.owners, np.array(poses))
    boxes: list[tuple[float, ...]] = []
    labels, rows = [], np.full(len(items) + 1, -1)  # the last row is for points of no item
    for index, item in enumerate(items):
        if item.label is None or counts[index] < FEWEST_POINTS:
            continue
        low, high = lows[index], highs[index]
        whole_low, whole_high = _whole(np.array(item.parts))
        whole = whole_high - whole_low
        # An object's thinnest side says little: noise alone fills a picture's depth.
        seen = np.minimum(high - low, whole)
        if np.sort(seen)[1:].prod() < LEAST_SEEN * np.sort(whole)[1:].prod():
            continue
        if scan.single_view:
            # The scan is slightly tilted, so an object's level comes partly from its points.
            shift = np.maximum(high - whole_high, 0) + np.minimum(low - whole_low, 0)
            low, high = np.minimum(whole_low + shift, low), np.maximum(whole_high + shift, high)
        center = poses[index].moved(*(low + high) / 2)
        yaw = (center.yaw + math.pi) % math.tau - math.pi
        rows[index] = len(boxes)
        size = high - low
        boxes.append((*center[:3], *size.clip(min=THINNEST + THINNEST_SHARE * size.max()), yaw))
        labels.append(CLASSES.index(item.label))
    return Scene(
        name=name,
        xyz=scan.xyz,
        boxes=np.array(boxes, np.float64).reshape(-1, 7),
        labels=np.array(labels, np.int64),
        instances=rows[scan.owners],
    )


@kernel
def _extents(xyz: np.ndarray, owners: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each item's count of points (I,), and their lowest and highest (I, 3) along its own axes."""
    counts = np.zeros(len(poses), np.int64)
    low, high = np.full((len(poses), 3), 1e6), np.full((len(poses), 3), -1e6)
    cos, sin = np.cos(poses[:, 3]), np.sin(poses[:, 3])
    for n, i in enumerate(owners):
        if i < 0:
            continue
        x, y, z = xyz[n, 0] - poses[i, 0], xyz[n, 1] - poses[i, 1], xyz[n, 2] - poses[i, 2]
        counts[i] += 1
        for k, value in enumerate((x * cos[i] + y * sin[i], y * cos[i] - x * sin[i], z)):
            low[i, k], high[i, k] = min(low[i, k], value), max(high[i, k], value)
    return counts, low, high


@kernel
def _whole(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest corner (3,) of an item's parts."""
    low, high = np.full(3, 1e6), np.full(3, -1e6)
    for part in parts:
        w, d, h, yaw, pitch = part[3:8]
        level, lift = abs(math.cos(pitch)), abs(math.sin(pitch))
        d, h = d * level + h * lift, d * lift + h * level
        cos, sin = abs(math.cos(yaw)), abs(math.sin(yaw))
        for k, half in enumerate((w * cos + d * sin, w * sin + d * cos, h)):
            low[k], high[k] = min(low[k], part[k] - half), max(high[k], part[k] + half)
    return low, high
