"""Running a network over a data set, and its scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import tee
from typing import Any, NamedTuple

import numpy as np

from ...scenes.loading import Loader
from ...scenes.scene import Scene, SceneSet
from ...scenes.tiles import WHOLE, split_into_tiles
from ...utils.boxes import BoxSet
from ...utils.class_names import class_numbers
from ...utils.errors import InputError
from ...utils.metrics import Comparison, class_curves, compare
from .. import processes
from ..checkpoints import Card
from ..inference import PostProcessing, Predictor, View, views_of

DRAWN_DETECTIONS = 100


class Truth(NamedTuple):
    scene: int
    objects: BoxSet
    labelled_classes: np.ndarray | None  # (C,) bool, if the scene has labels for only some

    @classmethod
    def of(cls, number: int, scene: Scene, classes: tuple[str, ...]) -> "Truth":
        objects = BoxSet(scene.boxes, scene.labels, classes, transform=scene.transform)
        return cls(number, objects, scene.labelled_classes)


class SceneResult(NamedTuple):
    scene: int
    comparison: Comparison
    best: BoxSet  # the highest-scored detections, for pictures


@dataclass(frozen=True)
class SceneViews:
    """The job that a loader does for an evaluation."""

    scenes: SceneSet
    card: Card

    def __post_init__(self) -> None:
        ours, theirs = self.card.classes, self.scenes.classes
        if (class_numbers(ours, theirs) < 0).all():
            raise InputError(
                f"The model's classes ({', '.join(ours)}) are none of the data's "
                f"({', '.join(theirs)}). Fine-tune it with train.py --init_from."
            )

    def __call__(self, request: tuple[int, int]) -> tuple[Truth, list[View]]:
        """For a scene's number and the seed of its sampling."""
        number, seed = request
        scene = self.scenes[number]
        tiles = split_into_tiles(scene.xyz, self.card.scale) if self.scenes.any_size else [WHOLE]
        views = views_of(self.card, scene.xyz, scene.colors, tiles, [seed])
        return Truth.of(number, scene, self.scenes.classes), list(views)


def detect_in_set(
    predictor: Predictor,
    job: SceneViews,
    loader: Loader,
    steps: PostProcessing,
    *,
    seed: int = 0,
    batch_size: int = 1,
) -> Iterator[tuple[Truth, BoxSet]]:
    """This process's share of the scenes, each with its boxes in its own frame and classes."""
    mine = [(number, seed) for number in processes.share(len(job.scenes))]
    for_truth, for_views = tee(loader.map(job, mine))
    located = predictor.locate((views for _, views in for_views), steps, batch_size=batch_size)
    with processes.progress_bar("scoring", len(mine)) as bar:
        for (truth, _), found in zip(for_truth, located, strict=True):
            found = found.with_classes(job.scenes.classes)
            yield truth, replace(found, transform=truth.objects.transform)
            bar.update()


def judge(truth: Truth, found: BoxSet) -> SceneResult:
    if truth.labelled_classes is not None:  # a detection of another class is not known to be wrong
        found = found.take(truth.labelled_classes[found.class_ids])
    assert found.scores is not None
    best = found.take(np.argsort(-found.scores, kind="stable")[:DRAWN_DETECTIONS])
    return SceneResult(truth.scene, compare(found, truth.objects), best)


@dataclass
class Scores:
    classes: Sequence[str]
    results: list[SceneResult]  # of this process; afterwards, of all

    def __post_init__(self) -> None:
        shares = processes.gather(self.results)
        self.results = sorted((r for share in shares for r in share), key=lambda r: r.scene)
        self.curves = cache(partial(class_curves, [r.comparison for r in self.results]))

    def summary(self, threshold: float) -> dict[str, Any]:
        """A class without true objects is left out."""
        classes = {
            self.classes[label]: {
                "AP": curve.average_precision,
                "recall": curve.final_recall,
                "objects": curve.objects,
            }
            for label, curve in self.curves(threshold).items()
        }
        mean_ap, mean_recall = (
            sum(row[key] for row in classes.values()) / max(len(classes), 1)
            for key in ("AP", "recall")
        )
        return {"mAP": mean_ap, "AR": mean_recall, "classes": classes}
