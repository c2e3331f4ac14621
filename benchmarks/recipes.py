"""What a recipe or a part is worth on simulated rooms.

Each run takes one core. Runs are kept in log_recipes/ and resume, so sections can share the cores.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from harness import ROOT, header, history, python, row, run_sections

RUNS = ROOT / "log_recipes"
SEEDS = (0, 1)
# The blocks are the study's best two on SUN RGB-D.
PARTS = {
    "nothing": [],
    "ARM3D": ["--relation", "arm3d"],
    "CBAM": ["--attention", "cbam"],
    "SE": ["--attention", "se"],
}
# About an hour, with the published drops in the rate and the norms' momentum brought forward.
PAPER = ["--recipe", "paper", "--train_scenes", 2300, "--max_epoch", 5, "--bn_decay_step", 1]
PAPER += ["--lr_decay_steps", 4, "--lr_decay_rates", 0.1]
SHORT = ["--train_scenes", 2400, "--max_epoch", 1]


def race(_: Path) -> None:
    """`modern` must pass, in a quarter of the time, the mAP@0.5 that `paper` has after an hour."""
    header("Recipe", "Scenes seen", "Minutes", "mAP@0.25", "mAP@0.5")
    runs = {"paper": _run("paper", *PAPER), "modern": _run("nothing-0", *SHORT, "--seed", 0)}
    for name, run in runs.items():
        row(name, f"{run['scenes']:,}", run["minutes"], run["mAP@0.25"], run["mAP@0.5"])
    paper, modern = runs.values()
    if modern["mAP@0.5"] < paper["mAP@0.5"] or modern["minutes"] > paper["minutes"] / 4:
        sys.exit("modern is not four times as quick.")


def parts(_: Path) -> None:
    """Each seed's score, after the same scenes."""
    header("Added to modern", "Minutes", "mAP@0.25", "mAP@0.5")
    for name, flags in PARTS.items():
        runs = [_run(f"{name.lower()}-{seed}", *SHORT, *flags, "--seed", seed) for seed in SEEDS]
        scores = (", ".join(f"{run[key]:.3f}" for run in runs) for key in ("mAP@0.25", "mAP@0.5"))
        row(name, float(np.mean([run["minutes"] for run in runs])), *scores)


def _run(name: str, *flags: object) -> dict[str, Any]:
    """The last epoch's scores on 200 other rooms, with the scenes and training time of all."""
    common = ["--val_scenes", 200, "--workers", 0, "--device", "cpu", "--precision", "fp32"]
    python(ROOT / "train.py", "--log_dir", RUNS / name, *common, *flags)
    epochs = history(RUNS / name)
    scenes, seconds = (sum(epoch[key] for epoch in epochs) for key in ("scenes", "seconds"))
    return epochs[-1] | {"scenes": scenes, "minutes": seconds / 60}


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    run_sections([race, parts])
