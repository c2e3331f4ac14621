"""E57: every scan in the file, each moved by its pose."""

from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Cloud, join, unit_colors
from ..options import ScanOptions

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
COLORS = ("colorRed", "colorGreen", "colorBlue")


def read_e57(path: Path, options: ScanOptions) -> Cloud:
    from pye57 import E57

    with E57(str(path)) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        return join([read_station(file, header) for header in headers if header.point_count])


def read_station(file: Any, header: Any) -> Cloud:
    # The buffers are made here because those of `E57.read_scan` cannot hold 16-bit colours.
    from pye57 import libe57
    from pye57.utils import convert_spherical_to_cartesian

    count, present = header.point_count, set(header.point_fields)
    spherical = CARTESIAN[0] not in present
    xyz = np.empty((3, count))
    channels = np.empty((3, count), np.float32)
    invalid = np.zeros(count, np.int8)
    targets = {
        **dict(zip(SPHERICAL if spherical else CARTESIAN, xyz, strict=True)),
        "sphericalInvalidState" if spherical else "cartesianInvalidState": invalid,
        **dict(zip(COLORS, channels, strict=True)),
    }
    buffers = libe57.VectorSourceDestBuffer()
    for name, target in targets.items():
        if name in present:
            buffers.append(
                libe57.SourceDestBuffer(file.image_file, name, target, count, True, True)
            )
    reader = header.points.reader(buffers)
    reader.read()
    reader.close()

    xyz[:, invalid != 0] = np.nan
    xyz = convert_spherical_to_cartesian(xyz.T) if spherical else xyz.T
    if header.has_pose():
        xyz = xyz @ header.rotation_matrix.T
        xyz += header.translation
    return Cloud(xyz, unit_colors(channels.T) if set(COLORS) <= present else None)
