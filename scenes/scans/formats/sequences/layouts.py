"""The layouts of 7-Scenes, ScanNet's export and TUM RGB-D, in any letter case."""

import os
import re
from pathlib import Path

import numpy as np

from .....utils.errors import InputError
from ...camera import is_lost, read_numbers, read_pose
from .frames import COLOR_SUFFIXES, Frame, Recording, entries, numbered
from .tum import TRAJECTORY, read_tum

DEPTH_ENDING, POSE_ENDING = ".depth.png", ".pose.txt"  # 7-Scenes'
# As 3DMatch, ScanNet's two exports and ETH3D name them. The most specific comes first.
DEPTH_CAMERA = (
    *("intrinsic_depth.txt", "intrinsics_depth.txt"),
    *("camera-intrinsics.txt", "intrinsics.txt", "calibration.txt"),
)
COLOR_CAMERA = ("intrinsic_color.txt", "intrinsics_color.txt")


def is_sequence(path: Path) -> bool:
    """Whether it is a folder that holds both depth frames and poses. None of them is read."""
    if not os.access(path, os.R_OK | os.X_OK):
        return False
    held = entries(path)
    if "depth" in held and ("pose" in held or TRAJECTORY in held):
        return held["depth"].is_dir()
    return all(any(name.endswith(end) for name in held) for end in (DEPTH_ENDING, POSE_ENDING))


def is_camera_file(file: Path) -> bool:
    """Whether it is named as a sequence's pose or intrinsics are."""
    name = file.name.lower()
    return name.endswith(POSE_ENDING) or name in (*DEPTH_CAMERA, *COLOR_CAMERA)


def sequence_files(folder: Path) -> list[Path]:
    """Every file that the scan may be made from."""
    held = entries(folder)
    places = (held.get(name) for name in ("depth", "pose", "color", "rgb", "intrinsic"))
    files = [*held.values(), *(file for place in places for file in entries(place).values())]
    camera = find_camera(folder, DEPTH_CAMERA)
    inputs = [file for file in files if re.search(r"\.(png|jpe?g|txt)$", file.name.lower())]
    return [*inputs, camera] if camera else inputs


def find_camera(folder: Path, names: tuple[str, ...]) -> Path | None:
    """Beside the frames, in ScanNet's intrinsic/, or beside the folder as 3DMatch has it."""
    held = entries(folder)
    held = entries(held.get("intrinsic")) | held
    found = [held[name] for name in names if name in held]
    shared = folder.resolve().with_name("camera-intrinsics.txt")
    if not found and shared.name in names and shared.is_file():
        return shared
    return found[0] if found else None


def read_recording(folder: Path) -> Recording:
    held = entries(folder)
    if depths := numbered(folder, DEPTH_ENDING):
        colors = numbered(folder, *(f".color{suffix}" for suffix in COLOR_SUFFIXES))
        return Recording(_paired(depths, numbered(folder, POSE_ENDING), colors), "585 585 320 240")
    depths = numbered(held["depth"], ".png")
    if not depths:
        raise InputError(f"{held['depth']} holds no PNG files. Export the depth as 16-bit PNG.")
    if "pose" not in held:
        return read_tum(held)
    colors = numbered(held.get("color") or held.get("rgb"), *COLOR_SUFFIXES)
    return Recording(_paired(depths, numbered(held["pose"], ".txt"), colors), "578 578 319.5 239.5")


def _paired(
    depths: dict[str, Path], poses: dict[str, Path], colors: dict[str, Path]
) -> list[Frame]:
    if unposed := [depth.name for name, depth in depths.items() if name not in poses]:
        raise InputError(
            f"{len(unposed):,} of its {len(depths):,} depth frames, such as {unposed[0]}, have no "
            "pose file of the same number. Add the poses, or remove those frames."
        )
    return [Frame(depth, _pose(poses[name]), colors.get(name)) for name, depth in depths.items()]


def _pose(file: Path) -> np.ndarray | None:
    numbers, name = read_numbers(file, "the pose")
    return None if is_lost(numbers) else read_pose(numbers, name)
