"""The files that a scan's result can be written as."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ...scenes.labels.box_file import write_box_file
from ...scenes.scan_folder import WIREFRAME_SUFFIX
from .mesh import write_wireframes
from .picture import write_picture
from .result import ScanResult
from .viewer import write_page


class Format(NamedTuple):
    suffix: str
    write: Callable[[Path, ScanResult], None]


def _write_boxes(path: Path, result: ScanResult) -> None:
    write_box_file(path, result.found, result.source)


FORMATS = {
    "json": Format(".json", _write_boxes),
    "html": Format(".html", write_page),
    "png": Format(".png", write_picture),
    "mesh": Format(WIREFRAME_SUFFIX, write_wireframes),
}
