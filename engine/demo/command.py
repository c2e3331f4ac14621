"""The demo's flags, and its work for each scan."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import torch
import tyro

from ... import synthetic
from ...scenes.labels.box_file import write_box_file
from ...scenes.scans import Scan, ScanOptions
from ...scenes.tiles import storey_cuts
from ...utils.boxes import BoxSet
from ...utils.drawing import draw_scene, png
from ...utils.errors import InputError, is_out_of_memory
from ...utils.files import atomic_write
from ...utils.settings import flags_of
from ..devices import DeviceOptions, Precision, describe
from ..inference import Detector, TileEvidence
from .inputs import read_truth, scans_in
from .mesh import write_wireframes
from .names import MESH, Outputs, claim_outputs
from .viewer import write_page

log = logging.getLogger(__name__)

SIMULATED_ROOM = 109  # odd seeds are never trained on
WORTH_THREADS = 1_000_000  # points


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
    labels: Path | None = None
    """A box file, or a folder of them named as the scans are, to draw as the truth."""
    reading: ScanOptions = ScanOptions()
    hardware: DeviceOptions = DeviceOptions()
    precision: Precision = "fp32"
    """auto is bf16 where the hardware has it."""
    imports: Annotated[tuple[str, ...], tyro.conf.arg(name="import")] = ()
    """Your own modules that the checkpoint may import."""

    def scan_files(self) -> list[Path]:
        return [scan for given in self.scans for scan in scans_in(given, self.reading)]

    def unused(self) -> dict[str, str]:
        needs = {} if self.checkpoint_path else {"import": "without --checkpoint_path"}
        if not self.scans:
            return needs | dict.fromkeys(("labels", *flags_of(self.reading)), "without a scan")
        suffixes = {scan.suffix.lower() for scan in self.scan_files()}
        if not suffixes & {".png", ".npy", ".npz"}:
            needs |= dict.fromkeys(("intrinsics", "pose", "depth_scale"), "without a depth image")
        if ".bin" not in suffixes:
            needs["columns"] = "without a .bin file"
        return needs


def demo(options: DemoOptions) -> None:
    paths = options.scan_files()
    detector = Detector.load(
        options.checkpoint_path,
        options.hardware.activate(),
        precision=options.precision,
        imports=options.imports,
    )
    hardware = describe(detector.device, detector.bfloat16)
    log.info("Detecting with %s; %s", detector.card.name(options.imports), hardware)
    if not paths:
        _detect(detector, None, options)

    failures = 0
    for path in paths:
        try:
            with _within_memory(path):
                _detect(detector, path, options)
        except (InputError, OSError) as error:
            if len(paths) == 1:
                raise
            log.error("%s: skipped. %s", path, error)
            failures += 1
    if failures:
        raise InputError(f"{failures} of {len(paths)} scans were skipped, for the reasons above.")


@contextmanager
def _within_memory(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"{path} is too large for the memory that is free. Thin it, or split it into parts."
        ) from None


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """More threads would save a room milliseconds, and their kernels take seconds to compile."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _detect(detector: Detector, path: Path | None, options: DemoOptions) -> None:
    """No path: a simulated room."""
    if path is None:
        scan, truth = Scan(xyz=synthetic.simulate_room(SIMULATED_ROOM).xyz), None
    else:
        with _threads(1):
            scan = detector.read(path, options.reading)
        truth = read_truth(options.labels, path, scan, options.reading) if options.labels else None
    evidence: list[TileEvidence] = []
    is_small = len(scan.xyz) * options.passes < WORTH_THREADS
    with _threads(1 if is_small else torch.get_num_threads()):
        found = detector.detect(scan, options.conf_thresh, options.passes, evidence)
    with claim_outputs(options.dump_dir, path, options.labels) as outputs:
        _write(outputs, scan, found, truth, evidence, detector.card.scale)


def _write(
    outputs: Outputs,
    scan: Scan,
    found: BoxSet,
    truth: BoxSet | None,
    evidence: list[TileEvidence],
    scale: float,
) -> None:
    with outputs.writing(".json") as draft:
        write_box_file(draft, found, outputs.source)
    counts = ", ".join(f"{count} {name}" for name, count in Counter(found.labels).most_common())
    log.info("%s: %s", outputs.title, counts or "nothing found")

    with outputs.writing(MESH) as draft:
        write_wireframes(draft, found, scale)
    cuts = storey_cuts(scan.xyz, scale)
    with outputs.writing(".png") as draft, atomic_write(draft) as file:
        file.write(png(draw_scene(scan.xyz, scan.colors, found, truth, outputs.title, cuts)))
    with outputs.writing(".html") as draft:
        write_page(draft, outputs.title, scan, found, truth, evidence)
    log.info("  wrote %s, .png, .json and %s", outputs.file(".html"), MESH)
