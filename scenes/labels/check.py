"""The check that users' labels pass before any time is spent training on them."""

import logging
from collections.abc import Iterator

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
MAX_BOX_TO_SCAN = 3  # the ratio of their diagonals
_LISTED = 5


def check_labels(scenes: SceneSet) -> None:
    """Log the objects of each class, and refuse boxes that miss their points."""
    counts = np.zeros(len(scenes.classes), dtype=np.int64)
    misses: list[str] = []
    for name in scenes.names:
        scene = scenes.read(name)
        counts += np.bincount(scene.labels, minlength=len(counts))
        misses += _misses(scene, scenes.classes)

    logger.info(f"{len(scenes):,} scans, {counts.sum():,} objects")
    width = max(map(len, scenes.classes), default=0)
    for label, count, size in zip(scenes.classes, counts, scenes.mean_sizes, strict=True):
        usual = f", usually {' × '.join(f'{length:.3g}' for length in size)} m" if count else ""
        logger.info(f"  {label:<{width}} {count:>6,}{usual}")
    if scenes.scale != 1:
        logger.warning(
            f"The objects are {scenes.scale:g} times the size of furniture, and radii follow them. "
            "If instead the scans are not in metres, convert them with prepare.py --unit."
        )
    if absent := [label for label, count in zip(scenes.classes, counts, strict=True) if not count]:
        logger.warning(f"These scans have no objects of class {', '.join(absent)}.")

    if misses:
        for miss in misses[_LISTED:]:
            logger.warning(miss)
        more = f"; and {len(misses) - _LISTED} more, listed above" if misses[_LISTED:] else ""
        raise InputError(
            f"{len(misses)} of {counts.sum()} boxes miss their points: "
            f"{'; '.join(misses[:_LISTED])}{more}. Give labels and scans the same origin, axes "
            "and unit, or remove these boxes. prepare.py --dataset custom draws them."
        )


def _misses(scene: Scene, classes: tuple[str, ...]) -> list[str]:
    """Describe the boxes of a scene that cannot be right."""
    certain, doubtful = [], []
    extent = np.linalg.norm(np.ptp(scene.xyz, axis=0))
    for index, heights in enumerate(_heights_inside(scene)):
        box = scene.boxes[index]
        which = f"{scene.name} box {index + 1} ({classes[scene.labels[index]]})"
        if len(heights) == 0:
            certain.append(f"{which} is empty")
        elif (ratio := np.linalg.norm(box[3:6]) / extent) > MAX_BOX_TO_SCAN:
            certain.append(f"{which} is {ratio:.0f} times as large as the scan")
        elif heights.max() < FLOOR_SHARE * box[5] and box[5] > FLOOR_SHARE * box[3:5].max():
            doubtful.append(f"{which} has points only at its base")

    # One such box may be a hidden object. Most of a scan's are a shift.
    if doubtful and len(certain) + len(doubtful) > len(scene.boxes) / 2:
        return certain + doubtful
    for doubt in doubtful:
        logger.warning(f"{doubt}.")
    return certain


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
