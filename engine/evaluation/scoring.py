"""Running a network over a data set, and its scores."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, tee
from typing import Any, NamedTuple

import numpy as np

from ...pointnet2 import Backend, use_backend
from ...scenes.loading import Loader
from ...scenes.scene import Scene, SceneSet
from ...scenes.tiles import WHOLE, split_into_tiles
from ...utils.boxes import BoxSet
from ...utils.class_names import class_numbers, extended
from ...utils.errors import InputError
from ...utils.metrics import Comparison, class_curves, compare
from ...utils.outcomes import POOR_IOU
from .. import processes
from ..checkpoints import Card
from ..inference import PostProcessing, Predictor, View, views_of


class Truth(NamedTuple):
    scene: int
    objects: BoxSet
    labelled_classes: np.ndarray | None  # (C,) bool, if the scene has labels for only some

    @classmethod
    def of(cls, number: int, scene: Scene, classes: tuple[str, ...]) -> "Truth":
        return cls(number, scene.truth(classes), scene.labelled_classes)


class SceneResult(NamedTuple):
    scene: int
    comparison: Comparison
    # The data's classes, then those of the detections that are not scored.
    classes: tuple[str, ...]
    boxes: np.ndarray  # (B, 7) the distinct ones, since a box may be a detection of every class
    facing: np.ndarray  # (B,)

    @property
    def found(self) -> BoxSet:
        """A row for each of the comparison's detections."""
        rows, labels, scores = self.comparison.box, self.comparison.labels, self.comparison.scores
        return BoxSet(self.boxes[rows], labels, self.classes, scores, facing=self.facing[rows])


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
        is_tiled = self.scenes.any_size and not self.card.inputs.as_stored
        tiles = split_into_tiles(scene.xyz, self.card.scale) if is_tiled else [WHOLE]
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
    """This process's share of the scenes, each with its boxes in its own frame."""
    mine = [(number, seed) for number in processes.share(len(job.scenes))]
    prepared = loader.map(job, mine)
    return _counted(_detected(predictor, prepared, steps, batch_size), len(mine))


@dataclass(frozen=True)
class SceneDetections:
    """A job for workers that run the network too.

    On a CPU, a scene on each core is faster than all cores on one scene.
    """

    views: SceneViews
    predictor: Predictor
    steps: PostProcessing
    backend: Backend

    def __call__(self, batch: Sequence[tuple[int, int]]) -> list[tuple[Truth, BoxSet]]:
        with use_backend(self.backend):  # a worker that was not forked knows nothing of the flag
            return list(_detected(self.predictor, map(self.views, batch), self.steps, len(batch)))


def detect_in_workers(
    job: SceneDetections, loader: Loader, *, seed: int, batch_size: int
) -> Iterator[tuple[Truth, BoxSet]]:
    """The same as `detect_in_set`, with the network in the loader's workers."""
    mine = [(number, seed) for number in processes.share(len(job.views.scenes))]
    batches = [mine[start : start + batch_size] for start in range(0, len(mine), batch_size)]
    return _counted(chain.from_iterable(loader.map(job, batches)), len(mine))


def _detected(
    predictor: Predictor,
    prepared: Iterable[tuple[Truth, list[View]]],
    steps: PostProcessing,
    batch_size: int,
) -> Iterator[tuple[Truth, BoxSet]]:
    for_truth, for_views = tee(prepared)
    located = predictor.locate((views for _, views in for_views), steps, batch_size=batch_size)
    for (truth, _), found in zip(for_truth, located, strict=True):
        yield truth, replace(found, transform=truth.objects.transform)


def _counted(
    detected: Iterable[tuple[Truth, BoxSet]], total: int
) -> Iterator[tuple[Truth, BoxSet]]:
    with processes.progress_bar("scoring", total) as bar:
        for one in detected:
            yield one
            bar.update()


def judge(truth: Truth, found: BoxSet) -> SceneResult:
    """A detection of a class that the scene lacks complete labels for is not known to be wrong.

    Unless it lies on a labelled object of that class, it is not scored. It may still show what an
    object was taken for, so if it touches one it is kept, and numbered after the data's classes.
    """
    classes, names = truth.objects.classes, extended(truth.objects.classes, found.classes)
    found = found.with_classes(names)
    scene = compare(found, truth.objects)
    firsts = np.flatnonzero(np.diff(scene.box, prepend=-1))
    if truth.labelled_classes is not None:
        unlabelled = np.isin(scene.labels, np.flatnonzero(~truth.labelled_classes))
        unscored = unlabelled & (scene.iou <= POOR_IOU)
        scene, names = scene._replace(labels=scene.labels + len(names) * unscored), names + classes
    if len(names) > len(classes):
        scene = scene.take((scene.labels < len(classes)) | (scene.other_iou > 0))
    return SceneResult(truth.scene, scene, names, found.boxes[firsts], found.facing[firsts])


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
