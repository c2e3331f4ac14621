"""labelCloud's JSON labels, in its formats centroid_abs, centroid_rel and vertices."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ...utils.boxes import BoxSet
from ...utils.errors import InputError
from .box_file import MAX_RADIANS, class_name, numbers, objects_under, read_json
from .cuboids import Cuboid, upright_boxes

SETTINGS_NAME = "_classes.json"
_RADIANS_PER_UNIT = {"centroid_abs": math.pi / 180, "centroid_rel": 1.0}
_OBJECT_KEYS = {"name", "centroid", "vertices"}


def is_labelcloud(document: Any) -> bool:
    """Other tools also list "objects", but describe them with other keys, or under "figures"."""
    entries = document.get("objects") if isinstance(document, dict) else None
    return (
        isinstance(entries, list)
        and "figures" not in document
        and all(isinstance(entry, dict) and _OBJECT_KEYS & entry.keys() for entry in entries)
    )


def parse_labelcloud(
    document: dict[str, Any], path: Path, settings: dict[str, Any], frame: np.ndarray
) -> BoxSet:
    """Upright boxes from labels in the scan's own frame, which `frame` (4, 4) takes to ours."""
    cuboids = []
    for number, entry in enumerate(objects_under(document, "objects", path), start=1):
        where = f"{path}, object {number}"
        label = class_name(entry, "name", where)
        if "vertices" in entry:
            center, edges = _from_vertices(entry, where)
        else:
            center, edges = _from_centroid(entry, str(settings.get("format")), where)
        cuboids.append(Cuboid(label, center, edges, where))
    return upright_boxes(cuboids, frame)


def read_settings(folders: list[Path]) -> dict[str, Any]:
    """labelCloud's class list and label format, from the first of `folders` that has them."""
    for path in (folder / SETTINGS_NAME for folder in folders):
        if path.exists():
            settings = read_json(path)
            entries = objects_under({"classes": []} | settings, "classes", path)
            names = [class_name(entry, "name", str(path)) for entry in entries]
            return {
                "format": str(settings.get("format")).strip().lower(),
                "classes": [name for name in names if name != "unassigned"],  # its placeholder
            }
    return {}


def _from_vertices(entry: dict[str, Any], where: str) -> tuple[np.ndarray, np.ndarray]:
    vertices = numbers(entry, "vertices", (8, 3), where)
    edges = vertices[[3, 1, 4]] - vertices[0]
    if np.linalg.norm(vertices[0] + edges.sum(0) - vertices[6]) > 0.01 * np.linalg.norm(edges):
        raise InputError(f"{where}: the vertices are not a box's corners in labelCloud's order.")
    return vertices.mean(axis=0), edges


def _from_centroid(
    entry: dict[str, Any], label_format: str, where: str
) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial.transform import Rotation

    def triple(key: str, names: tuple[str, ...] = ("x", "y", "z")) -> np.ndarray:
        if not isinstance(entry.get(key), dict):
            raise InputError(f'{where} needs "{key}", with {", ".join(names)}.')
        return np.array([numbers(entry[key], name, (), f"{where}, {key}") for name in names])

    center, angles = triple("centroid"), triple("rotations")
    size = triple("dimensions", ("length", "width", "height"))
    if angles.any():
        if label_format not in _RADIANS_PER_UNIT:
            raise InputError(
                f"{where}: its rotations may be degrees or radians. Put labelCloud's "
                f'{SETTINGS_NAME} beside it, or write one: {{"format": "centroid_abs"}} for '
                'degrees, "centroid_rel" for radians.'
            )
        angles *= _RADIANS_PER_UNIT[label_format]
        if abs(angles).max() > MAX_RADIANS:
            raise InputError(
                f"{where}: its rotations {entry['rotations']} are too large for {label_format}. "
                f'Correct "format" in {SETTINGS_NAME}.'
            )
    return center, Rotation.from_euler("xyz", angles).apply(np.diag(size))
