"""A picture of each storey with its boxes."""

from pathlib import Path

from ...utils.drawing import draw_scene, png
from ...utils.files import atomic_write
from .result import ScanResult


def write_picture(path: Path, result: ScanResult) -> None:
    scan, cuts = result.scan, result.storeys.cuts
    picture = draw_scene(scan.xyz, scan.colors, result.found, result.truth, result.title, cuts)
    with atomic_write(path) as file:
        file.write(png(picture))
