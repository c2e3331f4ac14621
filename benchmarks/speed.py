"""What users wait for, through train.py, `Detector` and demo.py, beside the plain layers."""

import shutil
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import (
    ROOT,
    floor_of,
    header,
    milliseconds,
    python,
    resampled,
    rooms,
    row,
    run_sections,
    samples,
    train,
)

from votelab import synthetic
from votelab.engine import Detector
from votelab.engine.checkpoints import write_weights
from votelab.engine.devices import pick_device, reuse_memory, uses_bfloat16
from votelab.engine.training import parse_flags
from votelab.engine.training.start import make_card
from votelab.engine.training.step import Step
from votelab.pointnet2 import plain_layers
from votelab.scenes.batches import Batches

DEVICE = pick_device("auto")
PAPER = parse_flags(["--recipe", "paper", "--relation", "arm3d"])
STEPS = 1 if DEVICE.type == "cpu" else 20  # in an epoch


def training(folder: Path) -> None:
    """VoteNet with ARM3D, 40,000 points, batch 8. A step's time includes loading its scenes."""
    header("Rooms", "Path", "Step, ms", "× plain", "Peak host memory, MB", "Of plain's")
    paths = {"plain": ["--precision", "fp32", "--plain"], "float32": ["--precision", "fp32"]}
    if uses_bfloat16("auto", DEVICE):
        paths["bfloat16"] = ["--precision", "bf16"]
    if DEVICE.type == "cuda":
        paths["bfloat16, captured"] = ["--precision", "bf16", "--capture"]
    for name, data in _data_sets(folder, 8 * STEPS).items():
        costs = {path: _step_cost(folder, *data, *flags) for path, flags in paths.items()}
        for path, (step, memory) in costs.items():
            row(name, path, step, costs["plain"][0] / step, memory, memory / costs["plain"][1])


def scaling(folder: Path) -> None:
    header("Points", "Batch", "Step, ms", "For each scene", "Peak host memory, MB")
    data = _data_sets(folder, 32 * STEPS)["simulated"]
    for points, batch in (5_000, 8), (40_000, 1), (40_000, 8), (40_000, 32), (400_000, 8):
        sizes = ["--num_point", points, "--batch_size", batch, "--train_scenes", batch * STEPS]
        step, memory = _step_cost(folder, *data, *sizes, "--precision", "fp32")
        row(f"{points:,}", batch, step, step / batch, memory)


def _step_cost(folder: Path, *flags: object) -> tuple[float, float]:
    common = ["--recipe", "paper", "--relation", "arm3d", "--val_scenes", 1]
    epochs, finished = train(
        folder / "log", *common, "--max_epoch", 4 if "--plain" in flags else 7, *flags
    )
    return 1e3 * statistics.median(e["seconds"] for e in epochs[1:]) / STEPS, finished.peak_mb


def _data_sets(folder: Path, scenes: int) -> dict[str, list[object]]:
    counts = ["--train_scenes", scenes, "--val_scenes", 1]
    python(
        ROOT / "prepare.py", "--dataset", "synthetic", "--data_dir", folder / "simulated", *counts
    )
    sets: dict[str, list[object]] = {"simulated": ["--data_dir", folder / "simulated"]}
    if real := samples():
        (folder / "real").mkdir()
        for file in (real / "scannet_prepared").iterdir():
            for name in ["scene0609_02", *(f"scene0000_{n:02}" for n in range(min(scenes, 100)))]:
                shutil.copyfile(file, folder / "real" / file.name.replace("scene0609_02", name))
        if scenes <= 100:
            data = ["--dataset", "scannet", "--data_dir", folder / "real"]
            sets["real"] = [*data, "--batch_size", 8]
    return sets


def relation(_: Path) -> None:
    """Steps with and without ARM3D take turns, so that both see the same machine."""
    header("Step with ARM3D, ms", "Without", "ARM3D's share, %")
    scenes = synthetic.open_split("train")
    batches = Batches(scenes=scenes, inputs=PAPER.inputs, augmentation=PAPER.augmentation)
    batch = batches((0, range(8))).to(DEVICE)
    configs = PAPER, parse_flags(["--recipe", "paper"])
    steps = [Step(make_card(config, scenes).build().to(DEVICE), config) for config in configs]
    times = [[milliseconds(partial(step, [batch], 0), 1) for step in steps] for _turn in range(7)]
    with_it, without = np.median(times, axis=0).tolist()
    row(with_it, without, 100 * (1 - without / with_it))


def detection(folder: Path) -> None:
    """Points to boxes. ARM3D's weights are untrained, which leaves NMS the most boxes."""
    header("Weights", "Room", "Points", "ms", "Plain", "Ratio")
    card = make_card(PAPER, synthetic.open_split("train"))
    write_weights(folder / "arm3d", card, card.build().state_dict())
    for weights, path in ("VoteNet + ARM3D", folder / "arm3d"), ("bundled", None):
        detector = Detector.load(path, DEVICE)
        for name, room in rooms().items():
            for count in (5_000, 40_000, 400_000):
                detect = partial(detector, resampled(room, count))
                with plain_layers():
                    plain = milliseconds(detect, 5)
                ours = milliseconds(detect)
                row(weights, name, f"{count:,}", ours, plain, plain / ours)


def building(folder: Path) -> None:
    """A floor of 6 × 6 rooms, from a PLY file to all four results."""
    import plyfile

    header("Points", "demo.py, s", "Peak memory, MB")
    floor = floor_of(resampled(rooms()["simulated"], 10_000_000 // 36 + 1), 6)
    vertices = floor.view([(axis, "f4") for axis in "xyz"])[:, 0]
    plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")]).write(folder / "floor.ply")
    finished = python(ROOT / "demo.py", folder / "floor.ply", "--dump_dir", folder / "out")
    row(f"{len(floor):,}", finished.seconds, finished.peak_mb)


if __name__ == "__main__":
    reuse_memory()
    torch.manual_seed(0)
    run_sections([training, scaling, relation, detection, building])
