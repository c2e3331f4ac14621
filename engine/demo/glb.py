"""The boxes as a glTF scene with a named node for each, for Blender."""

import math
from pathlib import Path

import numpy as np

from ...scenes.labels.cuboids import cuboids_of
from ...utils.colors import class_colors
from ...utils.files import atomic_write
from .result import ScanResult

OPACITY = 100  # of 255, so that the scan shows through


def write_glb(path: Path, result: ScanResult) -> None:
    """Each node places a unit cube. Unlike float32 vertices, nodes hold map coordinates."""
    import trimesh

    found, scene = result.found, trimesh.Scene(base_frame="boxes")
    colors = class_colors(found.classes)
    for label in dict.fromkeys(found.labels):
        material = trimesh.visual.material.PBRMaterial(
            label, baseColorFactor=[*colors[label], OPACITY], alphaMode="BLEND", metallicFactor=0
        )
        scene.geometry[label] = trimesh.creation.box()
        scene.geometry[label].visual = trimesh.visual.TextureVisuals(material=material)

    to_upright = np.eye(3) if found.transform is None else found.transform[:3, :3]
    for number, (box, cuboid) in enumerate(zip(found, cuboids_of(found), strict=True)):
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = cuboid.edges.T, cuboid.center
        facts: dict[str, object] = {"id": number, "label": box.label, "score": box.score}
        if not math.isnan(box.facing):
            front = np.linalg.solve(to_upright, [math.cos(box.facing), math.sin(box.facing), 0])
            facts["facing"] = (front / np.linalg.norm(front)).tolist()
        scene.graph.update(
            f"{box.label} {number}",
            matrix=matrix,
            geometry=box.label,
            metadata={key: value for key, value in facts.items() if value is not None},
        )
    with atomic_write(path) as file:
        file.write(trimesh.exchange.gltf.export_glb(scene))
