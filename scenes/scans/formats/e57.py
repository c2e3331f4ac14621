"""E57: every scan in the file, each moved by its pose."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Cloud, join, unit_colors
from ..options import ScanOptions
from .checks import DamagedFileError, check_count, parsing

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
COLORS = ("colorRed", "colorGreen", "colorBlue")


def read_e57(path: Path, options: ScanOptions) -> Cloud:
    from pye57 import E57

    with parsing():
        file = E57(os.fsencode(path))  # as bytes, since a name need not be UTF-8
    with file:
        with parsing():
            headers = [file.get_header(index) for index in range(file.scan_count)]
        check_count(sum(header.point_count for header in headers), options)
        return join([read_station(file, header) for header in headers if header.point_count])


def read_station(file: Any, header: Any) -> Cloud:
    # The buffers are made here because those of `E57.read_scan` cannot hold 16-bit colours.
    from pye57 import libe57
    from pye57.utils import convert_spherical_to_cartesian
    from scipy.spatial.transform import Rotation

    count, present = header.point_count, set(header.point_fields)
    spherical = CARTESIAN[0] not in present
    if not present.issuperset(SPHERICAL if spherical else CARTESIAN):
        raise DamagedFileError("a scan has no coordinates")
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
    with parsing():
        reader = header.points.reader(buffers)
        found = reader.read()
        reader.close()
    if found < count:
        raise DamagedFileError(f"{found:,} of {count:,} points")

    xyz[:, invalid != 0] = np.nan
    xyz = convert_spherical_to_cartesian(xyz.T) if spherical else xyz.T
    # Some programs write four zeros for no rotation.
    if (quaternion := read_pose_part(header, "rotation", "xyzw")).any():
        xyz = xyz @ Rotation.from_quat(quaternion).as_matrix().T
    xyz += read_pose_part(header, "translation", "xyz")
    return Cloud(xyz, unit_colors(channels.T) if set(COLORS) <= present else None)


def read_pose_part(header: Any, part: str, members: str) -> np.ndarray:
    """The members by name, or zeros. pye57 takes them in the file's order, which is free."""
    with parsing():
        if not header.node.isDefined(f"pose/{part}"):
            return np.zeros(len(members))
        return np.asarray_chkfinite([header["pose"][part][name].value() for name in members], float)
