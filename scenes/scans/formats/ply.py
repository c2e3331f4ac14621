"""PLY: point clouds, meshes and Gaussian splats."""

import io
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ....utils.errors import InputError
from ..cloud import Cloud, from_fields, named_fields, side_by_side
from ..options import ScanOptions

CORNER_NAMES = ("vertex_indices", "vertex_index")
HEADER_BYTES = 1 << 16
# A splat's colour is stored as the weight of the constant spherical harmonic, which has this value.
HARMONIC = 0.28209479177387814


def read_ply(path: Path, options: ScanOptions) -> Cloud:
    elements = read_elements(path)
    if "vertex" not in elements:
        raise InputError("it has no vertex element. Export it again as points or as a mesh.")
    fields = named_fields(elements["vertex"])
    cloud = from_fields(fields)
    if "f_dc_0" in fields:
        weights = side_by_side([fields[f"f_dc_{channel}"] for channel in range(3)])
        colors = np.nan_to_num(0.5 + HARMONIC * weights).clip(0, 1).astype(np.float32)
        cloud = replace(cloud, colors=colors)
    lists = named_fields(elements["face"]) if "face" in elements else {}
    corners = next((lists[name] for name in CORNER_NAMES if name in lists), None)
    if corners is None or len(corners) == 0:
        return cloud
    faces = triangles(corners)
    if faces.min(initial=0) < 0 or faces.max(initial=0) >= len(cloud.xyz):
        raise ValueError("a face names a vertex that is not there")
    return replace(cloud, faces=faces)


def read_elements(path: Path) -> dict[str, np.ndarray]:
    """Each element's rows, by its name.

    plyfile takes text and lists a number at a time in Python. So it is given the header, and the
    body only where the rows differ in length.
    """
    from plyfile import PlyData

    with path.open("rb") as file:
        end = re.search(rb"end_header[ \t]*(\r\n|\n|\r)", start := file.read(HEADER_BYTES))
        if end is None:
            raise ValueError("no header")
        # Comments name files in any language, but plyfile allows only ASCII.
        header = re.sub(rb"[\x80-\xff]", b"?", start[: end.end()])
        ply = PlyData._parse_header(io.BytesIO(header))
        file.seek(len(header))
        elements = {}
        for element in ply:
            if (rows := read_equal_rows(file, element, ply.text, ply.byte_order)) is None:
                file.seek(len(header))
                whole = PlyData.read(io.BytesIO(header + file.read()))
                return {element.name: element.data for element in whole}
            elements[element.name] = rows
    return elements


def read_equal_rows(file: BinaryIO, element: Any, is_text: bool, order: str) -> np.ndarray | None:
    """An element's rows, if any lists in them are those of triangles."""
    layout: list[tuple] = []
    lengths = {}
    for field in element.properties:
        if hasattr(field, "len_dtype"):
            lengths[f"{field.name} length"] = length = 6 if field.name == "texcoord" else 3
            layout.append((f"{field.name} length", order + field.len_dtype))
            layout.append((field.name, order + field.val_dtype, length))
        else:
            layout.append((field.name, order + field.val_dtype))
    row = np.dtype(layout)
    if element.count == 0:
        return np.empty(0, row)
    try:
        if is_text:
            rows = np.loadtxt(islice(file, element.count), row, ndmin=1)
        else:
            offset = file.tell()
            rows = np.memmap(file, row, "r", offset, element.count)
            file.seek(offset + rows.nbytes)
    except ValueError:
        if lengths:
            return None
        raise
    if len(rows) < element.count:
        raise ValueError(f"{len(rows):,} of {element.count:,} {element.name} rows")
    return rows if all((rows[name] == n).all() for name, n in lengths.items()) else None


def triangles(polygons: np.ndarray) -> np.ndarray:
    """(F, 3) corners, from the same or from polygons of any length, each cut into a fan."""
    if polygons.dtype != object:
        return np.array(polygons)
    fans = [(p[0], p[i], p[i + 1]) for p in polygons for i in range(1, len(p) - 1)]
    return np.array(fans, np.int64).reshape(-1, 3)
