"""Reading `sunrgbd_trainval/`, which VoteNet's MATLAB scripts export from the download."""

from functools import partial
from pathlib import Path

import numpy as np

from ..scenes.preparation import Job, file_stamp
from ..scenes.prepared import SPLITS, Versions
from ..scenes.scene import Split
from ..utils.errors import InputError
from .benchmark import frame_name, split_of
from .frame import Label, choose_points, labelled

_LABEL_FOLDERS = {"v1": "label_v1", "v2": "label"}
_NUMBERS = 12  # 2D box (4), centroid (3), coeffs (3), orientation (2)


def is_export(folder: Path) -> bool:
    return any(folder.glob("depth/*.mat"))


def jobs(folder: Path) -> tuple[list[str], list[Job]]:
    """The label versions in an export, and a job for each of its frames."""
    versions = [v for v, name in _LABEL_FOLDERS.items() if any(folder.glob(f"{name}/*.txt"))]
    if not versions:
        raise InputError(f"{folder} has no labels in label/ or label_v1/. Check --source.")
    found = []
    for name, split in sorted(_frames(folder).items()):
        points = folder / "depth" / f"{name}.mat"
        labels = {version: folder / _LABEL_FOLDERS[version] / f"{name}.txt" for version in versions}
        stamp = " ".join([*versions, file_stamp(points, *labels.values())])
        found.append(Job(split, name, partial(_read_frame, points, labels), stamp))
    return versions, found


def read_labels(path: Path) -> list[Label]:
    labels = []
    for number, line in enumerate(_read_text(path).splitlines(), start=1):
        if not (words := line.split()):
            continue
        try:
            values = np.array(words[1:], dtype=np.float64)
        except ValueError:
            values = np.empty(0)
        if len(values) != _NUMBERS:
            raise InputError(
                f"{path}, line {number}, is not a class name and {_NUMBERS} numbers with spaces "
                "between them. Export it again."
            )
        labels.append(Label(words[0], values[4:7], values[7:10], values[10:]))
    return labels


def _frames(folder: Path) -> dict[str, Split]:
    """Each frame's split: as listed, or where there are no lists, by its number."""
    listed: dict[str, Split] = {}
    for split in SPLITS:
        if (path := folder / f"{split}_data_idx.txt").exists():
            numbers = _read_text(path).split()
            if not all(map(str.isdecimal, numbers)):
                raise InputError(f"{path} must hold frame numbers alone, one a line.")
            listed |= {frame_name(int(number)): split for number in numbers}
    names = (path.stem for path in folder.glob("depth/*.mat") if path.stem.isdecimal())
    return listed or {name: split_of(name) for name in names}


def _read_frame(points_file: Path, label_files: dict[str, Path]) -> Versions:
    from scipy.io import loadmat

    labels = {version: read_labels(path) for version, path in label_files.items()}
    try:
        points = loadmat(points_file)["instance"]  # (N, 6)
    except Exception as error:  # SciPy raises all kinds of error on a damaged file.
        raise InputError(f"{points_file} cannot be read ({error!r}). Export it again.") from None
    points = points[choose_points(points_file.stem, len(points))]
    return labelled(points_file.stem, points[:, :3], points[:, 3:6], labels)


def _read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")
