"""LAS and LAZ."""

import re
from multiprocessing import parent_process
from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Cloud, side_by_side, unit_colors
from ..options import ScanOptions

LINEAR_UNIT_KEY = 3076  # GeoTIFF's ProjLinearUnitsGeoKey
EPSG_UNITS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}


def read_las(path: Path, options: ScanOptions) -> Cloud:
    import laspy

    # The decompressor's thread pool does not survive a fork: a loader worker would wait forever.
    backend = laspy.LazBackend.Lazrs if parent_process() else laspy.LazBackend.LazrsParallel
    with laspy.open(path, laz_backend=backend) as file:
        header = file.header
        if header.are_points_compressed:
            import lazrs  # noqa: F401  (laspy's own complaint does not say what to install)
        points = file.read_points(-1)
    if len(points) < header.point_count:
        raise ValueError(f"{len(points):,} of {header.point_count:,} points")

    xyz = np.empty((3, len(points)))
    for axis, name in enumerate("XYZ"):
        np.multiply(points[name], header.scales[axis], out=xyz[axis])
        xyz[axis] += header.offsets[axis]
    colors = None
    if "red" in header.point_format.dimension_names:
        channels = side_by_side([points[name] for name in ("red", "green", "blue")])
        # The point format is often one with colours even where none were captured.
        colors = unit_colors(channels) if channels.any() else None
    return Cloud(xyz.T, colors, metres=stated_unit([*header.vlrs, *(header.evlrs or ())]))


def stated_unit(records: list[Any]) -> float | None:
    """The metres in one unit of the file's map projection, if it has one."""
    for record in records:
        for key in getattr(record, "geo_keys", ()):
            if key.id == LINEAR_UNIT_KEY:
                return EPSG_UNITS.get(key.value_offset)
        # In well-known text, the units that precede the projection are the ellipsoid's.
        projection = getattr(record, "string", "").partition("PROJECTION[")[2]
        if unit := re.search(r'UNIT\["[^"]*",\s*([\d.]+)', projection):
            return float(unit[1])
    return None
