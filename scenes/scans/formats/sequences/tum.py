"""TUM RGB-D's layout, in which depth, colour and poses each have their own timestamps."""

import math
import re
from pathlib import Path

import numpy as np

from .....utils.errors import InputError
from ...camera import cells_by_line
from .frames import COLOR_SUFFIXES, Frame, Recording, entries

TRAJECTORY = "groundtruth.txt"
COLUMNS = ("timestamp", "tx", "ty", "tz", "qx", "qy", "qz", "qw")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
DEPTH_SCALE = 5000.0
SIMULTANEOUS = 0.02  # seconds, as in the data set's own tools
LONGEST_GAP = 0.2  # seconds between two poses, across which the camera's path can be interpolated


def read_tum(held: dict[str, Path]) -> Recording:
    """`held` is what the folder holds, by lower-case name."""
    times, depths = _timed_images(held["depth"], held.get("depth.txt"))
    poses = _poses_at(times, held[TRAJECTORY])
    colors: list[Path | None] = [None] * len(depths)
    color_times, images = _timed_images(held.get("rgb"), held.get("rgb.txt"))
    if images:
        nearest = _nearest(color_times, times)
        is_simultaneous = abs(color_times[nearest] - times) <= SIMULTANEOUS
        colors = [images[i] if ok else None for i, ok in zip(nearest, is_simultaneous, strict=True)]
    frames = list(map(Frame, depths, poses, colors))
    return Recording(frames, "525 525 319.5 239.5", DEPTH_SCALE)


def _timed_images(folder: Path | None, listing: Path | None) -> tuple[np.ndarray, list[Path]]:
    """A folder's images in order of time, which is in their names unless a listing gives it."""
    files = {name: file for name, file in entries(folder).items() if name.endswith(COLOR_SUFFIXES)}
    listed = {}
    for cells in cells_by_line(_text(listing)) if listing else ():
        names = [re.split(r"[/\\]", cell)[-1] for cell in cells if cell.endswith(COLOR_SUFFIXES)]
        if names and (stamps := list(filter(NUMBER.fullmatch, cells))):
            listed[names[0]] = stamps[0]
    timed = []
    for name, file in files.items():
        if not NUMBER.fullmatch(stamp := listed.get(name, file.stem)):
            raise InputError(
                f"{file} has no timestamp. Name it by its time in seconds, or list it in "
                f"{file.parent.name}.txt."
            )
        timed.append((float(stamp), file))
    timed.sort()
    return np.array([time for time, _ in timed]), [file for _, file in timed]


def _poses_at(times: np.ndarray, file: Path) -> list[np.ndarray | None]:
    """The camera's pose at each time, or None where the trajectory does not cover it."""
    from scipy.spatial.transform import Rotation

    known, values = _read_trajectory(file)
    after = np.searchsorted(known, times).clip(max=len(known) - 1)
    before, nearest = (after - 1).clip(min=0), _nearest(known, times)
    gap = known[after] - known[before]
    is_between = (known[before] < times) & (times <= known[after]) & (gap <= LONGEST_GAP)
    is_covered = is_between | (abs(known[nearest] - times) <= SIMULTANEOUS)
    if not is_covered.any():
        raise InputError(
            f"its frames are from {times[0]:.2f} to {times[-1]:.2f} s, and none has a pose in "
            f"{file.name}, which runs from {known[0]:.2f} to {known[-1]:.2f} s. Give both in "
            "seconds on one clock."
        )
    start, end = (values[np.where(is_between, rows, nearest)] for rows in (before, after))
    share = ((times - known[before]) / np.where(is_between, gap, np.inf))[:, None]
    first = Rotation.from_quat(start[:, 3:])
    turn = (first.inv() * Rotation.from_quat(end[:, 3:])).as_rotvec()
    poses = np.tile(np.eye(4), (len(times), 1, 1))
    poses[:, :3, :3] = (first * Rotation.from_rotvec(share * turn)).as_matrix()
    poses[:, :3, 3] = start[:, :3] + share * (end - start)[:, :3]
    return [pose if covered else None for pose, covered in zip(poses, is_covered, strict=True)]


def _read_trajectory(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """(T,) rising times and their (T, 7) poses. Rows that are not finite are left out."""
    text, rows = _text(file), []
    header = _header(text)
    # Its other words are more columns if the rows are as wide, and otherwise prose.
    known = [name for name in header if name in COLUMNS]
    columns = {len(names): [names.index(name) for name in COLUMNS] for names in (known, header)}
    how = f"Write each as {' '.join(COLUMNS)}, with a quaternion of length 1."
    for number, cells in enumerate(cells_by_line(text), 1):
        if sum(NUMBER.fullmatch(cell) is not None for cell in cells) < 3:
            continue  # blank, a title or a header
        try:
            row = [float(cells[column]) for column in columns.get(len(cells), ())]
        except ValueError:
            row = []
        if not all(map(math.isfinite, row)):
            continue
        if abs(math.hypot(*row[4:]) - 1) > 0.01:
            line = " ".join(cells)[:100]
            raise InputError(f"line {number} of {file.name}, {line!r}, is not a pose. {how}")
        rows.append(row)
    if not rows:
        raise InputError(f"{file.name} holds no poses. {how}")
    table = np.array(rows)
    times, firsts = np.unique(table[:, 0], return_index=True)
    return times, table[firsts, 1:]


def _header(text: str) -> list[str]:
    """A header may give another order, as where quaternions begin with w."""
    for cells in cells_by_line(text[:10_000].replace("#", "").replace("_", "")):
        names = [re.sub(r"^p?([xyz])$", r"t\1", cell) for cell in cells]
        names = [re.sub(r"^(t|time.*|stamp)$", "timestamp", name) for name in names]
        if set(COLUMNS) <= set(names):
            return names
    return list(COLUMNS)


def _nearest(known: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The row of the rising `known` that is nearest to each time."""
    return np.searchsorted((known[1:] + known[:-1]) / 2, times)


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")
