"""Which reader takes which file."""

from pathlib import Path

import numpy as np

from ...utils.errors import InputError
from .cloud import Cloud, from_array, unit_colors
from .options import ScanOptions

SCAN_SUFFIXES = (".ply", ".npy")


def read_points(path: Path | str, options: ScanOptions = ScanOptions()) -> Cloud:  # noqa: B008
    """Read a scan as it is: in its own frame and unit, with nothing dropped."""
    from plyfile import PlyData

    path = Path(path)
    if path.suffix.lower() == ".npy":
        return from_array(np.load(path))
    if path.suffix.lower() != ".ply":
        raise InputError(f"{path} is not a scan. Give one of {', '.join(SCAN_SUFFIXES)}.")
    vertex = PlyData.read(path)["vertex"].data
    colors = None
    if "red" in vertex.dtype.names:
        colors = unit_colors(np.stack([vertex[name] for name in ("red", "green", "blue")], 1))
    return Cloud(np.stack([vertex[name] for name in "xyz"], 1), colors)
