"""Average precision and recall, as the PASCAL VOC protocol defines them for all ranks."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .boxes import BoxSet
from .overlap import aabb_corners, shared_volumes, volumes

OUTCOMES = ("right", "duplicate", "wrong class", "poor box", "background", "missed")
POOR_IOU = 0.1


class Comparison(NamedTuple):
    """All that scoring needs to know of one scene: small, and the same at every threshold."""

    labels: np.ndarray  # (D,) of the detections
    scores: np.ndarray  # (D,)
    nearest: np.ndarray  # (D,) the true object of its class that each overlaps most
    iou: np.ndarray  # (D,) with that object; 0 if there is none
    nearest_other: np.ndarray  # (D,) the true object of another class that each overlaps most
    other_iou: np.ndarray  # (D,) with that object
    true_labels: np.ndarray  # (M,)

    def hits(self, threshold: float) -> np.ndarray:
        """(D,): an object goes to the best-scored of the detections that claim it."""
        claims = np.flatnonzero(self.iou > threshold)
        claims = claims[np.argsort(-self.scores[claims], kind="stable")]
        hits = np.zeros(len(self.iou), bool)
        hits[claims[np.unique(self.nearest[claims], return_index=True)[1]]] = True
        return hits

    def outcomes(self, threshold: float, cuts: np.ndarray) -> Counter[tuple[int, str]]:
        """Counts by class and outcome, for detections that score at least their class's cut."""
        counted, hits = self.scores >= cuts[self.labels], self.hits(threshold)
        tests = [hits, self.iou > threshold, self.other_iou > threshold, self.iou > POOR_IOU]
        kinds = np.select([test[counted] for test in tests], OUTCOMES[:4], "background")
        missed = np.delete(self.true_labels, self.nearest[hits & counted])
        found = zip(self.labels[counted].tolist(), kinds.tolist(), strict=True)
        return Counter([*found, *((label, "missed") for label in missed.tolist())])


class Curve(NamedTuple):
    """One class's precision and recall, at each distinct score from the highest down."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    objects: int

    @property
    def envelope(self) -> np.ndarray:
        """The best precision at each recall or beyond."""
        return np.maximum.accumulate(self.precision[::-1])[::-1]

    @property
    def average_precision(self) -> float:
        return float((np.diff(self.recall, prepend=0) * self.envelope).sum())

    @property
    def final_recall(self) -> float:
        return float(self.recall.max(initial=0))

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.precision * self.recall / (self.precision + self.recall).clip(1e-12)


def compare(found: BoxSet, truth: BoxSet) -> Comparison:
    assert found.scores is not None
    # Per-class proposals repeat each box once a class, side by side.
    fresh = np.diff(found.boxes, axis=0, prepend=np.nan).any(axis=1)
    box = fresh.cumsum() - 1  # (D,) each detection's row of `iou`
    # The last column is there to fall back on, for a detection with no object of its class.
    iou = np.pad(pairwise_iou(found.boxes[fresh], truth.boxes), ((0, 0), (0, 1)))
    true_labels = np.append(truth.class_ids, -1)

    nearest = np.full(len(box), len(truth.class_ids), np.int32)
    classes = np.unique(truth.class_ids)
    for rows, columns in zip(
        _rows_by_label(found.class_ids, classes),
        _rows_by_label(truth.class_ids, classes),
        strict=True,
    ):
        nearest[rows] = columns[iou[np.ix_(box[rows], columns)].argmax(axis=1)]

    # The best overlap with another class is a box's best of all, unless that is with its own.
    best = iou.argmax(axis=1)
    runner_up = np.where(true_labels != true_labels[best, None], iou, -1).argmax(axis=1)
    other = np.where(found.class_ids == true_labels[best][box], runner_up[box], best[box])
    return Comparison(
        labels=found.class_ids,
        scores=found.scores,
        nearest=nearest,
        iou=iou[box, nearest],
        nearest_other=other.astype(np.int32),
        other_iou=iou[box, other].astype(np.float32),
        true_labels=truth.class_ids,
    )


def pairwise_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(A, B), in float64. Only pairs whose bounds meet are worked out."""
    (low_a, high_a), (low_b, high_b) = aabb_corners(a), aabb_corners(b)
    meet = (low_a[..., None] < high_b[:, None]) & (low_b[:, None] < high_a[..., None])
    rows, columns = (meet[0] & meet[1] & meet[2]).nonzero()
    first, second = a[rows].astype(np.float64), b[columns].astype(np.float64)
    sizes = volumes(first), volumes(second)
    # Rounding must not take the result above 1.
    shared = np.minimum(shared_volumes(first, second), np.minimum(*sizes))
    iou = np.zeros((len(a), len(b)))
    iou[rows, columns] = shared / np.maximum(sizes[0] + sizes[1] - shared, 1e-30)
    return iou


def class_curves(scenes: Sequence[Comparison], threshold: float) -> dict[int, Curve]:
    """A curve for each class that has true objects."""
    labels = np.concatenate([scene.labels for scene in scenes])
    scores = np.concatenate([scene.scores for scene in scenes])
    hits = np.concatenate([scene.hits(threshold) for scene in scenes])
    objects = np.bincount(np.concatenate([scene.true_labels for scene in scenes]))
    classes = np.flatnonzero(objects)
    return {
        int(label): _curve(scores[rows], hits[rows], int(objects[label]))
        for label, rows in zip(classes, _rows_by_label(labels, classes), strict=True)
    }


def _rows_by_label(labels: np.ndarray, classes: np.ndarray) -> list[np.ndarray]:
    """For each of `classes`, the rows that have it, in order. One sort serves them all."""
    order = np.argsort(labels, kind="stable")
    starts, stops = np.searchsorted(labels[order], [classes, classes + 1])
    return [order[start:stop] for start, stop in zip(starts, stops, strict=True)]


def _curve(scores: np.ndarray, hits: np.ndarray, objects: int) -> Curve:
    order = np.argsort(-scores)
    scores, found = scores[order], hits[order].cumsum()
    # Tied detections enter together, so their order cannot matter.
    last = np.flatnonzero(np.diff(scores, append=-np.inf))
    return Curve(scores[last], found[last] / (last + 1), found[last] / objects, objects)
