"""Time each scan reader against its library's bare read, and the whole of `load_scan`.

    python benchmarks/readers.py --points 1000000 --memory

A bare read is the library's own call, up to (N, 3) arrays of coordinates and colours in memory.
"""

import logging
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import laspy
import numpy as np
import pye57
import trimesh
import tyro
from PIL import Image
from plyfile import PlyData
from pypcd4 import PointCloud

from votelab.scenes.scans import ScanOptions, load_scan, read_points

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from scan_rooms import WRITERS, make_room

RGB = ("red", "green", "blue")


def columns(table: object, *groups: tuple[str, ...]) -> list[np.ndarray]:
    return [np.column_stack([table[name] for name in names]) for names in groups]  # type: ignore[index]


def bare_ply(path: Path) -> object:
    return columns(PlyData.read(path)["vertex"], tuple("xyz"), RGB)


def bare_pcd(path: Path) -> object:
    cloud = PointCloud.from_path(path)
    return cloud.numpy(tuple("xyz")), cloud.decode_rgb(cloud.pc_data["rgb"].view(np.float32))


def bare_las(path: Path) -> object:
    las = laspy.read(path)
    return las.xyz, columns(las, RGB)


def bare_e57(path: Path) -> object:
    groups = [tuple(f"cartesian{a}" for a in "XYZ"), tuple(f"color{c.title()}" for c in RGB)]
    with pye57.E57(str(path)) as file:
        scans = [
            columns(file.read_scan(index, colors=True, ignore_missing_fields=True), *groups)
            for index in range(file.scan_count)
        ]
    return [np.concatenate(parts) for parts in zip(*scans, strict=True)]


def bare_mesh(path: Path) -> object:
    (cloud,) = trimesh.load_scene(path, process=False).geometry.values()
    return cloud.vertices, cloud.colors[:, :3] / np.float32(255)


def bare_npz(path: Path) -> object:
    with np.load(path) as stored:
        return stored["xyz"], stored["rgb"] / np.float32(255)


def bare_array(rows: np.ndarray) -> object:
    return rows[:, :3], rows[:, 3:6] / np.float32(255)


def bare_depth(path: Path) -> object:
    depth = np.asarray(Image.open(path))
    rows, cols = np.nonzero(depth)
    z, middle = depth[rows, cols] / 1000, len(depth) / 2
    return np.column_stack([(cols - middle) * z / len(depth), (rows - middle) * z / len(depth), z])


BARE: dict[str, Callable[[Path], object]] = {
    "binary.ply": bare_ply,
    "ascii.ply": bare_ply,
    "binary.pcd": bare_pcd,
    "compressed.pcd": bare_pcd,
    "room.las": bare_las,
    "room.laz": bare_las,
    "room.e57": bare_e57,
    "room.obj": bare_mesh,
    "room.glb": bare_mesh,
    "room.xyz": np.loadtxt,
    "room.csv": lambda path: np.loadtxt(path, delimiter=",", skiprows=1),
    "room.npy": lambda path: bare_array(np.load(path)),
    "room.npz": bare_npz,
    "room.bin": lambda path: bare_array(np.fromfile(path, np.float32).reshape(-1, 6)),
    "depth.png": bare_depth,
}


@dataclass(frozen=True)
class Options:
    points: tuple[int, ...] = (1_000_000,)
    files: tuple[str, ...] = tuple(BARE)
    memory: bool = False
    """Also trace the peak that `load_scan` allocates, which takes as long again."""


def write(path: Path, xyz: np.ndarray, rgb: np.ndarray) -> ScanOptions:
    if path.name in WRITERS:
        WRITERS[path.name][1](path, xyz, rgb)
        return ScanOptions()
    side = int(len(xyz) ** 0.5)
    slope = np.linspace(3000, 1000, side)[:, None] + rgb[: side**2, 0].reshape(side, side) / 16
    Image.fromarray(slope.astype(np.uint16)).save(path)
    path.with_name("camera.txt").write_text(f"{side} {side} {side / 2} {side / 2}")
    return ScanOptions(intrinsics=path.with_name("camera.txt"))


def best_milliseconds(call: Callable[..., object], *arguments: object) -> float:
    """The fastest of up to 7 calls, or of as many as start within 1 s."""
    times: list[float] = []
    while len(times) < 7 and sum(times) < 1:
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def peak_megabytes(path: Path, options: ScanOptions) -> float:
    tracemalloc.start()
    load_scan(path, options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main(options: Options) -> None:
    logging.disable()
    print("| File | Points | Bare, ms | `read_points`, ms | Ratio | `load_scan`, ms | Peak, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for count in options.points:
        xyz, rgb = (values[:count] for values in make_room(density=count / 100))
        for name in options.files:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, name)
                flags = write(path, xyz, rgb)
                bare = best_milliseconds(BARE[name], path)
                ours = best_milliseconds(read_points, path, flags)
                whole = best_milliseconds(load_scan, path, flags)
                peak = f"{peak_megabytes(path, flags):,.0f}" if options.memory else ""
            print(
                f"| {name} | {count:,} | {bare:,.1f} | {ours:,.1f} | {ours / bare:.2f} "
                f"| {whole:,.1f} | {peak} |",
                flush=True,
            )


if __name__ == "__main__":
    main(tyro.cli(Options))
