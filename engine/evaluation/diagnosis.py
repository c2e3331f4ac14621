"""Why a score is what it is: each class's best threshold, and the errors that remain above it."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ...utils.metrics import pooled_curve
from ...utils.outcomes import Outcome, Outcomes, outcomes_of
from .scoring import SceneResult, Scores

USUAL_THRESHOLD = 0.5  # if no detection of any class is right
MOST_CONFUSED = 30  # rows of the confusion matrix, and further columns
MISSES = [Outcome.SCORED_TOO_LOW, Outcome.POOR_BOX, Outcome.NEVER_FOUND]


class SceneErrors(NamedTuple):
    outcomes: Outcomes
    counted: np.ndarray  # (D,) bool, the detections above their class's threshold
    objects: np.ndarray  # the rows of those that are not found
    detections: np.ndarray  # the rows of the counted wrong ones, less those that misname an object

    @property
    def total(self) -> int:
        return len(self.objects) + len(self.detections)


class ConfusionMatrix(NamedTuple):
    rows: list[str]  # true classes
    columns: list[str]  # what their objects were called; the rows come first
    counts: np.ndarray  # (rows, columns)
    otherwise: np.ndarray  # (rows,) called a class that has no column
    missed: np.ndarray  # (rows, 3), by `MISSES`


class Diagnosis:
    """At one IoU threshold."""

    def __init__(self, scores: Scores, iou: float) -> None:
        self.classes, self.iou = scores.classes, iou
        self.points = {label: curve.best_point() for label, curve in scores.curves(iou).items()}
        comparisons = [result.comparison for result in scores.results]
        self.overall = pooled_curve(comparisons, iou, len(self.classes)).best_point()
        # A class that is never right has no best threshold, but its mistakes must be counted.
        self.fallback = self.overall.threshold if self.overall else USUAL_THRESHOLD
        points = (self.points.get(label) for label in range(len(self.classes)))
        self.thresholds = np.array([p.threshold if p else self.fallback for p in points])

        # (C, outcomes) counts: of objects by their true class, and of detections by their own.
        self.objects, self.detections = np.zeros((2, len(self.classes), len(Outcome)), int)
        self.confusions = Counter[tuple[str, str]]()  # objects, by true class and given name
        self.scene_errors = [self._count(result) for result in scores.results]

    def errors_in(self, result: SceneResult) -> SceneErrors:
        scene = result.comparison
        # Classes past the data's are not scored, so no detection of them counts.
        thresholds = np.append(self.thresholds, np.inf).take(scene.labels, mode="clip")
        counted = scene.scores > thresholds
        outcomes = outcomes_of(scene, self.iou, counted)
        wrong = counted & (outcomes.detections != Outcome.FOUND)
        wrong[outcomes.detection_of[outcomes.objects == Outcome.WRONG_CLASS]] = False
        objects = np.flatnonzero(outcomes.objects != Outcome.FOUND)
        return SceneErrors(outcomes, counted, objects, np.flatnonzero(wrong))

    def _count(self, result: SceneResult) -> int:
        """Add a scene to the totals, and return its number of errors."""
        scene, errors = result.comparison, self.errors_in(result)
        outcomes, counted = errors.outcomes, errors.counted
        np.add.at(self.objects, (scene.true_labels, outcomes.objects), 1)
        np.add.at(self.detections, (scene.labels[counted], outcomes.detections[counted]), 1)
        for row in np.flatnonzero(outcomes.objects == Outcome.WRONG_CLASS):
            called = result.classes[scene.labels[outcomes.detection_of[row]]]
            self.confusions[self.classes[scene.true_labels[row]], called] += 1
        return errors.total

    def confusion_matrix(self) -> ConfusionMatrix:
        """Each row adds up to its class's objects. Of many classes, only the most confused."""
        misnamed, called = self.objects[:, Outcome.WRONG_CLASS], Counter[str]()
        labels = sorted(sorted(self.points, key=lambda label: -misnamed[label])[:MOST_CONFUSED])
        rows = [self.classes[label] for label in labels]
        for (true, name), count in self.confusions.items():
            if true in rows and name not in rows:
                called[name] += count
        columns = rows + [name for name, _ in called.most_common(MOST_CONFUSED)]
        counts = np.array([[self.confusions[true, name] for name in columns] for true in rows])
        otherwise = misnamed[labels] - counts.sum(axis=1)
        np.fill_diagonal(counts, self.objects[labels, Outcome.FOUND])
        return ConfusionMatrix(rows, columns, counts, otherwise, self.objects[labels][:, MISSES])
