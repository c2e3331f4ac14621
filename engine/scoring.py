"""Running a network over a data set, and its scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from ..models import Network
from ..scenes.batches import Batches
from ..scenes.scans import Scan
from ..scenes.scene import SceneSet
from ..utils.errors import InputError
from ..utils.metrics import Comparison, Objects, class_curves, compare
from . import processes
from .card import Card
from .detector import Detector
from .devices import autocast
from .protocol import Protocol, select

DRAWN_DETECTIONS = 100


class Detected(NamedTuple):
    """In the scene's own frame, and with the data set's class numbers."""

    scene: int
    found: Objects
    truth: Objects


class SceneResult(NamedTuple):
    scene: int
    comparison: Comparison
    best: Objects  # the highest-scored detections, for pictures


@torch.no_grad()
def detect_in_set(
    network: Network,
    card: Card,
    scenes: SceneSet,
    protocol: Protocol,
    *,
    seed: int,
    batch_size: int,
    workers: int,
    bfloat16: bool = False,
) -> Iterator[Detected]:
    """This process's share of the scenes."""
    device, numbers = next(network.parameters()).device, class_numbers(card.classes, scenes.classes)
    if (numbers < 0).all():
        raise InputError(
            f"The model's classes ({', '.join(card.classes)}) are none of the data's "
            f"({', '.join(scenes.classes)}). Fine-tune it with train.py --init_from."
        )
    mine = range(processes.rank(), len(scenes), processes.count())
    batch_size = 1 if card.inputs.whole_rooms else batch_size  # they differ in size
    groups = [mine[start : start + batch_size] for start in range(0, len(mine), batch_size)]
    batches = Batches(scenes=scenes, inputs=card.inputs, scale=card.scale, seed=seed)
    detector = Detector(network.eval(), card, "bf16" if bfloat16 else "fp32")
    with progress_bar("scoring", len(mine)) as bar:
        for batch, origins in batches.load(groups, workers, device):
            with autocast(device, bfloat16):
                proposals = network(batch.points, keys=batch.keys).proposals
            for row, origin in enumerate(origins):
                if origin.is_tile:
                    scene = scenes[origin.scene]
                    truth = Objects(scene.boxes, scene.labels)
                    scan = Scan(xyz=scene.xyz, colors=scene.colors)
                    boxes, labels, scores = detector.locate(scan, protocol, [seed])
                else:
                    truth = Objects(origin.boxes, origin.labels)
                    chosen = select(proposals, row, batch.points[row, :, :3], protocol)
                    boxes, labels, scores, _ = (x.numpy() for x in chosen)
                    boxes = origin.frame.boxes_out(boxes)
                found = Objects(boxes, numbers[labels], scores)
                yield Detected(origin.scene, found.take(found.labels >= 0), truth)
            bar.update(len(origins))


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Each name's place among `classes`, whatever its letter case, or -1."""
    places = {name.casefold(): place for place, name in enumerate(classes)}
    return np.array([places.get(name.casefold(), -1) for name in names], np.int32)


def judge(detected: Detected) -> SceneResult:
    scene, found, truth = detected
    assert found.scores is not None
    best = found.take(np.argsort(-found.scores, kind="stable")[:DRAWN_DETECTIONS])
    return SceneResult(scene, compare(found, truth), best)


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


def progress_bar(title: str, scenes: int, done: int = 0) -> tqdm:
    hidden = None if processes.is_first() else True  # None hides it outside a terminal
    return tqdm(desc=title, total=scenes, initial=done, unit=" scenes", leave=False, disable=hidden)
