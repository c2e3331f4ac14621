"""The scenes with the most errors, as pictures and as lists that share their numbers."""

import base64
import io
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL.Image import Image

from ...scenes.scene import Scene, SceneSet
from ...scenes.tiles import storey_cuts
from ...utils.drawing import Outline, draw_storeys
from ...utils.outcomes import MARK_COLORS, Outcome
from .diagnosis import Diagnosis, SceneErrors
from .scoring import SceneResult, Scores

WORST_SCENES = 3
MOST_LISTED = 500  # errors in one scene
LARGEST_SIDE = 1800  # pixels
NUMBER_SIZE = 18  # pixels; it can still be read at a phone's width


class Error(NamedTuple):
    mark: str  # wrong class, missed or false
    text: str
    outlines: list[Outline]


class Picture(NamedTuple):
    name: str
    url: str  # a data URL
    size: tuple[int, int]


class WorstScene(NamedTuple):
    name: str
    marks: Counter[str]
    found: list[tuple[str, int]]  # classes and their counts
    errors: list[Error]  # numbered from 1
    unlisted: int
    pictures: list[Picture]


def worst_scenes(scenes: SceneSet, scores: Scores, diagnosis: Diagnosis) -> list[WorstScene]:
    counts = np.array(diagnosis.scene_errors)
    rows = [row for row in np.argsort(-counts, kind="stable")[:WORST_SCENES] if counts[row]]
    return [_shown(scenes, scores.results[row], diagnosis) for row in rows]


def _shown(scenes: SceneSet, result: SceneResult, diagnosis: Diagnosis) -> WorstScene:
    scene, found, wrong = scenes[result.scene], result.found, diagnosis.errors_in(result)
    errors = list(_errors(scene, result, wrong))
    outlines = []
    for number, error in enumerate(errors, start=1):
        first, *others = error.outlines
        outlines += [first._replace(caption=str(number) if number <= MOST_LISTED else ""), *others]
    right = found.take(wrong.counted & (wrong.outcomes.detections == Outcome.FOUND))
    for box, facing in zip(right.boxes, right.facing, strict=True):
        outlines.append(Outline(box, facing, MARK_COLORS["found"]))

    cuts = storey_cuts(scene.xyz, scenes.scale) if scenes.any_size else []
    storeys = draw_storeys(
        scene.xyz,
        scene.colors,
        outlines,
        cuts,
        scale=scenes.scale,
        caption_size=NUMBER_SIZE,
        largest_side=LARGEST_SIDE,
    )
    pictures = [
        _picture(f"Storey {storey.storey + 1}, {view.lower()}" if len(cuts) else view, image)
        for storey in storeys
        for view, image in (("From above", storey.plan), ("At an angle", storey.angled))
    ]
    return WorstScene(
        name=scene.name,
        marks=Counter(["found"] * len(right) + [error.mark for error in errors]),
        found=Counter(right.labels).most_common(),
        errors=errors[:MOST_LISTED],
        unlisted=len(errors[MOST_LISTED:]),
        pictures=pictures,
    )


def _errors(scene: Scene, result: SceneResult, wrong: SceneErrors) -> Iterator[Error]:
    """Objects first, then the false detections from the highest score down."""
    comparison, found, outcomes = result.comparison, result.found, wrong.outcomes
    scores, facing = comparison.scores, found.facing
    true_facing = np.full(len(scene.boxes), np.nan) if scene.facing is None else scene.facing

    for row in wrong.objects[np.argsort(outcomes.objects[wrong.objects], kind="stable")]:
        name, outcome = result.classes[scene.labels[row]], Outcome(outcomes.objects[row])
        detection = outcomes.detection_of[row]
        mark = "wrong class" if outcome == Outcome.WRONG_CLASS else "missed"
        outlines = [Outline(scene.boxes[row], true_facing[row], MARK_COLORS[mark], dashed=True)]
        text = f"{name}: {outcome.words}"
        if outcome == Outcome.WRONG_CLASS:
            text = f"{name} called {found.labels[detection]} {scores[detection]:.2f}"
            outlines.append(Outline(found.boxes[detection], facing[detection], MARK_COLORS[mark]))
        elif outcome == Outcome.SCORED_TOO_LOW:
            text += f", {scores[detection]:.2f}"
        elif outcome == Outcome.POOR_BOX:
            text += f", IoU {comparison.iou[detection]:.2f}"
        yield Error(mark, text, outlines)

    for row in wrong.detections[np.argsort(-scores[wrong.detections], kind="stable")]:
        outcome, text = Outcome(outcomes.detections[row]), f"{found.labels[row]} {scores[row]:.2f}"
        mark = "wrong class" if outcome == Outcome.WRONG_CLASS else "false"
        if outcome == Outcome.WRONG_CLASS:
            text = f"{result.classes[scene.labels[outcomes.object_of[row]]]} also called {text}"
        else:
            text += f": {outcome.words}"
        if outcome == Outcome.POOR_BOX:
            text += f", IoU {comparison.iou[row]:.2f}"
        yield Error(mark, text, [Outline(found.boxes[row], facing[row], MARK_COLORS[mark])])


def _picture(name: str, image: Image) -> Picture:
    file = io.BytesIO()
    image.save(file, format="jpeg", quality=88, subsampling=0)  # thin lines keep their colour
    url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return Picture(name, url, image.size)
