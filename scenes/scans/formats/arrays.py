"""Stored arrays: NPY, NPZ, and BIN, which is float32 values with no header."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ....utils.errors import InputError
from ..cloud import Cloud, from_array, unit_colors
from ..options import ScanOptions

POINT_KEYS = ("points", "xyz", "pc", "point_cloud", "coord", "coords", "vertices")
COLOR_KEYS = ("colors", "color", "rgb")
WIDTHS = range(3, 13)


def read_numpy(path: Path, options: ScanOptions) -> Cloud:
    stored = np.load(path, allow_pickle=False)
    if isinstance(stored, np.ndarray):
        return from_array(stored)
    with stored:
        keys = {key.lower(): key for key in stored.files}
        names = [name for name in POINT_KEYS if name in keys][:1] or list(keys)
        if len(names) != 1:
            raise InputError(
                f"it holds the arrays {stored.files}. Name the one with the points 'points'."
            )
        cloud = from_array(stored[keys[names[0]]])
        for name in COLOR_KEYS:
            if name in keys and (colors := stored[keys[name]]).shape == cloud.xyz.shape:
                return replace(cloud, colors=unit_colors(colors))
    return cloud


def read_bin(path: Path, options: ScanOptions) -> Cloud:
    values = np.fromfile(path, "<f4")
    if values[:1].tobytes().startswith(b"CCB"):
        raise InputError("it is a CloudCompare project. Save the cloud from there as PLY.")
    width = options.columns or row_width(values)
    if path.stat().st_size % (4 * width):
        raise InputError(
            f"its {path.stat().st_size:,} bytes are not whole rows of {width} float32 values. "
            "Export it again, or give the values a point with --columns."
        )
    rows = values.reshape(-1, width)
    # Halves of float64 values, read as float32, are of any magnitude.
    head = rows[:1000, :3]
    if np.count_nonzero(np.isfinite(head) & (np.abs(head) > 1e15)) > head.size / 20:
        raise InputError("its values are not float32. Save it as float32, or as .npy.")
    return from_array(rows)


def row_width(values: np.ndarray) -> int:
    """The number of columns in a flattened table.

    Each column has its own range of values. The right width is the least one at which a value's
    column tells as much about its rank as at any other.
    """
    values = values[:4096]
    octiles = np.sort(values)[len(values) * np.arange(1, 8) // 8]
    ranks = np.searchsorted(octiles, values)
    told = {}
    for width in WIDTHS:
        rows = ranks[: len(ranks) // width * width].reshape(-1, width)
        counts = np.bincount((rows + 8 * np.arange(width)).ravel(), minlength=8 * width)
        counts = counts.reshape(width, 8)
        expected = np.maximum(counts.mean(axis=0), 1e-9)
        # Chi-squared, less the part of it that chance explains.
        told[width] = ((counts - expected) ** 2 / expected).sum() - 7 * (width - 1)
    best = max(told.values())
    if best < 100:
        raise InputError("its values do not show how many make a point. Say so with --columns.")
    return next(width for width in WIDTHS if told[width] >= 0.9 * best)
