"""PLY: point clouds, meshes and Gaussian splats."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from ....utils.errors import InputError
from ..cloud import Cloud, from_fields, named_fields, side_by_side
from ..options import ScanOptions

CORNER_NAMES = ("vertex_indices", "vertex_index")
# Lists of a known length let plyfile map a binary file, rather than loop over its rows.
TRIANGLE_LISTS = {"face": {**dict.fromkeys(CORNER_NAMES, 3), "texcoord": 6}}
# A splat's colour is stored as the weight of the constant spherical harmonic, which has this value.
HARMONIC = 0.28209479177387814


def read_ply(path: Path, options: ScanOptions) -> Cloud:
    elements = read_plain_text(path) or read_any(path)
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


def read_any(path: Path) -> dict[str, np.ndarray]:
    from plyfile import PlyData, PlyElementParseError

    try:
        ply = PlyData.read(path, known_list_len=TRIANGLE_LISTS)
    except PlyElementParseError:
        ply = PlyData.read(path)
    return {element.name: element.data for element in ply}


def read_plain_text(path: Path) -> dict[str, np.ndarray] | None:
    """The elements of an ASCII file of points or triangles, or None for any other file.

    plyfile parses text a number at a time in Python, so it is given only the header.
    """
    from plyfile import PlyData, PlyListProperty

    elements = {}
    with path.open("rb") as file:
        header = PlyData._parse_header(file)
        if not header.text:
            return None
        for element in header:
            layout: list[tuple] = []
            for field in element.properties:
                if isinstance(field, PlyListProperty):
                    layout += [(f"{field.name} length", "i4"), (field.name, field.val_dtype, 3)]
                else:
                    layout.append((field.name, field.val_dtype))
            rows = np.empty(0, layout)
            if element.count:
                try:
                    rows = np.loadtxt(islice(file, element.count), np.dtype(layout), ndmin=1)
                except ValueError:
                    return None
            if len(rows) < element.count:
                raise ValueError(f"{len(rows):,} of {element.count:,} {element.name} rows")
            elements[element.name] = rows
    return elements


def triangles(polygons: np.ndarray) -> np.ndarray:
    """(F, 3) corners, from the same or from polygons of any length, each cut into a fan."""
    if polygons.dtype != object:
        return np.array(polygons)
    fans = [(p[0], p[i], p[i + 1]) for p in polygons for i in range(1, len(p) - 1)]
    return np.array(fans, np.int64).reshape(-1, 3)
