"""The bundled weights' scores: on simulated rooms, and on the real ones in VOTELAB_SAMPLES."""

from pathlib import Path

import numpy as np
import torch
from harness import evaluate, header, row, run_sections, samples

from votelab import synthetic
from votelab.engine import Detector
from votelab.engine.datasets import SOURCES, DataOptions, open_scenes
from votelab.scenes.labels.box_file import write_box_file
from votelab.scenes.scans import Scan
from votelab.scenes.scene import SceneSet
from votelab.utils.boxes import BoxSet, rotate
from votelab.utils.metrics import Comparison, class_curves, compare


def scores(folder: Path) -> None:
    """By eval.py. On real rooms, the mean and spread of five samplings."""
    header("Weights", "Rooms", "mAP@0.25", "mAP@0.5")
    runs: dict[tuple[str, str], list[object]] = {
        ("bundled", "300 simulated"): ["--val_scenes", 300]
    }
    if real := samples():
        _write_turned(_real_rooms(real), folder / "turned/val", 30)
        trained = ["--checkpoint_path", real / "trained/votenet_scannet.tar"]
        for rooms, data in ("3 real", real / "labelled"), ("turned by 30°", folder / "turned"):
            flags = ["--dataset", "custom", "--data_dir", data, "--repeats", 5]
            runs |= {("bundled", rooms): flags, ("VoteNet, ScanNet", rooms): [*flags, *trained]}
    for names, flags in runs.items():
        levels = [result for key, result in evaluate(folder, *flags).items() if key != "protocol"]
        spreads = [f" ± {level['mAP_std']:.3f}" if "mAP_std" in level else "" for level in levels]
        row(*names, *(f"{level['mAP']:.3f}{s}" for level, s in zip(levels, spreads, strict=True)))


def passes(_: Path) -> None:
    """By `Detector`, which gives each box one label and so scores below eval.py."""
    header("Rooms", "Passes", "mAP@0.25", "mAP@0.5")
    sets = {"100 simulated": synthetic.open_split("val")}
    if real := samples():
        sets["3 real"] = _real_rooms(real)
    for name, scenes in sets.items():
        for count in (1, 4, 8):
            judged = _judged(scenes, count)
            curves = (class_curves(judged, iou).values() for iou in (0.25, 0.5))
            row(name, count, *(float(np.mean([c.average_precision for c in cs])) for cs in curves))


def thresholds(_: Path) -> None:
    """What the demo shows at each threshold, on simulated rooms, at IoU 0.25."""
    header("Threshold", "Precision", "Recall", "F1")
    judged = _judged(synthetic.open_split("val"), 1)
    hits = np.concatenate([scene.hits(0.25) for scene in judged])
    values = np.concatenate([scene.scores for scene in judged])
    objects = sum(len(scene.true_labels) for scene in judged)
    for threshold in (0.2, 0.3, 0.4, 0.5, 0.6, 0.7):
        right, shown = int(hits[values > threshold].sum()), int((values > threshold).sum())
        row(threshold, right / shown, right / objects, 2 * right / (shown + objects))


def _real_rooms(samples: Path) -> SceneSet:
    return open_scenes(SOURCES["custom"], DataOptions(data_dir=samples / "labelled"), "val")


def _judged(scenes: SceneSet, count: int) -> list[Comparison]:
    detector, judged = Detector.load(), []
    for scene in map(scenes.read, scenes.names):
        found = detector.detect(Scan(xyz=scene.xyz), 0.01, count)
        truth = BoxSet(scene.boxes, scene.labels, scenes.classes)
        judged.append(compare(found.with_classes(scenes.classes), truth))
    return judged


def _write_turned(scenes: SceneSet, folder: Path, degrees: float) -> None:
    folder.mkdir(parents=True)
    angle = torch.tensor(degrees, dtype=torch.float64).deg2rad()
    for scene in map(scenes.read, scenes.names):
        xyz, boxes = (
            rotate(torch.tensor(x).double(), angle).numpy() for x in (scene.xyz, scene.boxes)
        )
        boxes[:, 6] += angle.item()
        np.save(folder / f"{scene.name}.npy", xyz)
        write_box_file(folder / f"{scene.name}.json", BoxSet(boxes, scene.labels, scenes.classes))


if __name__ == "__main__":
    run_sections([scores, passes, thresholds])
