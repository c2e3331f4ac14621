"""The working tree beside a commit, in one run and taking turns.

    python benchmarks/against.py COMMIT [start_up] [detection] [evaluation] [votenet_step]
                                        [default_step] [default_run]

Each side is a copy in a scratch folder, with its own compiled kernels, and is used only as users
use it: through the scripts and `Detector`. Both have the commit's bundled weights, except in
rows that say otherwise. Real scans need VOTELAB_SAMPLES.
"""

import compileall
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from harness import (
    ROOT,
    Finished,
    floor_of,
    header,
    history,
    python,
    rooms,
    row,
    run_sections,
    samples,
)

from votelab import synthetic
from votelab.engine.devices import uses_bfloat16
from votelab.scenes.scans import read_points

ROOMS = 300  # that are scored
BUNDLED = "engine/bundled.safetensors"


class Side(NamedTuple):
    name: str
    home: Path  # holds votelab/, and all that this side writes

    @property
    def environment(self) -> dict[str, str]:
        kernels = self.home / "kernels"
        return os.environ | {"PYTHONPATH": str(self.home), "NUMBA_CACHE_DIR": str(kernels)}

    def run(self, script: str, *flags: object, watch_workers: bool = False) -> Finished:
        words = self.home / "votelab" / script, *flags
        return python(*words, watch_workers=watch_workers, env=self.environment, cwd=self.home)


def export(commit: str, folder: Path) -> tuple[Side, Side]:
    sides = old, new = Side(commit, folder / "old"), Side("Working tree", folder / "new")
    with tarfile.open(fileobj=io.BytesIO(_git("archive", commit))) as archive:
        archive.extractall(old.home / "votelab", filter="data")
    listed = _git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in os.fsdecode(listed).split("\0"):
        if (ROOT / name).is_file():
            (copy := new.home / "votelab" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, copy)
    shutil.copyfile(old.home / "votelab" / BUNDLED, new.home / "votelab" / BUNDLED)
    compileall.compile_dir(folder, quiet=1)  # as an installation does
    for side in sides:
        program = "import votelab.utils.errors as module; print(module.__file__)"
        found = python("-c", program, env=side.environment, cwd=side.home).output.strip()
        if not Path(found).is_relative_to(side.home):
            sys.exit(f"The installed votelab at {found} hides the copy of {side.name}.")
    return sides


@contextmanager
def own_weights(sides: Sequence[Side]) -> Iterator[None]:
    """Give the working tree its own bundled weights for a while."""
    old, new = (side.home / "votelab" / BUNDLED for side in sides)
    shutil.copyfile(ROOT / BUNDLED, new)
    try:
        yield
    finally:
        shutil.copyfile(old, new)


def _git(*words: str) -> bytes:
    finished = subprocess.run(["git", *words], cwd=ROOT, stdout=subprocess.PIPE, check=False)
    return sys.exit(finished.returncode) if finished.returncode else finished.stdout


def heading(sides: Sequence[Side], title: str) -> None:
    header(title, *(side.name for side in sides), "Ratio")


def compare(name: str, sides: Sequence[Side], cost: Callable[[Side], float], turns: int) -> None:
    """A row with each side's median, and how many times less the working tree takes."""
    old, new = np.median([[cost(side) for side in sides] for _ in range(turns)], axis=0).tolist()
    row(name, old, new, old / new)


def start_up(sides: Sequence[Side], folder: Path) -> None:
    """From starting demo.py on one room until it has written everything and ended."""
    heading(sides, "demo.py, s")
    if real := samples():
        room = real / "labelled/val/scene0609_02.ply"
    else:
        np.save(room := folder / "room.npy", rooms()["simulated"])
    for side in sides:
        shutil.rmtree(side.environment["NUMBA_CACHE_DIR"], ignore_errors=True)
    for name, turns in ("First run", 1), ("Later runs", 5):
        compare(name, sides, lambda side: side.run("demo.py", room).seconds, turns)
    with own_weights(sides):
        sides[1].run("demo.py", room)  # compiles
        name = "Later runs, each with its own weights"
        compare(name, sides, lambda side: side.run("demo.py", room).seconds, turns=3)


def detection(sides: Sequence[Side], folder: Path) -> None:
    """`Detector` with the bundled weights, from an array to boxes, cleaning included."""
    heading(sides, "Detector, ms")
    _time_detectors(sides, folder)
    heading(sides, "Detector, each with its own weights, ms")
    with own_weights(sides):
        _time_detectors(sides, folder)


