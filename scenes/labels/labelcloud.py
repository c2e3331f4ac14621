"""labelCloud's JSON labels, in its formats centroid_abs, centroid_rel and vertices."""

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np

from ...utils.boxes import BoxSet, wrap_angle
from ...utils.errors import InputError
from ...utils.transforms import transformed
from .box_file import MAX_RADIANS, class_name, numbers, objects_under, read_json

logger = logging.getLogger(__name__)

SETTINGS_NAME = "_classes.json"
_RADIANS_PER_UNIT = {"centroid_abs": math.pi / 180, "centroid_rel": 1.0}
_NOTICEABLE_TILT = 1.0  # degrees

# A box at any angle: its centre (3,) and its edges (3, 3), a row each for length, width, height.
Cuboid = tuple[np.ndarray, np.ndarray]


def parse_labelcloud(
    document: dict[str, Any], path: Path, settings: dict[str, Any], frame: np.ndarray
) -> BoxSet:
    """Upright boxes from labels in the scan's own frame, which `frame` (4, 4) takes to ours."""
    boxes, labels = [], []
    for number, entry in enumerate(objects_under(document, "objects", path), start=1):
        where = f"{path}, object {number}"
        labels.append(class_name(entry, "name", where))
        if "vertices" in entry:
            center, edges = _from_vertices(entry, where)
        else:
            center, edges = _from_centroid(entry, str(settings.get("format")), where)
        boxes.append([*transformed(center, frame), *_upright(edges @ frame[:3, :3].T, where)])
    return BoxSet(np.array(boxes).reshape(-1, 7), labels, transform=frame)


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


def _from_vertices(entry: dict[str, Any], where: str) -> Cuboid:
    vertices = numbers(entry, "vertices", (8, 3), where)
    edges = vertices[[3, 1, 4]] - vertices[0]
    if np.linalg.norm(vertices[0] + edges.sum(0) - vertices[6]) > 0.01 * np.linalg.norm(edges):
        raise InputError(f"{where}: the vertices are not a box's corners in labelCloud's order.")
    return vertices.mean(axis=0), edges


def _from_centroid(entry: dict[str, Any], label_format: str, where: str) -> Cuboid:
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


def _upright(edges: np.ndarray, where: str) -> list[float]:
    """Size and yaw of the upright box that encloses a cuboid."""
    lengths = np.linalg.norm(edges, axis=1)
    if not lengths.all():
        raise InputError(f"{where} has a side of length 0. Resize or remove it.")
    steepness = abs(edges[:, 2]) / lengths
    tilt = math.degrees(math.acos(min(steepness.max(), 1.0)))
    if tilt > _NOTICEABLE_TILT:
        logger.warning(
            f"{where} is tilted by {tilt:.0f}°, so the upright box around it is used. "
            "If the scan is not z up, prepare it with --up."
        )
    heading = edges[1 if steepness.argmax() == 0 else 0]
    yaw = math.atan2(heading[1], heading[0])
    cos, sin = math.cos(yaw), math.sin(yaw)
    size = abs(edges @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])).sum(axis=0)
    return [*size, wrap_angle(yaw)]
