"""A furnished room as a few arrays, which many captures can share."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from .classes import CLASSES
from .floor_plan import FloorPlan
from .item import CENTER, HALF, LOSS, PITCH, YAW, Item
from .jit import kernel


class FurnishedRoom(NamedTuple):
    """All that scanning and annotation read. An object is an item with a class."""

    plan: FloorPlan
    parts: np.ndarray  # (P, 16), in the room's frame
    part_items: np.ndarray  # (P,), the item that each part belongs to
    part_objects: np.ndarray  # (P,), its object, or -1
    labels: np.ndarray  # (O,), each object's class
    poses: np.ndarray  # (O, 4): x, y, z, yaw
    extents: np.ndarray  # (2, O, 3), the lowest and highest corner along the object's own axes
    targets: np.ndarray  # (T, 3), the points that a person would aim a camera at


def pack(plan: FloorPlan, items: list[Item]) -> FurnishedRoom:
    values = chain.from_iterable(chain.from_iterable(item.parts for item in items))
    parts = np.fromiter(values, float).reshape(-1, LOSS + 1).copy()  # without fromiter's slack
    part_items = np.arange(len(items), dtype=np.int32).repeat([len(item.parts) for item in items])
    poses = np.fromiter(chain.from_iterable(item.pose for item in items), float).reshape(-1, 4)
    extents = np.full((2, len(items), 3), [[[1e6]], [[-1e6]]])
    _measure_and_place(parts, part_items, poses, extents)
    labelled = np.array([item.label is not None for item in items])
    return FurnishedRoom(
        plan=FloorPlan(plan.outline, plan.taken),  # without a Room's walls and items
        parts=parts,
        part_items=part_items,
        part_objects=np.where(labelled, labelled.cumsum(dtype=np.int32) - 1, -1)[part_items],
        labels=np.array([CLASSES.index(item.label) for item in items if item.label], np.int64),
        poses=poses[labelled],
        extents=extents[:, labelled],
        targets=np.array([(*item.pose[:2], item.pose.z + item.h / 2) for item in _targets(items)]),
    )


def _targets(items: list[Item]) -> list[Item]:
    """The furniture, each piece named the more often the larger it is."""
    found = [item for item in items if item.label and item.d > 0.33 and item.pose.z < 0.3]
    return [item for item in found for _ in range(1 + int(min(2.5, item.w * item.d) * 3))] or items


@kernel
def _measure_and_place(
    parts: np.ndarray, part_items: np.ndarray, poses: np.ndarray, extents: np.ndarray
) -> None:
    """Widen each item's extents around its parts, then move them from its frame to the room's."""
    for p in range(len(parts)):
        part, i = parts[p], part_items[p]
        level, lift = abs(math.cos(part[PITCH])), abs(math.sin(part[PITCH]))
        w, d, h = part[HALF], part[HALF + 1], part[HALF + 2]
        d, h = d * level + h * lift, d * lift + h * level
        cos, sin = abs(math.cos(part[YAW])), abs(math.sin(part[YAW]))
        for k, half in enumerate((w * cos + d * sin, w * sin + d * cos, h)):
            extents[0, i, k] = min(extents[0, i, k], part[CENTER + k] - half)
            extents[1, i, k] = max(extents[1, i, k], part[CENTER + k] + half)

        x, y = part[CENTER], part[CENTER + 1]
        cos, sin = math.cos(poses[i, 3]), math.sin(poses[i, 3])
        part[CENTER] = poses[i, 0] + x * cos - y * sin
        part[CENTER + 1] = poses[i, 1] + x * sin + y * cos
        part[CENTER + 2] += poses[i, 2]
        part[YAW] += poses[i, 3]
