"""What the benchmarks share: a clock, a table, rooms to work on, and scripts run as users do."""

import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from threading import Event, Thread
from typing import Any, NamedTuple

import numpy as np
import torch

from votelab import synthetic
from votelab.scenes.scans import load_scan

ROOT = Path(__file__).parents[1]


class Finished(NamedTuple):
    seconds: float
    peak_mb: float  # of resident memory
    output: str


def milliseconds(work: Callable[[], object], repeats: int = 15) -> float:
    """The median, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])


def header(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells: object) -> None:
    texts = (
        f"{cell:,.0f}" if isinstance(cell, float) and cell >= 100
        else f"{cell:.3g}" if isinstance(cell, float)
        else str(cell)
        for cell in cells
    )  # fmt: skip
    print(f"| {' | '.join(texts)} |", flush=True)


def describe_machine() -> None:
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    cpu = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    print(f"{cpu}, {torch.get_num_threads()} threads{gpu}; torch {torch.__version__}")


def samples() -> Path | None:
    folder = os.environ.get("VOTELAB_SAMPLES")
    return Path(folder).resolve() if folder else None


def rooms() -> dict[str, np.ndarray]:
    """A simulated room, and ScanNet's scene0609_02 where VOTELAB_SAMPLES has it."""
    simulated = (synthetic.simulate_room(seed).xyz for seed in range(1, 999, 2))
    found = {"simulated": next(xyz for xyz in simulated if len(xyz) >= 40_000)}
    if folder := samples():
        found["real"] = load_scan(folder / "labelled/val/scene0609_02.ply").xyz
    return found


def resampled(xyz: np.ndarray, count: int) -> np.ndarray:
    """So many distinct points of the same room."""
    rng = np.random.default_rng(0)
    if count <= len(xyz):
        return xyz[rng.choice(len(xyz), count, replace=False)]
    return xyz[rng.integers(len(xyz), size=count)] + rng.normal(0, 0.005, (count, 3)).astype("f4")


def floor_of(room: np.ndarray, side: int) -> np.ndarray:
    """A square of copies of a room, `side` of them each way."""
    places = np.indices((side, side, 1)).reshape(3, -1, 1).transpose(1, 2, 0)
    floor = room + (np.ptp(room, axis=0) + 0.3) * places
    return np.ascontiguousarray(floor, np.float32).reshape(-1, 3)


def python(*words: object, watch_workers: bool = False, **settings: Any) -> Finished:
    """Run a script of the repository, or any other Python command line, in a new process.

    The peak is that of its largest process. On Linux, `watch_workers` also counts them together.
    """
    start, together = time.perf_counter(), [0.0]
    with tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, *map(str, words)]
        process, ended = subprocess.Popen(command, stdout=log, stderr=log, **settings), Event()

        def watch() -> None:
            while not ended.wait(1):
                together.append(_megabytes_with_children(process.pid))

        if watch_workers:
            Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        ended.set()
        log.seek(0)
        output = log.read()
    if status:
        sys.exit(output)
    return Finished(time.perf_counter() - start, max(usage.ru_maxrss / 1024, *together), output)


def _megabytes_with_children(pid: int) -> float:
    """A page that several processes share counts once."""
    try:
        own = Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0]
        children = " ".join(f.read_text() for f in Path(f"/proc/{pid}/task").glob("*/children"))
    except (OSError, IndexError):  # it has just ended
        return 0
    return int(own) / 1024 + sum(_megabytes_with_children(int(pid)) for pid in children.split())


def train(folder: Path, *flags: object) -> tuple[list[dict[str, Any]], Finished]:
    finished = python(ROOT / "train.py", "--log_dir", folder, "--overwrite", *flags)
    return history(folder), finished


def history(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def evaluate(folder: Path, *flags: object) -> dict[str, Any]:
    python(ROOT / "eval.py", "--dump_dir", folder, *flags)
    return json.loads((folder / "metrics.json").read_text())


def run_sections(sections: Iterable[Callable[..., None]], *given: object) -> None:
    """Those named on the command line, or all. Each gets `given`, and a scratch folder."""
    by_name = {section.__name__: section for section in sections}
    if not set(sys.argv[1:]) <= set(by_name):
        sys.exit(f"The sections are: {' '.join(by_name)}")
    describe_machine()
    for name in sys.argv[1:] or by_name:
        with tempfile.TemporaryDirectory() as folder:
            by_name[name](*given, Path(folder))
