"""How well and how fast each object's points are found, in the bundled detector's boxes.

    python benchmarks/instances.py [quality] [speed]

A true object is scored by the IoU of its points with those of the detection whose box overlaps
its own most, by above 0.25. ScanNet's scene0609_02 is used where VOTELAB_SAMPLES has it.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from harness import header, milliseconds, rooms, row, run_sections, samples

from votelab import synthetic
from votelab.engine import Detector, ScanOptions
from votelab.scenes.instances import assign_points
from votelab.utils.boxes import contains
from votelab.utils.metrics import pairwise_iou

SIMULATED_ROOMS = 40
AS_IT_IS = ScanOptions(up="z", unit="m", level=False)


class Room(NamedTuple):
    xyz: np.ndarray
    instances: np.ndarray  # (N,) rows of the boxes, or negative
    boxes: np.ndarray


def simulated() -> list[Room]:
    scenes = map(synthetic.simulate_room, range(1, 2 * SIMULATED_ROOMS, 2))
    return [Room(s.xyz, s.instances, s.boxes) for s in scenes if s.instances is not None]


def real() -> list[Room]:
    if (folder := samples()) is None:
        return []
    vertices, numbers, classes, boxes = (
        np.load(folder / f"scannet_prepared/scene0609_02_{part}.npy")
        for part in ("vert", "ins_label", "sem_label", "bbox")
    )
    # The boxes are in the order of their instances' numbers.
    objects = np.unique(numbers[np.isin(classes, boxes[:, 6])])
    instances = np.where(np.isin(numbers, objects), np.searchsorted(objects, numbers), -1)
    return [Room(vertices[:, :3], instances, boxes * [1, 1, 1, 1, 1, 1, 0])]


def cropped(xyz: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Each point goes to the smallest box that holds it."""
    order = np.argsort(boxes[:, 3:6].prod(axis=1))
    inside = contains(torch.tensor(boxes[order]), torch.tensor(xyz, dtype=torch.float64)).numpy()
    return np.where(inside.any(axis=0), order[inside.argmax(axis=0)], -1)


def mask_ious(room: Room, boxes: np.ndarray, method: Callable[..., np.ndarray]) -> list[float]:
    """For each true object; NaN if it was not detected."""
    if not len(boxes):
        return [np.nan] * len(room.boxes)
    instances, ious = method(room.xyz, boxes), []
    for number, overlaps in enumerate(pairwise_iou(room.boxes, boxes)):
        true, ours = room.instances == number, instances == overlaps.argmax()
        ious.append((true & ours).sum() / (true | ours).sum() if overlaps.max() > 0.25 else np.nan)
    return ious


def quality(_: Path) -> None:
    detector = Detector.load()
    header("Rooms", "Method", "Objects detected", "Their median mask IoU", "With the missed as 0")
    for name, scenes in (("simulated", simulated()), ("scene0609_02", real())):
        found = [detector(room.xyz, AS_IT_IS).boxes for room in scenes]
        for method in (cropped, assign_points) if scenes else ():
            ious = np.concatenate(list(map(partial(mask_ious, method=method), scenes, found)))
            detected = f"{np.isfinite(ious).sum()} of {len(ious)}"
            row(name, method.__name__, detected, np.nanmedian(ious), np.median(np.nan_to_num(ious)))


def speed(_: Path) -> None:
    detector = Detector.load()
    header("Room", "Copies", "Points", "Boxes", "ms")
    for name, xyz in rooms().items():
        boxes, step = detector(xyz, AS_IT_IS).boxes, np.ptp(xyz, axis=0) + 0.3
        for side in (1, 3, 10):
            shifts = [step * (x, y, 0) for x in range(side) for y in range(side)]
            points = np.concatenate([xyz + shift for shift in shifts])
            copies = np.concatenate([boxes + np.pad(shift, (0, 4)) for shift in shifts])
            time = milliseconds(partial(assign_points, points, copies), max(1, 15 // side))
            row(name, side**2, f"{len(points):,}", len(copies), time)


if __name__ == "__main__":
    run_sections([quality, speed])
