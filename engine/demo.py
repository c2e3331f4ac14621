"""demo.py: detect in scans, and write the boxes and three ways to look at them."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

from .. import synthetic
from ..scenes.box_file import read_box_file, write_box_file
from ..scenes.scans import SCAN_SUFFIXES, Scan, ScanOptions
from ..utils.boxes import BoxSet
from ..utils.drawing import draw_scene
from ..utils.errors import InputError
from ..utils.files import atomic_write
from .detector import Detector, Pass
from .devices import Precision, describe

log = logging.getLogger(__name__)

SIMULATED_ROOM = 1  # odd seeds are never trained on


@dataclass(frozen=True, kw_only=True)
class DemoOptions:
    """Find furniture in scans."""

    scans: tyro.conf.Positional[list[Path]] = field(default_factory=list)
    """Scan files, or folders of them. None: a simulated room."""
    checkpoint_path: Path | None = None
    """Ours or the authors'. None: the bundled weights."""
    dump_dir: Path = Path("demo_results")
    """Where the results go."""
    conf_thresh: float | None = None
    """Show scores above this. None: the checkpoint's own threshold, or 0.5."""
    passes: int = 1
    """Fuse this many samplings and turns, for steadier boxes."""
    reading: ScanOptions = ScanOptions()
    device: str = "auto"
    """cpu, cuda, cuda:1, mps, or auto."""
    precision: Precision = "fp32"
    """auto is bf16 where the hardware has it."""
    imports: Annotated[tuple[str, ...], tyro.conf.arg(name="import")] = ()
    """Your own modules that the checkpoint may import."""


def demo(options: DemoOptions) -> None:
    detector = Detector.load(
        options.checkpoint_path,
        options.device,
        precision=options.precision,
        imports=options.imports,
    )
    options.dump_dir.mkdir(parents=True, exist_ok=True)
    for path in options.scans:
        scan = detector.read(path, options.reading)
        found = detector.detect(scan, options.conf_thresh, options.passes)
        write_box_file(options.dump_dir / f"{path.stem}.json", found)
        with atomic_write(options.dump_dir / f"{path.stem}.png") as file:
            draw_scene(scan.xyz, scan.colors, found, None, path.name).savefig(file, format="png")
