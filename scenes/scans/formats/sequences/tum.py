"""TUM RGB-D's layout, in which depth, colour and poses each have their own timestamps."""

import re
from pathlib import Path

import numpy as np

from .....utils.errors import InputError
from ...camera import cells_by_line
from .frames import COLOR_SUFFIXES, Frame, Recording, entries

TRAJECTORY = "groundtruth.txt"
COLUMNS = ("tx", "ty", "tz", "qx", "qy", "qz", "qw")  # after the timestamp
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
    for line in _text(listing).lower().splitlines() if listing else ():
        if row := re.match(r"[\s\"]*(\d+(?:[.,]\d+)?)\W.*?([\w.-]+\.(?:png|jpe?g))", line):
            listed[row[2]] = row[1].replace(",", ".")
    stamps = [listed.get(name, file.stem) for name, file in files.items()]
    for stamp, file in zip(stamps, files.values(), strict=True):
        if not re.fullmatch(r"\d+(\.\d+)?", stamp):
            raise InputError(
                f"{file} has no timestamp. Name it by its time in seconds, or list it in "
                f"{file.parent.name}.txt."
            )
    timed = sorted(zip(map(float, stamps), files.values(), strict=True))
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
    """(T,) rising times and their (T, 7) `COLUMNS`. Rows that are not finite are left out."""
    text, rows = _text(file), []
    for number, cells in enumerate(cells_by_line(text), 1):
        numeric = [cell for cell in cells if re.fullmatch(r"[-+]?([\d.]+(e.+)?|nan|inf)", cell)]
        if len(numeric) < 3:
            continue  # blank, a title or a header
        try:
            row = np.array(cells, float).reshape(1 + len(COLUMNS))
        except ValueError:
            row = None
        if row is not None and not np.isfinite(row).all():
            continue
        if row is None:
            raise _bad_row(file, f"line {number}, {' '.join(cells)[:80]!r},")
        rows.append((number, *row))
    if not rows:
        raise InputError(f"{file.name} holds no poses. {_ROW_FORMAT}")
    table = np.array(rows)
    lines, times, values = table[:, 0], table[:, 1], table[:, 2:][:, _column_order(text)]
    if (is_bad := abs(np.linalg.norm(values[:, 3:], axis=1) - 1) > 0.01).any():
        raise _bad_row(file, f"line {lines[is_bad][0]:.0f}, whose quaternion is not of length 1,")
    times, firsts = np.unique(times, return_index=True)
    return times, values[firsts]


_ROW_FORMAT = f"Write each as: timestamp {' '.join(COLUMNS)}"


def _bad_row(file: Path, row: str) -> InputError:
    return InputError(f"in {file.name}, {row} is not a pose. {_ROW_FORMAT}")


def _column_order(text: str) -> list[int]:
    """A header may put the columns in another order, as those that begin a quaternion with w."""
    for line in text[:10_000].lower().splitlines():
        names = re.findall(r"\b(?:q[xyzw]|[tp]?[xyz])\b", line.replace("_", ""))
        names = [name if name[0] == "q" else f"t{name[-1]}" for name in names]
        if sorted(names) == sorted(COLUMNS):
            return [names.index(name) for name in COLUMNS]
    return list(range(len(COLUMNS)))


def _nearest(known: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The row of the rising `known` that is nearest to each time."""
    return np.searchsorted((known[1:] + known[:-1]) / 2, times)


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")
