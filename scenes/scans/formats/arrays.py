"""Arrays: a caller's own, NPY, NPZ, and BIN, which is float32 values with no header."""

import math
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO, Literal

import numpy as np
from numpy.lib import format as npy

from ....utils.errors import InputError
from ..cloud import Cloud, from_fields, from_rows, named_fields, unit_colors
from ..options import ScanOptions
from .checks import COLMAP, check_count, parsing
from .depth import as_organised, from_depth

POINT_KEYS = ("points", "xyz", "pc", "point_cloud", "coord", "coords", "vertices")
COLOR_KEYS = ("colors", "color", "rgb")
WIDTHS = range(3, 13)
MAX_ASPECT = 4  # of an image; a table of points is far longer than it is wide
MAX_POINT_BYTES = 64  # a wider row counts as several points towards the limit

Arrangement = Literal["records", "rows", "columns", "depth", "point map"]


def from_array(array: np.ndarray, options: ScanOptions, name: str) -> Cloud:
    arrangement = check_array(array.shape, array.dtype, options)
    array = np.asarray(array).reshape(squeezed(array.shape))
    match arrangement:
        case "records":
            return from_fields(named_fields(array))
        case "rows":
            return from_rows(array)
        case "columns":
            return from_rows(array.T)
        case "depth":
            return from_depth(array, options, name)
        case "point map":
            cloud = from_rows(array.reshape(-1, array.shape[2]))
            # A pixel with no reading is stored as the camera's own position.
            xyz = np.where(cloud.xyz.any(axis=1, keepdims=True), cloud.xyz, np.nan)
            return as_organised(replace(cloud, xyz=xyz), len(array))


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape without a batch or a channel of one."""
    return tuple(n for n in shape if n != 1) if len(shape) > 2 else shape


def check_array(shape: tuple[int, ...], dtype: np.dtype, options: ScanOptions) -> Arrangement:
    """How an array holds its points, if it does and they are not too many."""

    def is_image(height: int, width: int) -> bool:
        is_wide = width > max(WIDTHS) or options.intrinsics is not None
        return is_wide and max(height, width) <= MAX_ASPECT * min(height, width)

    arrangement: Arrangement
    match squeezed(shape) if dtype.kind in "fiu" else None:
        case None if dtype.names and not dtype.hasobject:
            arrangement, count = "records", math.prod(shape)
        case (height, width) if is_image(height, width):
            arrangement, count = "depth", height * width
        case (count, width) if width in WIDTHS or 3 <= width < count:
            arrangement = "rows"
        case (width, count) if width in WIDTHS and count > width:
            arrangement = "columns"
        case (height, width, values) if is_image(height, width) and values in WIDTHS:
            if dtype == np.uint8:
                raise InputError("it is a picture. Give the depth image or the points.")
            arrangement, count = "point map", height * width
        case _:
            raise InputError(
                f"{dtype} values of shape {shape} are not points. Give numbers of shape (N, 3) or "
                "wider with x y z first, an (H, W, 3) point map or an (H, W) depth image."
            )
    check_count(max(count, math.prod(shape) * dtype.itemsize // MAX_POINT_BYTES), options)
    return arrangement


def read_numpy(path: Path, options: ScanOptions) -> Cloud:
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            return read_npz(path, options)
        return read_npy(file, options, str(path))


def read_npz(path: Path, options: ScanOptions) -> Cloud:
    with parsing():
        archive = zipfile.ZipFile(path)
    with archive:
        members = {member.removesuffix(".npy").lower(): member for member in archive.namelist()}
        keys = [key for key in POINT_KEYS if key in members][:1] or list(members)
        if len(keys) != 1:
            raise InputError(
                f"it holds the arrays {list(members)}. Name the one with the points 'points'."
            )
        with parsing():
            file = archive.open(members[keys[0]])
        cloud = read_npy(file, options, str(path))
        for key in (key for key in COLOR_KEYS if key in members):
            with parsing(), archive.open(members[key]) as file:
                shape, dtype = read_header(file)
                if dtype.kind not in "fiu" or math.prod(shape) != cloud.xyz.size:
                    continue
                colors = npy.read_array(file)
            rows = colors if shape[-1] == 3 else np.moveaxis(colors, 0, -1)
            return replace(cloud, colors=unit_colors(rows.reshape(-1, 3)))
    return cloud


def read_npy(file: IO[bytes], options: ScanOptions, name: str) -> Cloud:
    with parsing():
        shape, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(
            "it holds Python objects, which are unsafe to load. "
            "Save the points alone, as in np.save(path, points, allow_pickle=False)."
        )
    check_array(shape, dtype, options)
    with parsing():
        array = npy.read_array(file, allow_pickle=False)
    return from_array(array, options, name)


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and type of a stored array. The file is left at its start."""
    file.seek(0)
    if npy.read_magic(file) == (1, 0):
        shape, _, dtype = npy.read_array_header_1_0(file)
    else:
        shape, _, dtype = npy.read_array_header_2_0(file)
    file.seek(0)
    return shape, dtype


def read_bin(path: Path, options: ScanOptions) -> Cloud:
    size, start = path.stat().st_size, np.fromfile(path, "<f4", 4096)
    if start[:1].tobytes().startswith(b"CCB"):
        raise InputError("it is a CloudCompare project. Save the cloud from there as PLY.")
    if is_colmap(start.tobytes(), size):
        raise InputError(COLMAP)
    width = options.columns or row_width(start)
    if size % (4 * width):
        raise InputError(
            f"its {size:,} bytes are not whole rows of {width} float32 values. "
            "Export it again, or give the values a point with --columns."
        )
    check_count(size // (4 * width), options)
    rows = np.fromfile(path, "<f4").reshape(-1, width)
    # Halves of float64 values, read as float32, are of any magnitude.
    head = rows[:1000, :3]
    if np.count_nonzero(np.isfinite(head) & (np.abs(head) > 1e15)) > head.size / 20:
        raise InputError("its values are not float32. Save it as float32, or as .npy.")
    return from_rows(rows)


def is_colmap(start: bytes, size: int) -> bool:
    """Whether the count of points and the first track's length are where COLMAP puts them."""
    count, track = (int.from_bytes(start[at : at + 8], "little") for at in (0, 51))
    return 0 < count < size // 51 and 0 < track < size // 8


def row_width(values: np.ndarray) -> int:
    """The number of columns in a flattened table.

    Each column has its own range of values. The right width is the least one at which a value's
    column tells as much about its rank as at any other.
    """
    values = values[:4096]
    if len(values) == 0:
        raise InputError("it has 0 points. Export it again.")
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
