"""Writing binary PLY files. plyfile would write their faces one at a time."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import plyfile

from ...utils.files import atomic_write

CHANNELS = ("red", "green", "blue")


def write_ply(
    path: Path,
    xyz: np.ndarray,
    rgb: np.ndarray | None,
    faces: np.ndarray | None = None,
    fields: Mapping[str, np.ndarray] = {},
    comments: Sequence[str] = (),
) -> None:
    """(N, 3) points in their own precision, (N, 3) uint8 colours, (F, 3) faces and (N,) fields."""
    columns = dict(zip("xyz", xyz.T, strict=True))
    if rgb is not None:
        columns.update(zip(CHANNELS, rgb.T, strict=True))
    columns.update(fields)
    vertices = np.empty(len(xyz), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        vertices[name] = values
    elements, bodies = [plyfile.PlyElement.describe(vertices, "vertex")], [vertices]
    if faces is not None:
        lists = np.empty(len(faces), [("length", "u1"), ("vertex_indices", "i4", 3)])
        lists["length"], lists["vertex_indices"] = 3, faces
        indices = plyfile.PlyListProperty("vertex_indices", "uchar", "int")
        elements.append(plyfile.PlyElement("face", [indices], len(faces)))
        elements[-1].data = lists
        bodies.append(lists)
    with atomic_write(path) as file:
        file.write(f"{plyfile.PlyData(elements, comments=comments).header}\n".encode())
        for body in bodies:
            file.write(body.data)
