"""The bundled weights beside release 0.1.0's, on simulated rooms and on those in VOTELAB_SAMPLES.

python benchmarks/accuracy.py [scores] [facing] [false_objects] [steadiness] [passes]
                              [thresholds]
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from harness import ROOT, evaluate, header, row, run_sections, samples
from instances import AS_IT_IS, real, simulated

from votelab import synthetic
from votelab.engine import Detector
from votelab.engine.datasets import SOURCES, DataOptions, open_scenes
from votelab.scenes.labels.box_file import write_box_file
from votelab.scenes.scans import Scan
from votelab.scenes.scene import Scene, SceneSet
from votelab.utils.boxes import BoxSet, rotate, wrap_angle
from votelab.utils.metrics import Comparison, class_curves, compare, pairwise_iou

WEIGHTS = {"bundled": None, "0.1.0": ROOT / "tests/released/bundled.safetensors"}
SPARSE_POINTS = 4000
# NYU's classes for the points of each. A window is often seen as its blind.
ON_WALLS = {"door": [8], "window": [9, 13], "curtain": [16]}


def scores(folder: Path) -> None:
    """By eval.py. On real scans, the mean and spread of several samplings."""
    header("Scans", "Weights", "mAP@0.25", "mAP@0.5")
    runs: list[tuple[str, str, list[object]]] = [
        ("300 simulated", "bundled", ["--val_scenes", 300])
    ]
    weights = dict(WEIGHTS)
    if found := samples():
        weights["VoteNet, ScanNet"] = found / "trained/votenet_scannet.tar"
        custom = "--dataset", "custom", "--data_dir"
        runs += [("frames", w, [*custom, found / "frames", "--repeats", 3]) for w in WEIGHTS]
        for name, change in ("rooms", replace), ("turned", _turned), ("thinned", _thinned):
            _write_rooms(folder / name / "val", change)
            runs += [(name, w, [*custom, folder / name, "--repeats", 5]) for w in weights]
    for scans, name, flags in runs:
        flags += ["--checkpoint_path", weights[name]] if weights[name] else []
        metrics = evaluate(folder / "scores", *flags)
        levels = metrics["0.25"], metrics["0.5"]
        spreads = [f" ± {level['mAP_std']:.3f}" if "mAP_std" in level else "" for level in levels]
        row(scans, name, *(f"{one['mAP']:.3f}{s}" for one, s in zip(levels, spreads, strict=True)))


def facing(_: Path) -> None:
    """A real chair is taken to face away from its back: the highest quarter of its points."""
    header("Chairs", "In all", "Found", "Facing within 30°", "Median error, degrees")
    detector, scenes = Detector.load(), synthetic.open_split("val")

    def errors(xyz: np.ndarray, boxes: np.ndarray, angles: np.ndarray) -> list[float]:
        chairs = detector(xyz, AS_IT_IS, classes=["chair"])
        overlaps = pairwise_iou(boxes, chairs.boxes)
        return [
            abs(wrap_angle(chairs.facing[of_one.argmax()] - angle))
            for of_one, angle in zip(overlaps, angles, strict=True)
            if of_one.max(initial=0) > 0.25
        ]

    sets = {"100 simulated rooms": [_simulated_chairs(scenes.read(name)) for name in scenes.names]}
    if samples():
        sets["scene0609_02"] = [_real_chairs()]
    for name, rooms in sets.items():
        wrong = np.degrees([error for room in rooms for error in errors(*room)])
        total = sum(len(boxes) for _, boxes, _ in rooms)
        row(name, total, len(wrong), int((wrong < 30).sum()), float(np.median(wrong)))


def false_objects(_: Path) -> None:
    """At the demo's threshold. One on a wall is false if NYU calls under a fifth of it that."""
    if (found := samples()) is None:
        return
    import laspy

    header("Weights", *(f"{name}: right, false" for name in ON_WALLS), "Beds", "Toilets")
    for name, path in WEIGHTS.items():
        detector, counts = Detector.load(path), Counter[tuple[str, bool]]()
        for file in sorted(found.glob("frames/val/nyu_*.laz")):
            frame = laspy.read(file)
            seen = detector(np.array(frame.xyz), AS_IT_IS, classes=list(ON_WALLS))
            for number, label in enumerate(seen.labels):
                kinds = np.array(frame.classification)[seen.instances == number]
                counts[label, bool(5 * np.isin(kinds, ON_WALLS[label]).sum() > len(kinds))] += 1
        beds = detector(found / "scans/indoor.laz").labels.count("bed")
        toilets = detector(found / "scans/office_chairs.ply").labels.count("toilet")
        row(name, *(f"{counts[c, True]}, {counts[c, False]}" for c in ON_WALLS), beds, toilets)


