import numpy as np
import pytest

from votelab.utils.boxes import BoxSet
from votelab.utils.metrics import compare
from votelab.utils.outcomes import Outcome, mark, outcomes_of


def cubes(*rows):
    """Each row is a label, a place along x, and perhaps a score."""
    boxes = np.array([[row[1], 0, 0, 1, 1, 1, 0.0] for row in rows]).reshape(-1, 7)
    scores = np.array([row[2] for row in rows]) if all(len(row) > 2 for row in rows) else None
    return BoxSet.named(boxes, [row[0] for row in rows], scores)


def words(outcomes):
    return [Outcome(outcome).words for outcome in outcomes]


TRUTH = cubes(("chair", 0), ("stool", 10), ("chair", 20), ("chair", 30), ("chair", 40))
FOUND = cubes(
    *(("chair", 0.1, 0.8), ("chair", 0, 0.9), ("chair", 10, 0.4)),
    *(("chair", 20.7, 0.9), ("chair", 30, 0.2), ("chair", 50, 0.9)),
)


def test_each_kind_of_outcome():
    scene = compare(FOUND, TRUTH)
    outcomes = outcomes_of(scene, 0.25, scene.scores > 0.5)
    assert words(outcomes.detections) == [
        *("duplicate", "found", "wrong class", "poor box", "found", "background")
    ]
    assert words(outcomes.objects) == [
        *("found", "wrong class", "poor box", "scored too low", "never found")
    ]
    assert outcomes.object_of.tolist() == [0, 0, 1, 2, 3, -1]
    assert outcomes.detection_of.tolist() == [1, 2, 3, 4, -1]


def test_marks_match_classes_by_name():
    truth = cubes(("stool", 10), ("Chair", 0), ("Chair", 40))
    outcomes = mark(FOUND.take(np.arange(3)), truth)
    assert outcomes.detection_marks == ["false", "found", "wrong class"]
    assert outcomes.object_marks == ["wrong class", "found", "missed"]


def test_either_side_may_be_empty():
    assert mark(cubes(), TRUTH).object_marks == ["missed"] * 5
    assert mark(FOUND, cubes()).detection_marks == ["false"] * 6


@pytest.mark.parametrize("seed", range(5))
def test_a_detections_outcome_does_not_depend_on_lower_scores(seed):
    rng = np.random.default_rng(seed)
    found, truth = (
        cubes(*zip(rng.choice(["a", "b", "c"], n), 9 * rng.random(n), rng.random(n), strict=True))
        for n in (40, 10)
    )
    shown = found.scores > 0.5
    whole, part = mark(found, truth), mark(found.take(shown), truth)
    assert (whole.detections[shown] == part.detections).all()
    assert (whole.object_of[shown] == part.object_of).all()
    assert part.detection_marks.count("found") == part.object_marks.count("found")
