"""What every layout of a sequence is read into, and how its files are found."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

COLOR_SUFFIXES = (".png", ".jpg", ".jpeg")


class Frame(NamedTuple):
    depth: Path
    pose: np.ndarray | None  # (4, 4) camera to world; None where the camera was not tracked
    color: Path | None


class Recording(NamedTuple):
    frames: list[Frame]
    usual_camera: str  # fx fy cx cy, to suggest where the folder states none
    depth_scale: float | None = None  # where the layout states it


def entries(folder: Path | None) -> dict[str, Path]:
    """What a folder holds, by lower-case name, without the hidden files that systems add."""
    if folder is None or not folder.is_dir():
        return {}
    return {path.name.lower(): path for path in sorted(folder.iterdir()) if path.name[0] != "."}


def numbered(folder: Path | None, *endings: str) -> dict[str, Path]:
    """Its files with one of these endings, in natural order, by the rest of their names.

    Numbers in those are padded, so that 7.png pairs with 000007.txt and comes before 10.png.
    """
    files = {
        re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.removesuffix(ending)): path
        for name, path in entries(folder).items()
        for ending in endings
        if name.endswith(ending)
    }
    return dict(sorted(files.items()))
