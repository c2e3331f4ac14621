"""Time `DepthFusion` on ever new noisy views of one room, and follow its memory and its error.

    python benchmarks/sequences.py --frames 20 200 2000

Times are the processor's. Resident memory is read from /proc, so it shows only on Linux.
"""

import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro

from votelab.scenes.scans import DepthFusion, read_points

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from depth_rooms import LAYOUTS, Camera, distance_to_surfaces, look_around, random_pose, spoil

KINECT = Camera(640, 480, 585.0)


@dataclass(frozen=True)
class Options:
    frames: tuple[int, ...] = (20, 200, 2000)
    color: bool = True
    folders: bool = True
    """Also time reading a folder in each layout."""


def resident_megabytes() -> str:
    status = Path("/proc/self/status")
    if not status.exists():
        return ""
    return f"{int(status.read_text().partition('VmRSS:')[2].split()[0]) * 1024 / 1e6:,.0f}"


def stream(options: Options) -> None:
    print(
        "| Frames | `add`, median ms | slowest | `nbytes`, MB | Resident, MB | `cloud`, ms "
        "| Points | Error, median mm | 99.9th percentile |\n|--:|" + "--:|" * 8
    )
    rng = np.random.default_rng(0)
    color = rng.integers(0, 256, (480, 640, 3), np.uint8) if options.color else None
    warm = DepthFusion(KINECT.intrinsics)
    warm.add(KINECT.depth(pose := look_around(1)[0]), pose, color)
    warm.cloud()
    del warm

    fusion, times = DepthFusion(KINECT.intrinsics), []
    for count in sorted(options.frames):
        while fusion.frames < count:
            pose = random_pose(rng)
            depth = spoil(KINECT.depth(pose), rng)
            start = time.process_time()
            fusion.add(depth, pose, color)
            times.append(1e3 * (time.process_time() - start))
        resident, start = resident_megabytes(), time.process_time()
        xyz = fusion.cloud().xyz
        seconds = time.process_time() - start
        errors = 1e3 * distance_to_surfaces(xyz[::10])
        print(
            f"| {count:,} | {np.median(times):.1f} | {max(times):.1f} | {fusion.nbytes / 1e6:.0f} "
            f"| {resident} | {1e3 * seconds:.0f} | {len(xyz):,} | {np.median(errors):.1f} "
            f"| {np.quantile(errors, 0.999):.0f} |",
            flush=True,
        )
        del xyz, errors
        times = []


def folders(frames: int = 16) -> None:
    print(f"\n| Layout | `read_points` of {frames} frames, ms a frame |\n|---|--:|")
    for name, write in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), KINECT, look_around(frames))
            start = time.process_time()
            read_points(folder)
            print(f"| {name} | {1e3 * (time.process_time() - start) / frames:.0f} |")


if __name__ == "__main__":
    given = tyro.cli(Options)
    stream(given)
    if given.folders:
        folders()
