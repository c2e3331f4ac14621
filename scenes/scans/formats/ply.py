"""PLY: point clouds, meshes and Gaussian splats."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ....utils.errors import InputError
from ..cloud import Cloud, from_fields, named_fields, side_by_side
from ..options import ScanOptions
from .checks import DamagedFileError, check_count, check_size, checked_faces, parsing
from .records import read_records

CORNER_NAMES = ("vertex_indices", "vertex_index")
SPLAT_COLOR_NAMES = ("f_dc_0", "f_dc_1", "f_dc_2")
HEADER_BYTES = 1 << 16
# A splat's colour is stored as the weight of the constant spherical harmonic, which has this value.
HARMONIC = 0.28209479177387814


def read_ply(path: Path, options: ScanOptions) -> Cloud:
    elements = read_elements(path, options)
    if "vertex" not in elements:
        raise InputError("it has no vertex element. Export it again as points or as a mesh.")
    fields = named_fields(elements["vertex"])
    if "packed_position" in fields:
        raise InputError(
            "it is a compressed Gaussian splat. Export it as uncompressed PLY, as SuperSplat can."
        )
    cloud = from_fields(fields)
    if fields.keys() >= set(SPLAT_COLOR_NAMES):
        weights = side_by_side([fields[name] for name in SPLAT_COLOR_NAMES])
        colors = np.nan_to_num(0.5 + HARMONIC * weights).clip(0, 1).astype(np.float32)
        cloud = replace(cloud, colors=colors)
    lists = named_fields(elements["face"]) if "face" in elements else {}
    corners = next((lists[name] for name in CORNER_NAMES if name in lists), None)
    if corners is None:
        return cloud
    return replace(cloud, faces=checked_faces(triangles(corners), len(cloud.xyz)))


def read_elements(path: Path, options: ScanOptions) -> dict[str, np.ndarray]:
    """Each element's rows, by its name.

    plyfile takes text and lists a number at a time in Python. So it is given the header, and the
    body only where the rows differ in length.
    """
    from plyfile import PlyData

    with path.open("rb") as file:
        end = re.search(rb"end_header[ \t]*(\r\n|\n|\r)", start := file.read(HEADER_BYTES))
        if end is None:
            raise DamagedFileError("no header")
        # Comments name files in any language, but plyfile allows only ASCII, and no stray blanks.
        header = re.sub(rb"[\x80-\xff]", b"?", start[: end.end()])
        header = b"".join(line.strip() + b"\n" for line in header.splitlines())
        with parsing():
            ply = PlyData._parse_header(io.BytesIO(header))
        check_size(path, sum(least_bytes(element, ply.text) for element in ply))
        check_count(ply["vertex"].count if "vertex" in ply else 0, options)
        file.seek(end.end())
        elements = {}
        for element in ply:
            if (rows := read_equal_rows(file, element, ply.text, ply.byte_order)) is None:
                file.seek(end.end())
                body = b"".join(line for line in file if line.strip()) if ply.text else file.read()
                with parsing():
                    whole = PlyData.read(io.BytesIO(header + body))
                return {element.name: element.data for element in whole}
            elements[element.name] = rows
    return elements


def least_bytes(element: Any, is_text: bool) -> int:
    """The size of an element whose lists are all empty, and whose numbers in text are one digit."""
    if element.count < 0 or (element.count and not element.properties):
        raise DamagedFileError(f"{element.count:,} rows of {len(element.properties)} values")
    types = [getattr(field, "len_dtype", field.val_dtype) for field in element.properties]
    return element.count * sum(2 if is_text else np.dtype(kind).itemsize for kind in types)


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
    try:
        rows = read_records(file, np.dtype(layout), element.count, is_text)
    except DamagedFileError:
        if lengths:
            return None
        raise
    return rows if all((rows[name] == n).all() for name, n in lengths.items()) else None


def triangles(polygons: np.ndarray) -> np.ndarray:
    """(F, 3) corners, from the same or from polygons of any length, each cut into a fan."""
    if polygons.ndim == 1 and polygons.dtype != object:
        raise DamagedFileError("its faces are not lists")
    if polygons.ndim == 2:
        return np.array(polygons)
    fans = [(p[0], p[i], p[i + 1]) for p in polygons for i in range(1, len(p) - 1)]
    return np.array(fans, np.int64).reshape(-1, 3)
