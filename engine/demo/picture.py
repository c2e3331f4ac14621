"""A picture of each storey with its boxes."""

from pathlib import Path

from ...utils.drawing import draw_scene, png
from ...utils.files import atomic_write
from .result import ScanResult


def write_picture(path: Path, result: ScanResult) -> None:
    picture = draw_scene(
        result.scan.xyz,
        result.scan.colors,
        result.found,
        result.truth,
        result.title,
        labelled_classes=result.labelled_classes,
        storey_cuts=result.storeys.cuts,
        storey_names=[storey.name for storey in result.storeys],
        scale=result.scale,
    )
    with atomic_write(path) as file:
        file.write(png(picture))