def _time_detectors(sides: Sequence[Side], folder: Path) -> None:
    with ExitStack() as stack:
        command = [sys.executable, Path(__file__).with_name("time_detector.py")]
        start = partial(
            subprocess.Popen, command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        timers = {side: stack.enter_context(start(env=side.environment)) for side in sides}

        def mean_time(files: Sequence[Path], side: Side) -> float:
            requests, replies = timers[side].stdin, timers[side].stdout
            assert requests and replies
            requests.write("".join(f"{file}\n" for file in files))
            requests.flush()
            return statistics.mean(float(replies.readline()) for _ in files)

        for name, scans in _scans().items():
            files = [folder / f"{number}.npy" for number in range(len(scans))]
            for file, xyz in zip(files, scans, strict=True):
                np.save(file, xyz)
            is_quick = sum(map(len, scans)) < 200_000
            compare(name, sides, partial(mean_time, files), turns=9 if is_quick else 3)


def _scans() -> dict[str, list[np.ndarray]]:
    if real := samples():
        files = {
            "Single views, the mean of 25": sorted(real.glob("frames/val/*.laz"))[::7],
            "VoteNet's demo view": [real / "scans/input_pc_sunrgbd.ply"],
            "A room": [real / "labelled/val/scene0609_02.ply"],
            "A flat": [real / "labelled/val/scene0000_00.ply"],
        }
        scans = {name: [read_points(file).xyz for file in some] for name, some in files.items()}
    else:
        captures = [synthetic.simulate_room(seed).xyz for seed in range(1, 50, 2)]
        scans = {"Simulated scans, the mean of 25": captures, "A room": [rooms()["simulated"]]}
    return scans | {"A floor of 16 rooms": [floor_of(scans["A room"][0], 4)]}


def evaluation(sides: Sequence[Side], folder: Path) -> None:
    """Scoring and the report, on rooms that the commit stored. Then with the simulator included."""
    heading(sides, "eval.py, s")
    stored = "--dataset", "synthetic", "--data_dir", folder / "rooms"
    sides[0].run("prepare.py", *stored, "--train_scenes", 1, "--val_scenes", ROOMS)

    def scoring_time(data: Sequence[object], side: Side) -> float:
        return side.run("eval.py", *data, "--val_scenes", ROOMS).seconds

    for side in sides:
        side.run("eval.py", "--val_scenes", 50)  # compiles
    compare(f"{ROOMS} stored rooms", sides, partial(scoring_time, stored), turns=2)
    compare(f"{ROOMS} rooms of each side's simulator", sides, partial(scoring_time, ()), turns=2)


def votenet_step(sides: Sequence[Side], folder: Path) -> None:
    heading(sides, "VoteNet's step, 8 × 40,000 points, ms")
    _steps(sides, folder, 8, "--recipe", "paper", "--num_point", 40_000, "--batch_size", 8)


def default_step(sides: Sequence[Side], folder: Path) -> None:
    """Each side's default recipe, which says what a scene costs but not what it teaches."""
    heading(sides, "The default recipe's training on 64 scenes, ms")
    _steps(sides, folder, 64)


def _steps(sides: Sequence[Side], folder: Path, scenes: int, *flags: object) -> None:
    """The median epoch after the first, on rooms that the commit stored, with their loading."""
    data = ["--data_dir", folder / "rooms", "--train_scenes", scenes, "--val_scenes", 1]
    sides[0].run("prepare.py", "--dataset", "synthetic", *data)

    def epoch_time(precision: str, side: Side) -> float:
        run = ["--log_dir", log := side.home / "steps", "--overwrite", "--max_epoch", 8]
        side.run("train.py", *data, *run, *flags, "--precision", precision, "--device", "cpu")
        epochs = history(log)[1:]
        return 1e3 * scenes * statistics.median(e["seconds"] / e["scenes"] for e in epochs)

    compare("float32", sides, partial(epoch_time, "fp32"), turns=1)
    if uses_bfloat16("auto", torch.device("cpu")):
        compare("bfloat16", sides, partial(epoch_time, "bf16"), turns=1)


def default_run(sides: Sequence[Side], folder: Path, flags: Sequence[object] = ()) -> None:
    """train.py with no flags, once its kernels are compiled. Each side scores its own weights."""
    heading(sides, "train.py")
    counts = ["--train_scenes", 1, "--val_scenes", ROOMS]
    sides[0].run("prepare.py", "--dataset", "synthetic", "--data_dir", folder / "rooms", *counts)
    sets = {"simulated rooms": ["synthetic", "--data_dir", folder / "rooms", "--val_scenes", ROOMS]}
    if real := samples():
        sets["real single views"] = ["custom", "--data_dir", real / "frames", "--repeats", 3]

    results = []
    for side in sides:
        brief = ["--train_scenes", 32, "--val_scenes", 2, "--max_epoch", 1]
        side.run("train.py", *brief, "--log_dir", "brief")
        finished = side.run("train.py", *flags, watch_workers=True)
        result = {"Time, s": finished.seconds, "Peak memory, MB": finished.peak_mb}
        for name, data in sets.items():
            weights = ["--checkpoint_path", "log/model.safetensors"]
            side.run("eval.py", *weights, "--dump_dir", "scores", "--dataset", *data)
            metrics = json.loads((side.home / "scores/metrics.json").read_text())
            result |= {f"mAP@{t}, {name}": 100 * metrics[t]["mAP"] for t in ("0.25", "0.5")}
        results.append(result)
    old, new = results
    for name in old:
        row(name, old[name], new[name], "" if "mAP" in name else old[name] / new[name])


SECTIONS = start_up, detection, evaluation, votenet_step, default_step, default_run

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        run_sections(SECTIONS, export(sys.argv.pop(1), Path(scratch)))
