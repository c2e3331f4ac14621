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
    packed = fields.get("rgb", fields.get("rgba"))
    if packed is None or packed.itemsize != 4:
        return cloud
    # Whatever type the header gives it, the field's four bytes are blue, green, red and alpha.
    channels = packed[:, None].view(np.uint8)
    return replace(cloud, colors=unit_colors(side_by_side([channels[:, i] for i in (2, 1, 0)])))


def mend(header: bytes) -> bytes:
    """The header as pypcd4 needs it.

    It refuses older versions, whose layout is the same, and it names padding fields by drawing
    from the global random generator.
    """
    header = re.sub(rb"(?m)^VERSION 0?\.[56]", b"VERSION .7", header)
    return re.sub(rb"(?<= )_(?=\s)", lambda found: b"padding%d" % found.start(), header)
