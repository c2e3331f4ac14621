"""Checks that training works, too long for the tests. One that misses its mark exits non-zero."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from harness import ROOT, evaluate, header, row, run_sections, samples, train

from votelab import synthetic
from votelab.scenes.labels.box_file import write_box_file
from votelab.utils.boxes import BoxSet

NEW_CLASSES = {"chair": "seat", "table": "bench", "garbagebin": "pail"}


def real_rooms(folder: Path) -> None:
    """ARM3D from scratch learns three real rooms by heart."""
    real = samples() or sys.exit("Set VOTELAB_SAMPLES to the folder of real scans.")
    for split in ("train", "val"):
        shutil.copytree(real / "labelled/val", folder / split, copy_function=shutil.copyfile)
    _learn_by_heart("Three real rooms", folder, 0.8, "--relation", "arm3d", "--max_epoch", 500)


def fine_tuning(folder: Path) -> None:
    """The manual's commands for one's own data, on eight scans in three new classes."""
    _write_scans(folder, 1)
    _learn_by_heart("Eight scans, three new classes", folder, 0.9, "--init_from", "bundled")


def other_sizes(folder: Path) -> None:
    for factor in (0.1, 10):
        _write_scans(folder / str(factor), factor)
        flags = ["--init_from", "bundled", "--max_epoch", 40]
        _learn_by_heart(f"Objects × {factor}", folder / str(factor), 0.7, *flags)


def bfloat16(folder: Path) -> None:
    """One short run at each precision, and a second seed to show what chance alone moves."""
    header("Precision", "Seed", "Loss, last epoch", "mAP@0.25")
    losses = []
    for precision, seed in ("fp32", 0), ("bf16", 0), ("fp32", 1):
        flags = ["--train_scenes", 200, "--val_scenes", 50, "--max_epoch", 3, "--seed", seed]
        last = train(folder, "--precision", precision, *flags)[0][-1]
        row(precision, seed, last["loss"], last["mAP@0.25"])
        losses.append(last["loss"])
    if abs(losses[1] / losses[0] - 1) > 0.03:
        sys.exit("bfloat16's loss is over 3% from float32's.")


def memory(folder: Path) -> None:
    """Resident memory of the same run on ten times ScanNet's number of scenes, and over time."""
    header("Training scenes", "MB after 30 s", "After 60 s", "After 90 s")
    for scenes in (1_201, 12_010):
        flags = ["--train_scenes", str(scenes), "--log_dir", str(folder / str(scenes))]
        with subprocess.Popen(
            [sys.executable, ROOT / "train.py", *flags], stdout=subprocess.DEVNULL
        ) as run:
            sizes = []
            for _ in range(3):
                time.sleep(30)
                sizes.append(
                    int(subprocess.check_output(["ps", "-o", "rss=", str(run.pid)])) / 1024
                )
            run.kill()
        row(f"{scenes:,}", *sizes)


def _learn_by_heart(title: str, folder: Path, mark: float, *flags: object) -> None:
    header("Check", "Epochs", "Seconds", "mAP@0.25", "mAP@0.5")
    data = ["--dataset", "custom", "--data_dir", folder]
    epochs, finished = train(folder / "log", *data, *flags)
    scores = evaluate(
        folder / "scores", *data, "--checkpoint_path", folder / "log/model.safetensors"
    )
    row(title, len(epochs), finished.seconds, scores["0.25"]["mAP"], scores["0.5"]["mAP"])
    if scores["0.25"]["mAP"] < mark:
        sys.exit(f"{title}: mAP@0.25 is below {mark}.")


def _write_scans(folder: Path, factor: float) -> None:
    """The first eight validation rooms that hold all three classes, as both splits."""
    written = 0
    for seed in range(1, 9999, 2):
        room = synthetic.simulate_room(seed)
        names = [NEW_CLASSES.get(synthetic.CLASSES[label], "") for label in room.labels]
        if set(names) >= set(NEW_CLASSES.values()):
            boxes = room.boxes[np.flatnonzero(names)] * ([factor] * 6 + [1])
            for split in ("train", "val"):
                (folder / split).mkdir(parents=True, exist_ok=True)
                np.save(folder / split / f"{seed}.npy", room.xyz * factor)
                write_box_file(
                    folder / split / f"{seed}.json", BoxSet.named(boxes, [*filter(None, names)])
                )
            written += 1
        if written == 8:
            return


if __name__ == "__main__":
    run_sections([real_rooms, fine_tuning, other_sizes, bfloat16, memory])
