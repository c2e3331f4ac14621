"""TR3D's speed beside its plain definition, its memory, and its learning from scratch.

    VOTELAB_SAMPLES=... python benchmarks/tr3d.py [speed] [scaling] [memory] [learning]

On one thread, times are processor time. Without the samples, it works on simulated rooms.
"""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from harness import evaluate, header, row, run_sections, samples, train
from torch import Tensor

from votelab import scannet, synthetic
from votelab.engine.devices import autocast, reuse_memory
from votelab.models import TR3D, Task
from votelab.pointnet2 import plain_layers
from votelab.scenes.labels.box_file import write_box_file
from votelab.scenes.scans import load_scan
from votelab.sparse import Convolution, SparseTensor
from votelab.utils.boxes import BoxSet

REAL_ROOMS = "scene0609_02", "scene0000_00"


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least of some runs, the first of which also warms up."""
    clock, times = time.process_time if torch.get_num_threads() == 1 else time.perf_counter, []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def coloured_rooms() -> dict[str, Tensor]:
    """Each is a batch of one."""
    if folder := samples():
        scans = {name: load_scan(folder / f"labelled/val/{name}.ply") for name in REAL_ROOMS}
        rooms = {
            name: np.hstack([scan.xyz, np.asarray(scan.colors)]) for name, scan in scans.items()
        }
    else:
        xyz = synthetic.simulate_room(1).xyz
        rooms = {"simulated": np.hstack([xyz, np.full_like(xyz, 0.5)])}
    return {name: torch.from_numpy(points).float()[None] for name, points in rooms.items()}


def scannet_model() -> TR3D:
    sizes = tuple(map(tuple, scannet.MEAN_SIZES.tolist()))
    task = Task(channels=("color",) * 3, classes=scannet.CLASSES, mean_sizes=sizes, oriented=False)
    return TR3D(task, TR3D.Config())


def both_times(model: TR3D, points: Tensor, repeats: int = 3) -> tuple[float, float]:
    """From points to the head's outputs, and the same with the backward pass."""

    def backward() -> None:
        model.zero_grad()
        sites = model.train()(points).sites
        (sites.codes.sum() + sites.logits.sum()).backward()

    with torch.no_grad():
        forward = seconds(lambda: model.eval()(points), repeats)
    return forward, seconds(backward, repeats)


def gigaflop(model: TR3D, points: Tensor) -> float:
    """Of the convolutions in a forward pass."""
    counts = []

    def count(layer: Convolution, given: tuple[SparseTensor, ...]) -> None:
        _, pairs = layer.connect(given[0].sites)
        counts.append(2 * len(pairs.inputs) * layer.inputs * layer.outputs)

    layers = (layer for layer in model.modules() if isinstance(layer, Convolution))
    hooks = [layer.register_forward_pre_hook(count) for layer in layers]
    with torch.no_grad():
        model.eval()(points)
    for hook in hooks:
        hook.remove()
    return sum(counts) / 1e9


def speed(folder: Path) -> None:
    model, square = scannet_model(), torch.rand(1024, 1024)
    print(f"torch.mm: {2 * 1024**3 / 1e9 / seconds(lambda: square @ square, 9):.0f} GFLOP/s")
    header("Room", "Pass", "GFLOP", "Plain, s", "Kernels, s", "Ratio", "GFLOP/s", "bfloat16, s")
    for name, points in coloured_rooms().items():
        forward = gigaflop(model, points)
        with plain_layers():
            plain = both_times(model, points, repeats=2)
        fast = both_times(model, points)
        with autocast(points.device, bfloat16=True):
            mixed = both_times(model, points)
        passes = ("forward", forward), ("with backward", 3 * forward)
        for (kind, work), slow, quick, half in zip(passes, plain, fast, mixed, strict=True):
            row(name, kind, work, slow, quick, slow / quick, work / quick, half)


def scaling(folder: Path) -> None:
    """One scene of several copies of a room, which lie whole cells apart."""
    model, room = scannet_model(), next(iter(coloured_rooms().values()))
    step = torch.tensor([12.8, 0, 0, 0, 0, 0])
    header("Rooms", "Forward, s a room", "With backward, s a room")
    for count in 1, 10:
        floor = torch.cat([room + place * step for place in range(count)], dim=1)
        row(count, *(taken / count for taken in both_times(model, floor, repeats=2)))


def labelled_rooms(folder: Path, names: dict[str, str]) -> list[object]:
    """The flags for a data set that trains and validates on the same rooms, under new names."""
    for split in "train", "val":
        (folder / split).mkdir(parents=True)
        for seed, (name, source) in enumerate(names.items()):
            if real := samples():
                for suffix in ".ply", ".json":
                    file = real / f"labelled/val/{source}{suffix}"
                    shutil.copyfile(file, folder / split / (name + suffix))
            else:
                room = synthetic.simulate_room(2 * seed + 1)
                truth = BoxSet(room.boxes, room.labels, synthetic.CLASSES)
                np.save(folder / split / f"{name}.npy", room.xyz)
                write_box_file(folder / split / f"{name}.json", truth)
    return ["--dataset", "custom", "--data_dir", folder, *["--use_color"] * bool(samples())]


def memory(folder: Path) -> None:
    """The whole of train.py, for two steps of four rooms with all their points."""
    rooms = {f"{name}_{copy}": name for name in REAL_ROOMS for copy in "ab"}
    flags = ["--model", "tr3d", "--recipe", "paper", "--batch_size", 4, "--max_epoch", 2]
    flags += ["--drop_points", 0, "--voxel_size", 0, "--val_scenes", 1, "--workers", 0]
    _, finished = train(folder / "log", *labelled_rooms(folder / "data", rooms), *flags)
    header("Rooms in a step", "Peak, MB")
    row(len(rooms), finished.peak_mb)


def learning(folder: Path) -> None:
    """From scratch, scored on the three rooms that it trains on."""
    rooms = {name: name for name in (*REAL_ROOMS, "sunrgbd_000001")}
    data = labelled_rooms(folder / "data", rooms)
    lines, finished = train(folder / "log", "--model", "tr3d", *data)
    weights = folder / "log/model.safetensors"
    scores = evaluate(folder / "eval", "--checkpoint_path", weights, *data[:4])
    header("Epochs", "Minutes", "mAP@0.25", "mAP@0.5")
    row(len(lines), finished.seconds / 60, scores["0.25"]["mAP"], scores["0.5"]["mAP"])


if __name__ == "__main__":
    reuse_memory()
    run_sections([speed, scaling, memory, learning])
