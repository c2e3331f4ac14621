"""What the page is told of a scan's result. `scripts/scene.js` reads it."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....scenes.instances import assign_points
from ....scenes.labels.box_file import FORMAT_VERSION
from ....utils.boxes import BoxSet
from ....utils.class_names import class_numbers, extended
from ....utils.colors import class_colors
from ....utils.drawing import ceiling_cut, thinned
from ....utils.outcomes import MARK_COLORS, UNLABELLED_COLOR
from ...inference import TileEvidence
from ..result import ScanResult

# These keep the page under 10 MB. Beside each is the most that it can add.
MOST_POINTS = 300_000  # 3.6 MB
MOST_BOXES = 20_000  # 2.3 MB, and 2.2 MB for the true ones
MOST_VOTES = 40_000  # 0.7 MB
MOST_EXPLAINED, MOST_PARTNERS = 2_000, 16  # 0.7 MB, for the best boxes' partners

SPARE_COLORS = 12  # for classes that are typed into the page
PATCH = 0.1  # metres; the grain at which the scanned area is measured


def content_of(result: ScanResult) -> dict[str, Any]:
    xyz, colors = thinned(result.scan.xyz, result.scan.colors, MOST_POINTS)
    # In order of their objects, so that each object's points are a run and cost no further bytes.
    instances = assign_points(xyz, result.found.boxes[:MOST_BOXES], result.scale)
    order = instances.argsort(kind="stable")
    xyz, colors = xyz[order], colors[order]
    run_starts = instances[order].searchsorted(np.arange(min(len(result.found), MOST_BOXES) + 1))
    # WebGL has only float32, so map coordinates are shown from a nearby origin.
    origin = np.median(xyz, axis=0).astype(np.float64).round()
    truth, transform = result.truth, result.found.transform
    classes = extended(result.found.classes, () if truth is None else truth.classes)
    detections, lowest_score = _detections(result)
    true_rows = None if truth is None else _rows(truth.with_classes(classes))
    palette = class_colors(result.found.classes, classes, _unused_names())
    mark_colors, labelled = MARK_COLORS, result.labelled_classes
    if labelled is not None:
        mark_colors = mark_colors | {"not labelled": UNLABELLED_COLOR}
        labelled = [classes[number] for number in class_numbers(labelled, classes) if number >= 0]
    return {
        "origin": origin.tolist(),
        "scale": result.scale,
        "storeys": [
            {"name": storey.name, "low": storey.low - origin[2], "floor": storey.floor - origin[2]}
            for storey in result.storeys
        ],
        "cut": _cut(xyz, result),
        "points": _quantized(xyz - origin),
        "runStarts": _packed(run_starts, "<u4"),
        "rgb": None if result.scan.colors is None else _packed(colors.clip(0, 1) * 255, "u1"),
        "spacing": _spacing(xyz, result.scale),
        "classes": classes,
        "colors": [palette[name].hex for name in (*classes, *_unused_names())],
        "markColors": {mark: color.hex for mark, color in mark_colors.items()},
        "labelledClasses": labelled,
        "threshold": max(result.threshold, lowest_score),
        "lowestScore": lowest_score,
        "detections": _packed(detections, "<f8"),
        "truth": None if true_rows is None else _packed(true_rows[:MOST_BOXES], "<f8"),
        "notes": _notes(result),
        "votes": _quantized(_votes(result.evidence) - origin),
        "partners": _partners(detections, result.evidence, origin),
        "fileName": f"{result.stem}.json",
        "fileHeader": {
            "format_version": FORMAT_VERSION,
            "transform": None if transform is None else transform.tolist(),
            "classes": result.only_classes,
        },
    }


def _rows(boxes: BoxSet) -> np.ndarray:
    """(M, 10): the box, its facing, its score and its class."""
    scores = np.ones(len(boxes)) if boxes.scores is None else boxes.scores
    return np.column_stack([boxes.boxes, boxes.facing, scores, boxes.class_ids])


def _detections(result: ScanResult) -> tuple[np.ndarray, float]:
    """The best boxes' rows, and the slider's lower end: the page holds every box above that."""
    rows = np.concatenate([_rows(b) for b in (result.found, result.faint) if b is not None])
    scores = rows[:, 8]
    if len(rows) > MOST_BOXES:
        return rows[:MOST_BOXES], float(scores[MOST_BOXES])
    under_all = (np.ceil(100 * scores.min(initial=1)) - 1) / 100
    return rows, float(np.clip(under_all, 0, result.threshold))


def _notes(result: ScanResult) -> list[str]:
    return [
        f"This page holds only {MOST_BOXES:,} of the {len(boxes):,} {name}."
        for boxes, name in ((result.found, "detections"), (result.truth, "true boxes"))
        if boxes and len(boxes) > MOST_BOXES
    ]


def _unused_names() -> list[str]:
    """No class has a control character in its name."""
    return [f"\0{number:02}" for number in range(SPARE_COLORS)]


def _cut(xyz: np.ndarray, result: ScanResult) -> float:
    """The height above a floor that takes the ceiling off, judged in the fullest storey."""
    storeys, found = result.storeys, result.found
    fullest = int(np.bincount(storeys.of(xyz)).argmax())
    boxes = found.take(storeys.of(found.boxes) == fullest)
    cut = ceiling_cut(xyz[storeys.of(xyz) == fullest], boxes.boxes, result.scale)
    return cut - storeys[fullest].floor


def _spacing(xyz: np.ndarray, scale: float) -> float:
    """The usual distance between neighbouring points, so that dots can be drawn to close up."""
    patch = PATCH * scale
    x, y, z = ((xyz - xyz.min(axis=0)) / patch).astype(np.int64).T
    return patch * (len(np.unique(x << 42 | y << 21 | z)) / len(xyz)) ** 0.5


def _votes(evidence: Sequence[TileEvidence]) -> np.ndarray:
    """(2V, 3): each seed, followed by its vote."""
    pairs = [np.stack([tile.seeds, tile.votes], axis=1) for tile in evidence]
    votes = np.concatenate([np.empty((0, 2, 3)), *pairs])
    return np.random.default_rng(0).permutation(votes)[:MOST_VOTES].reshape(-1, 3)


def _partners(
    detections: np.ndarray, evidence: Sequence[TileEvidence], origin: np.ndarray
) -> list[str]:
    """For each box, the place and weight of the strongest partners of the proposal nearest it."""
    if not any(tile.partners.size for tile in evidence):
        return []
    from scipy.spatial import KDTree

    centres = np.concatenate([tile.centres for tile in evidence])
    _, nearest = KDTree(centres).query(detections[:MOST_EXPLAINED, :3])
    partners = np.concatenate([tile.partners for tile in evidence])[nearest] - [*origin, 0]
    return [_packed(own[np.argsort(-own[:, 3])[:MOST_PARTNERS]], "<f4") for own in partners]


def _quantized(xyz: np.ndarray) -> dict[str, Any]:
    """(N, 3) places at 16 bits a coordinate, which is 1.5 mm in a building of 100 m."""
    low, high = xyz.min(axis=0, initial=0), xyz.max(axis=0, initial=0)
    step = (high - low).clip(min=1e-9) / (2**16 - 1)
    steps = _packed(((xyz - low) / step).round(), "<u2")
    return {"low": low.tolist(), "step": step.tolist(), "steps": steps}


def _packed(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()
