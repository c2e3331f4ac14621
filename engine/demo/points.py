"""The scan as its source holds it, with each point's object and class."""

import json
from pathlib import Path

import numpy as np

from ...scenes.segmenter import Segmenter
from ...utils.errors import InputError
from ...utils.files import atomic_write
from .ply import write_ply
from .result import ScanResult


def is_las(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in (".las", ".laz")


def write_points(path: Path, result: ScanResult) -> None:
    """`instance` is a row of the boxes and `class` a place in the model's classes, or both -1."""
    found, segmenter = result.found, result.found.segmenter
    assert isinstance(segmenter, Segmenter)
    cloud = segmenter.cloud
    instances = found.instances if cloud.pixels is None else found.instances[cloud.pixels.ravel()]
    classes = np.append(found.class_ids, -1).astype(np.int32)[instances]
    fields = {"instance": instances, "class": classes}
    if is_las(path):
        _write_las(path, segmenter.path, fields, found.classes)
        return
    rgb = None if cloud.colors is None else (cloud.colors * 255 + 0.5).astype(np.uint8)
    names = [f"class {number} {json.dumps(name)}" for number, name in enumerate(found.classes)]
    write_ply(path, cloud.xyz, rgb, cloud.faces, fields, names)


def _write_las(
    path: Path, source: Path | None, fields: dict[str, np.ndarray], classes: tuple[str, ...]
) -> None:
    """The source is read again, so that its map projection and its other fields are kept."""
    if not is_las(source):
        raise InputError(f"{path.name} needs a LAS or LAZ scan. Write a .points.ply instead.")
    import laspy

    scan = laspy.read(source)
    if len(scan.points) != len(fields["instance"]):
        raise InputError(f"{source} has changed since its objects were found. Detect in it again.")
    if earlier := fields.keys() & set(scan.point_format.extra_dimension_names):
        scan.remove_extra_dims(earlier)
    scan.add_extra_dims([laspy.ExtraBytesParams(name, np.int32) for name in fields])
    for name, values in fields.items():
        scan[name] = values
    # A cloud-optimised file's index describes its own layout, which is not kept.
    for records in (scan.vlrs, scan.evlrs or []):
        records[:] = [record for record in records if record.user_id not in ("copc", "votelab")]
    scan.vlrs.append(laspy.VLR("votelab", 1, "class names", json.dumps(classes).encode()))
    with atomic_write(path) as file:
        scan.write(file, do_compress=path.suffix.lower() == ".laz")
