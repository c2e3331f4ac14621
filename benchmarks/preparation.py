"""Time preparation on one core, and reading what it stores, on full-sized imitation downloads.

Run from a checkout: python benchmarks/preparation.py
"""

import logging
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.io import savemat

from votelab.engine.datasets import SOURCES, DataOptions, DatasetName, open_scenes
from votelab.engine.preparation import PrepareOptions, prepare
from votelab.tests import downloads

SCENES = 20
# Seconds a scene on one core.
SCANNET_BUDGET, SUNRGBD_BUDGET = 0.3, 0.1


def write_scannet(source: Path, rng: np.random.Generator, vertices: int = 150_000) -> None:
    for space in range(SCENES):
        ids = rng.choice(vertices, 1200, replace=False)
        groups = [("chair", own) for own in np.split(ids, 40)]
        xyz, segments = rng.random((vertices, 3)) * 6, rng.choice(ids, vertices)
        downloads.write_scannet_scan(source, f"scene0011_{space:02d}", xyz, segments, groups)


def write_sunrgbd(source: Path, rng: np.random.Generator) -> None:
    """Frames of the largest sensor, 730 × 530, noisy enough to compress like real ones."""
    slope = np.linspace(1000, 5000, 530)[:, None]
    depth = (slope + rng.normal(0, 8, (530, 730))).astype(np.uint16) << 3
    color = (slope[..., None] / 25 + rng.normal(0, 6, (530, 730, 3))).astype(np.uint8)
    images = downloads.encoded(depth, "PNG"), downloads.encoded(color, "JPEG")
    frames = [("val", *images, [downloads.BED] * 6, [downloads.BED] * 6)] * SCENES
    downloads.write_sunrgbd(source, downloads.sunrgbd_files(frames), zipped=True)


def write_sunrgbd_export(source: Path, rng: np.random.Generator) -> None:
    for folder in ("depth", "label"):
        (source / folder).mkdir(parents=True)
    xyz, rgb = rng.random((280_000, 3)) * 6, rng.integers(256, size=(280_000, 3)) / 255
    points = {"instance": np.hstack([xyz, rgb], dtype=np.float32)}
    for number in range(1, SCENES + 1):
        savemat(source / "depth" / f"{number:06d}.mat", points, do_compression=True)
        (source / "label" / f"{number:06d}.txt").write_text(("bed" + " 1" * 12 + "\n") * 6)


def measure(dataset: DatasetName, source: Path, out: Path) -> tuple[float, float, float, float]:
    """For one scene: seconds to prepare, seconds to read, bytes stored, and bytes of memory."""
    start = time.perf_counter()
    prepare(PrepareOptions(dataset=dataset, source=source, data_dir=out / "timed", workers=1))
    preparing = time.perf_counter() - start

    scenes = open_scenes(SOURCES[dataset], DataOptions(data_dir=out / "timed"), "val")
    start = time.perf_counter()
    for name in scenes.names:
        scenes.read(name)
    reading = time.perf_counter() - start
    stored = sum(path.stat().st_size for path in out.rglob("*.safetensors"))

    tracemalloc.start()
    prepare(PrepareOptions(dataset=dataset, source=source, data_dir=out / "traced", workers=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return preparing / SCENES, reading / SCENES, stored / SCENES, peak


def main() -> None:
    logging.disable(logging.WARNING)
    cases: list[tuple[str, DatasetName, Callable[[Path, np.random.Generator], None], float]] = [
        ("ScanNet, 150,000 vertices", "scannet", write_scannet, SCANNET_BUDGET),
        ("SUN RGB-D zips, 730 × 530", "sunrgbd", write_sunrgbd, SUNRGBD_BUDGET),
        ("`sunrgbd_trainval/`, 280,000 points", "sunrgbd", write_sunrgbd_export, SUNRGBD_BUDGET),
    ]
    rows, late = ["| Source | Prepare | Read | Stored | Peak memory |", "|---" * 5 + "|"], []
    for title, dataset, write, budget in cases:
        with TemporaryDirectory() as folder:
            write(Path(folder, "source"), np.random.default_rng(0))
            seconds, read, stored, peak = measure(dataset, Path(folder, "source"), Path(folder))
        rows.append(
            f"| {title} | {seconds:.3f} s | {read * 1e3:.1f} ms | {stored / 1e6:.2f} MB "
            f"| {peak / 1e6:.0f} MB |"
        )
        if seconds > budget:
            late.append(f"{title} is over its budget of {budget} s")
    print("\n".join(rows))
    sys.exit("; ".join(late) or None)


if __name__ == "__main__":
    main()
