"""Average precision and recall, as the PASCAL VOC protocol defines them for all ranks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .boxes import BoxSet
from .overlap import aabb_corners, shared_volumes, volumes


class Comparison(NamedTuple):
    """All that scoring needs to know of one scene: small, and the same at every threshold."""

    labels: np.ndarray  # (D,) of the detections
    scores: np.ndarray  # (D,)
    box: np.ndarray  # (D,) which of the distinct boxes each has, counted from 0
    nearest: np.ndarray  # (D,) the true object of its class that each overlaps most
    iou: np.ndarray  # (D,) with that object; 0 if there is none
    nearest_other: np.ndarray  # (D,) the true object of another class that each overlaps most
    other_iou: np.ndarray  # (D,) with that object
    true_labels: np.ndarray  # (M,)

    def take(self, rows: np.ndarray) -> "Comparison":
        """Only some of the detections. Every field but the last has a row for each."""
        return self._replace(**{name: getattr(self, name)[rows] for name in self._fields[:-1]})

    def hits(self, threshold: float) -> np.ndarray:
        """(D,): an object goes to the best-scored of the detections that claim it."""
        claims = np.flatnonzero(self.iou > threshold)
        claims = claims[np.argsort(-self.scores[claims], kind="stable")]
        hits = np.zeros(len(self.iou), bool)
        hits[claims[np.unique(self.nearest[claims], return_index=True)[1]]] = True
        return hits


class OperatingPoint(NamedTuple):
    """How the detections that score above a threshold do."""

    threshold: float
    precision: float
    recall: float
    f1: float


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

    def best_point(self) -> OperatingPoint | None:
        """The one with the highest F1. None if no detection is right."""
        if not self.final_recall:
            return None
        f1 = 2 * self.precision * self.recall / (self.precision + self.recall).clip(1e-12)
        best = int(f1.argmax())
        lower = float(self.scores[best + 1]) if best + 1 < len(f1) else -math.inf
        threshold = short_number_between(lower, float(self.scores[best]))
        precision, recall = float(self.precision[best]), float(self.recall[best])
        return OperatingPoint(threshold, precision, recall, float(f1[best]))


def short_number_between(low: float, high: float) -> float:
    """With two decimals, or as few more as it takes, so that it can be printed and typed whole.

    It equals neither end if that is possible, so "above" and "at least" keep the same scores.
    """
    for decimals in range(2, 18):
        number = round(high, decimals)
        if number >= high:
            number = round(number - 10.0**-decimals, decimals)
        if low < number < high:
            return number
    return max(low, math.nextafter(high, -math.inf))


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
        box=box.astype(np.int32),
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
    labels, scores, hits = _pooled(scenes, threshold)
    objects = np.bincount(np.concatenate([scene.true_labels for scene in scenes]))
    classes = np.flatnonzero(objects)
    return {
        int(label): _curve(scores[rows], hits[rows], int(objects[label]))
        for label, rows in zip(classes, _rows_by_label(labels, classes), strict=True)
    }


def pooled_curve(scenes: Sequence[Comparison], threshold: float, classes: int) -> Curve:
    """One curve for the first `classes` classes together."""
    labels, scores, hits = _pooled(scenes, threshold)
    rows = labels < classes
    return _curve(scores[rows], hits[rows], sum(len(scene.true_labels) for scene in scenes))


def _pooled(scenes: Sequence[Comparison], threshold: float) -> list[np.ndarray]:
    """The labels, scores and hits of all scenes' detections."""
    columns = zip(*((s.labels, s.scores, s.hits(threshold)) for s in scenes), strict=True)
    return [np.concatenate(column) for column in columns]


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
