"""The check that users' labels pass before any time is spent training on them."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from ...utils.boxes import contains
from ...utils.errors import InputError
from ..scene import Scene, SceneSet

logger = logging.getLogger(__name__)

# A tight box has its object's points on its faces, where rounding may put them outside.
MARGIN = 0.01  # of the box's diagonal
# A box of the wrong place often still stands on the floor, and holds a patch of it.
FLOOR_SHARE = 0.1  # of the box's height
# A box whose base was given as its centre has half of its height under the floor.
SUNK_SHARE = 0.4
FLOOR_THICKNESS = 0.05  # metres, for furniture
LEAST_ON_FLOOR = 0.03  # of a scan's points
MAX_BOX_TO_SCAN = 3  # the ratio of their diagonals
# Hidden objects are few and scattered. A wrong frame affects most of a scan, or much of a split.
MANY_BOXES = 3
MANY_OF_A_SCAN, MANY_OF_A_SPLIT = 0.5, 0.2
ROOM_HEIGHTS = (1.5, 6.0)  # metres
_LISTED = 5


class Miss(NamedTuple):
    """A box that does not fit its scan."""

    description: str
    is_certain: bool = False  # a hidden object could not explain it
    is_sunk: bool = False


def check_labels(*sets: SceneSet) -> None:
    """Log the objects of each class, and refuse labels of which many miss their points."""
    faults = [fault for scenes in sets if len(scenes) and (fault := _check(scenes))]
    if faults:
        raise InputError(f"{' '.join(faults)} prepare.py --dataset custom draws them.")


def _check(scenes: SceneSet) -> str | None:
    """Report on one split, and say why it cannot be used if it cannot."""
    counts = np.zeros(len(scenes.classes), dtype=np.int64)
    misses: list[Miss] = []
    heights, has_bad_scan = [], False
    for name in scenes.names:
        scene = scenes.read(name)
        counts += np.bincount(scene.labels, minlength=len(counts))
        heights.append(np.ptp(scene.xyz[:, 2]))
        own = list(_misses(scene, scenes.classes, scenes.scale))
        has_bad_scan |= _are_many(len(own), len(scene.boxes), MANY_OF_A_SCAN)
        misses += own
    _log_summary(scenes, counts, float(np.median(heights)))

    stops = (
        has_bad_scan
        or any(miss.is_certain for miss in misses)
        or _are_many(len(misses), counts.sum(), MANY_OF_A_SPLIT)
        or 0 < len(misses) == counts.sum()
    )
    for miss in misses[_LISTED if stops else 0 :]:
        logger.warning(f"{miss.description}.")
    if not stops:
        return None
    listed = "; ".join(miss.description for miss in misses[:_LISTED])
    more = f"; and {len(misses) - _LISTED} more, listed above" if misses[_LISTED:] else ""
    advice = "Give labels and scans the same origin, axes and unit, or remove these boxes."
    if sum(miss.is_sunk for miss in misses) > len(misses) / 2:
        advice = "A box's centre is its middle, not its base: raise each by half of its height."
    where = f"In {scenes.split}: " if scenes.split else ""
    return (
        f"{where}{len(misses)} of {counts.sum()} boxes miss their points: {listed}{more}. {advice}"
    )


def _are_many(count: int, total: int, share: float) -> bool:
    return count >= MANY_BOXES and count > share * total


def _log_summary(scenes: SceneSet, counts: np.ndarray, scan_height: float) -> None:
    split = f"{scenes.split}: " if scenes.split else ""
    logger.info(f"{split}{len(scenes):,} scans, {counts.sum():,} objects")
    width = max(map(len, scenes.classes), default=0)
    for label, count, size in zip(scenes.classes, counts, scenes.mean_sizes, strict=True):
        usual = f", usually {' × '.join(f'{length:.3g}' for length in size)} m" if count else ""
        logger.info(f"  {label:<{width}} {count:>6,}{usual}")
    if scenes.scale != 1:
        note = f"The objects are {scenes.scale:g} times the size of furniture, and radii follow."
        if ROOM_HEIGHTS[0] <= scan_height <= ROOM_HEIGHTS[1]:  # so the unit is not in doubt
            logger.info(note)
        else:
            logger.warning(
                f"{note} If instead the scans are not in metres, convert them with "
                "prepare.py --unit."
            )
    if absent := [label for label, count in zip(scenes.classes, counts, strict=True) if not count]:
        logger.warning(f"These scans have no objects of class {', '.join(absent)}.")


def _misses(scene: Scene, classes: tuple[str, ...], scale: float) -> Iterator[Miss]:
    extent = np.linalg.norm(np.ptp(scene.xyz, axis=0))
    floor = _floor_height(scene.xyz[:, 2], scale)
    for index, heights in enumerate(_heights_inside(scene)):
        box = scene.boxes[index]
        which = f"{scene.name} box {index + 1} ({classes[scene.labels[index]]})"
        base, height = box[2] - box[5] / 2, box[5]
        if len(heights) == 0:
            yield Miss(f"{which} is empty")
        elif (ratio := np.linalg.norm(box[3:6]) / extent) > MAX_BOX_TO_SCAN:
            yield Miss(f"{which} is {ratio:.0f} times as large as the scan", is_certain=True)
        elif height <= FLOOR_SHARE * box[3:5].max():
            continue  # A rug is rightly level with the floor.
        elif heights.max() < FLOOR_SHARE * height:
            yield Miss(f"{which} has points only at its base")
        elif min(floor - base, np.quantile(heights, 0.05)) > SUNK_SHARE * height:
            yield Miss(f"{which} is half under the floor", is_sunk=True)


def _floor_height(z: np.ndarray, scale: float) -> float:
    """Minus infinity for a view that shows no floor, since boxes rightly reach below its points."""
    lowest = float(np.quantile(z, 0.01))
    on_floor = abs(z - lowest) < FLOOR_THICKNESS * scale
    return lowest if on_floor.mean() > LEAST_ON_FLOOR else -np.inf


def _heights_inside(scene: Scene) -> Iterator[np.ndarray]:
    """For each box, how far above its base its points are."""
    xyz = scene.xyz[np.argsort(scene.xyz[:, 0])].astype(np.float64)
    x = np.ascontiguousarray(xyz[:, 0])
    for box in scene.boxes:
        diagonal = np.linalg.norm(box[3:6])
        grown = np.concatenate([box[:3], box[3:6] + 2 * MARGIN * diagonal, box[6:]])
        start, stop = np.searchsorted(x, (box[0] - diagonal, box[0] + diagonal))
        near = xyz[start:stop]
        inside = contains(torch.from_numpy(grown[None]), torch.from_numpy(near))[0].numpy()
        yield near[inside, 2] - (box[2] - box[5] / 2)