def steadiness(_: Path) -> None:
    """A box has changed if, with the points reshuffled, none of its class overlaps it by 0.25."""
    header("Weights", "Boxes", "Share that changed")
    rooms = [scene.xyz for scene, _ in _real_rooms()] or [room.xyz for room in simulated()]
    for name, path in WEIGHTS.items():
        detector, rng, kept = Detector.load(path), np.random.default_rng(0), []
        for xyz in rooms * 10:
            one, other = (detector(rng.permutation(xyz), AS_IT_IS) for _ in range(2))
            alike = one.class_ids[:, None] == other.class_ids
            kept += list((alike & (pairwise_iou(one.boxes, other.boxes) > 0.25)).any(axis=1))
        row(name, len(kept), 1 - float(np.mean(kept)))


def passes(folder: Path) -> None:
    """By `Detector`, which gives each box one label and so scores below eval.py."""
    header("Rooms", "Passes", "mAP@0.25", "mAP@0.5")
    sets = {"100 simulated": synthetic.open_split("val")}
    if samples():
        _write_rooms(folder / "whole/val", replace)
        sets["5 real"] = _open(folder / "whole")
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


def _open(folder: Path) -> SceneSet:
    return open_scenes(SOURCES["custom"], DataOptions(data_dir=folder), "val")


def _real_rooms() -> list[tuple[Scene, tuple[str, ...]]]:
    """The five whole rooms, each with its set's classes."""
    sets = [_open(found / name) for name in ("labelled", "rooms")] if (found := samples()) else []
    return [(s.read(name), s.classes) for s in sets for name in s.names if "sunrgbd" not in name]


def _simulated_chairs(scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    assert scene.facing is not None
    chairs = scene.labels == synthetic.CLASSES.index("chair")
    return scene.xyz, scene.boxes[chairs], scene.facing[chairs]


def _real_chairs() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    (room,), angles = real(), []
    scene, classes = next(pair for pair in _real_rooms() if pair[0].name == "scene0609_02")
    chairs = scene.boxes[scene.labels == classes.index("chair")]
    for number in pairwise_iou(chairs, room.boxes).argmax(axis=1):
        xyz = room.xyz[room.instances == number]
        x, y, _ = xyz.mean(axis=0) - xyz[xyz[:, 2] > np.quantile(xyz[:, 2], 0.75)].mean(axis=0)
        angles.append(np.arctan2(y, x))
    return room.xyz, chairs, np.array(angles)


def _judged(scenes: SceneSet, count: int) -> list[Comparison]:
    detector, judged = Detector.load(), []
    for scene in map(scenes.read, scenes.names):
        found = detector.detect(Scan(xyz=scene.xyz), 0.01, count)
        truth = scene.truth(scenes.classes)
        judged.append(compare(found.with_classes(scenes.classes), truth))
    return judged


def _write_rooms(folder: Path, change: Callable[[Scene], Scene]) -> None:
    folder.mkdir(parents=True)
    for scene, classes in _real_rooms():
        scene = change(scene)
        np.save(folder / f"{scene.name}.npy", scene.xyz)
        write_box_file(folder / f"{scene.name}.json", BoxSet(scene.boxes, scene.labels, classes))


def _turned(scene: Scene) -> Scene:
    angle = torch.tensor(30, dtype=torch.float64).deg2rad()
    xyz, boxes = (rotate(torch.tensor(x).double(), angle).numpy() for x in (scene.xyz, scene.boxes))
    boxes[:, 6] += angle.item()
    return replace(scene, xyz=xyz, boxes=boxes)


def _thinned(scene: Scene) -> Scene:
    return replace(scene, xyz=np.random.default_rng(0).permutation(scene.xyz)[:SPARSE_POINTS])


if __name__ == "__main__":
    run_sections([scores, facing, false_objects, steadiness, passes, thresholds])
