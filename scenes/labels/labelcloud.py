"""labelCloud's JSON labels, in its formats centroid_abs, centroid_rel and vertices."""

import json
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...utils.boxes import SIDES_SWAPPED, BoxSet
from ...utils.colors import class_colors
from ...utils.errors import InputError
from ...utils.files import write_text
from .box_file import MAX_RADIANS, class_name, numbers, objects_under, read_json
from .cuboids import Cuboid, cuboids_of, upright_boxes

SETTINGS_NAME = "_classes.json"
_RADIANS_PER_UNIT = {"centroid_abs": math.pi / 180, "centroid_rel": 1.0}
_WRITTEN = "centroid_abs"
_SIDES = ("length", "width", "height")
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


def write_labelcloud(path: Path, found: BoxSet, scan_name: str) -> None:
    """In the scan's own coordinates. labelCloud's arrow, along a box's length, shows its front."""
    from scipy.spatial.transform import Rotation

    objects = []
    for label, center, edges, _ in cuboids_of(_front_first(found)):
        size = np.linalg.norm(edges, axis=1)
        # At a gimbal lock SciPy warns that other angles would do too.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            angles = Rotation.from_matrix(edges.T / size).as_euler("xyz", degrees=True)
        objects.append(
            {
                "name": label,
                "centroid": dict(zip("xyz", center.round(6).tolist(), strict=True)),
                "dimensions": dict(zip(_SIDES, size.round(6).tolist(), strict=True)),
                "rotations": dict(zip("xyz", (angles.round(6) % 360).tolist(), strict=True)),
            }
        )
    write_text(path, json.dumps({"filename": scan_name, "objects": objects}, indent="\t"))


def ensure_settings(folder: Path, classes: Sequence[str]) -> None:
    """Give a folder the settings that our labels need. labelCloud edits them, so any there stay."""
    path = folder / SETTINGS_NAME
    if not path.exists():
        colors = class_colors(classes)
        entries = [
            {"name": name, "id": n, "color": colors[name].hex} for n, name in enumerate(classes)
        ]
        settings = {
            "classes": entries,
            "default": 0,
            "type": "object_detection",
            "format": _WRITTEN,
        }
        write_text(path, json.dumps(settings, indent="\t"))
    elif (theirs := read_settings([folder])["format"]) != _WRITTEN:
        raise InputError(
            f"{path} says that the labels there are {theirs}, and these are {_WRITTEN}. "
            "Write them into another folder."
        )


def _front_first(found: BoxSet) -> BoxSet:
    """The same boxes, each named so that its dx side points most nearly where its object faces."""
    quarters = np.nan_to_num(np.round((found.facing - found.boxes[:, 6]) / (np.pi / 2)))
    boxes = np.where(quarters[:, None] % 2 == 1, found.boxes[:, SIDES_SWAPPED], found.boxes)
    boxes[:, 6] += quarters * np.pi / 2
    boxes[:, 3:6] = boxes[:, 3:6].clip(min=1e-6)  # a side of no length has no direction
    return replace(found, boxes=boxes)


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
    size = triple("dimensions", _SIDES)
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
