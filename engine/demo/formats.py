"""The files that a scan's result can be written as."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ...scenes.labels.box_file import write_box_file
from ...scenes.labels.labelcloud import ensure_settings, write_labelcloud
from ...scenes.scan_folder import WIREFRAME_SUFFIX, scan_stem
from ...scenes.segmenter import Segmenter
from ...utils.boxes import BoxSet
from ...utils.errors import InputError
from .glb import write_glb
from .inventory import write_inventory
from .mesh import write_wireframes
from .page import write_page
from .picture import write_picture
from .points import is_las, write_points
from .result import ScanResult


class Format(NamedTuple):
    suffix: str
    write: Callable[[Path, ScanResult], None]
    subfolder: str = ""  # of the demo's results
    # Readies the folder that the file goes into, given the model's classes.
    prepare: Callable[[Path, tuple[str, ...]], None] | None = None


def _write_boxes(path: Path, result: ScanResult) -> None:
    write_box_file(path, result.found, result.source, result.only_classes)


def _write_labels(path: Path, result: ScanResult) -> None:
    write_labelcloud(path, result.found, result.title)


FORMATS = {
    "json": Format(".json", _write_boxes),
    "html": Format(".html", write_page),
    "png": Format(".png", write_picture),
    "mesh": Format(WIREFRAME_SUFFIX, write_wireframes),
    "csv": Format(".csv", write_inventory),
    "points": Format(".points.ply", write_points),
    "glb": Format(".boxes.glb", write_glb),
    "labelcloud": Format(".json", _write_labels, "labelcloud", ensure_settings),
}
_BY_ENDING = {
    ".json": "json",
    ".html": "html",
    ".png": "png",
    WIREFRAME_SUFFIX: "mesh",
    ".csv": "csv",
    **dict.fromkeys((".ply", ".las", ".laz"), "points"),
    ".glb": "glb",
}


def format_named(name: str, scan: Path | None = None) -> Format:
    """The points of a LAS scan stay in LAS."""
    if name not in FORMATS:
        raise InputError(f"There is no format {name!r}. Choose from {', '.join(FORMATS)}.")
    format = FORMATS[name]
    return format._replace(suffix=".points.laz") if name == "points" and is_las(scan) else format


def export(found: BoxSet, path: str | os.PathLike[str], format: str | None = None) -> None:
    """Write a detector's result in one of the demo's formats, by default that of its ending."""
    path, segmenter = Path(path), found.segmenter
    if not isinstance(segmenter, Segmenter):
        raise InputError("These boxes have no scan. Export what a Detector returned.")
    fitting = (name for end, name in _BY_ENDING.items() if path.name.lower().endswith(end))
    if (format := format or next(fitting, None)) is None:
        raise InputError(
            f"{path} ends in none of {' '.join(_BY_ENDING)}. Rename it, or give format."
        )
    chosen, scan = format_named(format), segmenter.path
    if scan is not None and path.exists() and scan.exists() and path.samefile(scan):
        raise InputError(f"{path} is the scan itself. Give another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if chosen.prepare:
        chosen.prepare(path.parent, found.classes)
    result = ScanResult(
        title=title_of(scan or path),
        stem=scan_stem(scan or path),
        scan=segmenter.scan,
        found=found,
        scale=segmenter.scale,
    )
    chosen.write(path, result)


def title_of(scan: Path) -> str:
    """File names need not be UTF-8."""
    return os.fsencode(scan.name).decode(errors="replace")
