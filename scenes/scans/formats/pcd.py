"""PCD, the Point Cloud Library's format: text, binary or compressed."""

import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..cloud import Cloud, from_fields, named_fields, side_by_side, unit_colors
from ..options import ScanOptions

HEADER_BYTES = 8192


def read_pcd(path: Path, options: ScanOptions) -> Cloud:
    from pypcd4 import PointCloud

    with path.open("rb") as file:
        header, mark, body = file.read(HEADER_BYTES).partition(b"\nDATA")
        mended = mend(header)
        if mended == header:
            file.seek(0)
            pcd = PointCloud.from_fileobj(file)
        else:
            whole = io.BytesIO(mended + mark + body + file.read())
            pcd = PointCloud.from_fileobj(io.BufferedReader(whole))
    if pcd.pc_data.size < pcd.metadata.points:
        raise ValueError(f"{pcd.pc_data.size:,} of {pcd.metadata.points:,} points")

    fields = named_fields(pcd.pc_data)
    cloud = from_fields(fields)
    if is_camera_frame(cloud.xyz, pcd.metadata.height):
        cloud = replace(cloud, up="-y", is_up_known=True)
    packed = fields.get("rgb", fields.get("rgba"))
    if packed is None or packed.itemsize != 4:
        return cloud
    # Whatever type the header gives it, the field's four bytes are blue, green, red and alpha.
    channels = packed[:, None].view(np.uint8)
    return replace(cloud, colors=unit_colors(side_by_side([channels[:, i] for i in (2, 1, 0)])))


def is_camera_frame(xyz: np.ndarray, height: int) -> bool:
    """Whether an organised cloud is a depth image: z forward, and y / z growing row by row."""
    if height < 2 or len(xyz) < height:
        return False
    picked = np.linspace(0, len(xyz) - 1, 1000).astype(int)
    picked = picked[np.isfinite(xyz[picked]).all(axis=1) & (xyz[picked, 2] != 0)]
    rows, (_, y, z) = picked * height // len(xyz), xyz[picked].T
    if len(picked) < 10 or (z < 0).any() or np.ptp(rows) == 0 or np.ptp(y / z) == 0:
        return False
    return np.corrcoef(rows, y / z)[0, 1] > 0.999


def mend(header: bytes) -> bytes:
    """The header as pypcd4 needs it.

    It refuses older versions, whose layout is the same, and it names padding fields by drawing
    from the global random generator.
    """
    header = re.sub(rb"(?m)^VERSION 0?\.[56]", b"VERSION .7", header)
    return re.sub(rb"(?<= )_(?=\s)", lambda found: b"padding%d" % found.start(), header)
