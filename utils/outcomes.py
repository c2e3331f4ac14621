"""What became of each detection and each true object of a scene."""

from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .boxes import BoxSet
from .class_names import extended
from .colors import Color
from .metrics import Comparison, compare

POOR_IOU = 0.1
MARK_COLORS = {
    "found": Color.parse("#12925f"),
    "wrong class": Color.parse("#e08a00"),
    "false": Color.parse("#d6203c"),
    "missed": Color.parse("#2563eb"),
}
UNLABELLED_COLOR = Color.parse("#6b7280")  # for a detection that the labels say nothing about


class Outcome(IntEnum):
    FOUND = 0
    WRONG_CLASS = 1
    POOR_BOX = 2  # a detection and an object of one class overlap, but too little
    DUPLICATE = 3  # the detection fits an object that a better one has
    BACKGROUND = 4  # the detection lies on no object
    SCORED_TOO_LOW = 5  # the object's right detection is under the score threshold
    NEVER_FOUND = 6  # no detection fits the object, at any score

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


class Outcomes(NamedTuple):
    detections: np.ndarray  # (D,) of `Outcome`; it does not depend on the lower-scored detections
    objects: np.ndarray  # (M,) of `Outcome`
    object_of: np.ndarray  # (D,) the object that each detection's outcome is about, or -1
    detection_of: np.ndarray  # (M,) the detection that each object's outcome is about, or -1

    @property
    def detection_marks(self) -> list[str]:
        """Each is found, wrong class or false."""
        return _marks(self.detections, "false")

    @property
    def object_marks(self) -> list[str]:
        """Each is found, wrong class or missed."""
        return _marks(self.objects, "missed")


def _marks(outcomes: np.ndarray, otherwise: str) -> list[str]:
    return [Outcome(o).words if o <= Outcome.WRONG_CLASS else otherwise for o in outcomes.tolist()]


def mark(found: BoxSet, truth: BoxSet, iou: float = 0.25) -> Outcomes:
    """Match boxes in one frame as average precision does. Classes are matched by name."""
    classes = extended(found.classes, truth.classes)
    if found.scores is None:
        found = replace(found, scores=np.ones(len(found)))
    return outcomes_of(compare(found.with_classes(classes), truth.with_classes(classes)), iou)


def outcomes_of(scene: Comparison, iou: float, counted: np.ndarray | None = None) -> Outcomes:
    """`counted` is (D,): which detections pass their score threshold. None: all of them.

    An object that is not found is explained by the best-scored detection that fits it, counted or
    not. A threshold that keeps wrong names out would otherwise hide them.
    """
    counted = np.ones(len(scene.iou), bool) if counted is None else counted
    detections = np.select(
        [scene.hits(iou), scene.iou > iou, scene.other_iou > iou, scene.iou > POOR_IOU],
        [Outcome.FOUND, Outcome.DUPLICATE, Outcome.WRONG_CLASS, Outcome.POOR_BOX],
        Outcome.BACKGROUND,
    )
    object_of = np.where(detections == Outcome.WRONG_CLASS, scene.nearest_other, scene.nearest)
    object_of[detections == Outcome.BACKGROUND] = -1

    says = np.where((detections == Outcome.FOUND) & ~counted, Outcome.SCORED_TOO_LOW, detections)
    is_poor = says == Outcome.POOR_BOX
    rows = np.flatnonzero((detections <= Outcome.WRONG_CLASS) | (is_poor & counted))
    rows = rows[np.lexsort((-scene.scores[rows], is_poor[rows], says[rows] != Outcome.FOUND))]
    explained, first = np.unique(object_of[rows], return_index=True)
    objects = np.full(len(scene.true_labels), Outcome.NEVER_FOUND)
    detection_of = np.full(len(objects), -1)
    objects[explained], detection_of[explained] = says[rows[first]], rows[first]
    return Outcomes(detections, objects, object_of, detection_of)
