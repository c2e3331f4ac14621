"""OBJ and GLB: meshes or points, with every part where the file's scene puts it."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ....utils.errors import InputError
from ....utils.transforms import transformed
from ..cloud import Cloud, join, unit_colors
from ..options import ScanOptions
from .checks import DamagedFileError, check_lines, checked_faces, parsing
from .gltf import prepare_glb


def read_mesh(path: Path, options: ScanOptions) -> Cloud:
    import trimesh

    is_glb = path.suffix.lower() == ".glb"
    if not is_glb:
        check_lines(path, b"\nv ", options)
    with path.open("rb") as file, parsing():
        # An OBJ file names its parts in any encoding, which trimesh would need a library to guess.
        text = io.TextIOWrapper(file, "utf-8-sig", errors="replace")
        source = prepare_glb(file, options) if is_glb else text
        resolver = trimesh.resolvers.FilePathResolver(str(path))
        # Unprocessed, so that vertices keep their number and their order.
        scene = trimesh.load_scene(source, "glb" if is_glb else "obj", resolver, process=False)
        placed = [scene.graph[node] for node in scene.graph.nodes_geometry]
    parts = []
    for placement, name in placed:
        shape = scene.geometry[name]
        if isinstance(shape, trimesh.Trimesh | trimesh.PointCloud) and len(shape.vertices):
            xyz = np.asarray(shape.vertices)
            if xyz.shape[1:] != (3,):
                raise DamagedFileError("a vertex lacks x, y or z")
            # trimesh leaves zeros in place of what it cannot decompress.
            if not (xyz[0].any() or xyz.any()):
                raise InputError("its geometry is compressed or blank. Export it without Draco.")
            if not np.array_equal(placement, np.eye(4)):
                xyz = transformed(xyz, placement)
            faces = np.asarray(shape.faces) if isinstance(shape, trimesh.Trimesh) else None
            with parsing():  # textures are decoded only now
                colors = vertex_colors(shape)
            parts.append(Cloud(xyz, colors, checked_faces(faces, len(xyz))))
    cloud = join(parts)
    return replace(cloud, up="y") if is_glb else cloud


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
