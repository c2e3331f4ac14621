"""LAS and LAZ."""

import re
from contextlib import suppress
from multiprocessing import parent_process
from pathlib import Path
from typing import Any

import numpy as np

from ....utils.errors import InputError
from ..cloud import Cloud, unit_colors
from ..options import ScanOptions
from .checks import DamagedFileError, check_count, check_size, parsing

CHUNK_POINTS = 1_000_000
RECORD_HEADER_BYTES = 54
# GeoTIFF keys that laspy does not apply, and the values that they take.
MODEL_KEY, HORIZONTAL_UNIT_KEY, VERTICAL_SYSTEM_KEY, VERTICAL_UNIT_KEY = 1024, 3076, 4096, 4099
PROJECTED = 1
EPSG_UNITS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}


def read_las(path: Path, options: ScanOptions) -> Cloud:
    import laspy

    # The decompressor's thread pool does not survive a fork: a loader worker would wait forever.
    backend = laspy.LazBackend.Lazrs if parent_process() else laspy.LazBackend.LazrsParallel
    check_tables(path)
    with parsing():
        file = laspy.open(path, laz_backend=backend)
    with file:
        header, count = file.header, file.header.point_count
        if header.are_points_compressed:
            import lazrs  # noqa: F401  (laspy's own complaint does not say what to install)
        else:
            check_size(path, header.offset_to_point_data + count * header.point_format.size)
        check_count(count, options)
        horizontal, vertical = (None, None) if options.unit else stated_units(header)

        has_colors = "red" in header.point_format.dimension_names
        xyz, channels = np.empty((3, count)), np.empty((3, count * has_colors), np.uint16)
        # In chunks, a compressed file that claims too many points fails before it fills the memory.
        for start in range(0, count, CHUNK_POINTS):
            with parsing():
                points = file.read_points(CHUNK_POINTS)
            if len(points) < min(CHUNK_POINTS, count - start):
                raise DamagedFileError(f"{start + len(points):,} of {count:,} points")
            rows = slice(start, start + len(points))
            for axis, (name, color) in enumerate(zip("XYZ", ("red", "green", "blue"), strict=True)):
                np.multiply(points[name], header.scales[axis], out=xyz[axis, rows])
                xyz[axis, rows] += header.offsets[axis]
                if has_colors:
                    channels[axis, rows] = points[color]

    if horizontal and vertical and vertical != horizontal:
        xyz[2] *= vertical / horizontal  # a cloud has one unit
    # The point format is often one with colours even where none were captured.
    colors = unit_colors(channels.T) if channels.any() else None
    return Cloud(xyz.T, colors, metres=horizontal or vertical)


def check_tables(path: Path) -> None:
    """Check the counts that laspy and lazrs act on as they open a file."""
    with path.open("rb") as file:

        def number(offset: int, size: int) -> int:
            file.seek(min(offset, path.stat().st_size))
            return int.from_bytes(file.read(size), "little")

        if file.read(4) != b"LASF":
            raise DamagedFileError("no header")
        minor_version, points_at, is_compressed = number(25, 1), number(96, 4), number(104, 1) > 127
        records = number(100, 4) + (number(243, 4) if minor_version >= 4 else 0)
        chunks = number(number(points_at, 8) + 4, 4) if is_compressed else 0
    check_size(path, max(points_at, RECORD_HEADER_BYTES * records, chunks))


def stated_units(header: Any) -> tuple[float | None, float | None]:
    """The metres in one unit of x and y, and in one of z, where the map projection gives them."""
    records = [r for r in (*header.vlrs, *(header.evlrs or ())) if r.user_id == "LASF_Projection"]
    if not records:
        return None, None
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    keys = {key.id: key.value_offset for r in records for key in getattr(r, "geo_keys", ())}
    horizontal = EPSG_UNITS.get(keys.get(HORIZONTAL_UNIT_KEY, 0))
    vertical = EPSG_UNITS.get(keys.get(VERTICAL_UNIT_KEY, 0))
    if not vertical and VERTICAL_SYSTEM_KEY in keys:
        with suppress(CRSError):  # a system of the file's own has no EPSG code
            vertical = axis_units(CRS.from_epsg(keys[VERTICAL_SYSTEM_KEY]))[1]
    try:
        crs = header.parse_crs()
    except CRSError:
        # A site's own grid is often described too loosely for PROJ, yet names its unit.
        text = "".join(getattr(record, "string", "") for record in records)
        unit = re.search(r'PROJECTION\[.*?UNIT\["[^"]*",\s*(\d*\.?\d+)', text, re.DOTALL)
        return horizontal or (float(unit[1]) if unit else None), vertical
    # For a projection with no EPSG code, laspy gives the geographic system that it is based on.
    if crs is None or (crs.is_geographic and keys.get(MODEL_KEY) == PROJECTED):
        return horizontal, vertical
    if crs.is_geographic:
        raise InputError(
            f"its x and y are degrees of longitude and latitude ({crs.name}). "
            "Reproject it to a system in metres, such as its UTM zone, with PDAL or QGIS."
        )
    along, up = axis_units(crs)
    return horizontal or along, vertical or up


def axis_units(crs: Any) -> tuple[float | None, float | None]:
    """The metres in one unit of a coordinate system's horizontal and vertical axes, if any."""
    by_is_up = {axis.direction == "up": axis.unit_conversion_factor for axis in crs.axis_info}
    return by_is_up.get(False), by_is_up.get(True)
