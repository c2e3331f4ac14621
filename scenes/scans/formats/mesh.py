"""OBJ and GLB: meshes or points, with every part where the file's scene puts it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ....utils.errors import InputError
from ....utils.transforms import transformed
from ..cloud import Cloud, join, unit_colors
from ..options import ScanOptions


def read_mesh(path: Path, options: ScanOptions) -> Cloud:
    import trimesh

    # Unprocessed, so that vertices keep their number and their order.
    scene = trimesh.load_scene(path, process=False)
    parts = []
    for node in scene.graph.nodes_geometry:
        placement, name = scene.graph[node]
        shape = scene.geometry[name]
        if isinstance(shape, trimesh.Trimesh | trimesh.PointCloud) and len(shape.vertices):
            xyz = np.asarray(shape.vertices)
            # trimesh leaves zeros in place of what it cannot decompress.
            if not (xyz[0].any() or xyz.any()):
                raise InputError("its geometry is compressed or blank. Export it without Draco.")
            if not np.array_equal(placement, np.eye(4)):
                xyz = transformed(xyz, placement)
            faces = np.asarray(shape.faces) if isinstance(shape, trimesh.Trimesh) else None
            parts.append(Cloud(xyz, vertex_colors(shape), faces))
    cloud = join(parts)
    return replace(cloud, up="y") if path.suffix.lower() == ".glb" else cloud


def vertex_colors(shape: Any) -> np.ndarray | None:
    visual = shape.visual
    if visual.kind == "texture":
        colors = visual.vertex_attributes.get("color")
        colors = visual.material.to_color(visual.uv) if colors is None else colors
    else:
        colors = visual.vertex_colors if visual.kind else None
    if colors is None or len(colors) == 0:
        return None
    # A material without a picture gives one colour for the whole part.
    return unit_colors(np.broadcast_to(np.asarray(colors)[..., :3], shape.vertices.shape))
