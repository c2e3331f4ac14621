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
from ...scenes.scan_folder import scan_stem
from ...scenes.scans import Scan, ScanOptions
from ...scenes.segmenter import with_points
from ...utils.class_names import known_classes
from ...utils.errors import InputError, is_out_of_memory, require_fractions
from ...utils.settings import flags_of
from ..devices import DeviceOptions, Precision, describe
from ..inference import Detector, TileEvidence
from .formats import Format, format_named
from .inputs import find_scans, read_truth
from .names import Outputs, claim_outputs, prepare_folders
from .result import ScanResult

log = logging.getLogger(__name__)

SIMULATED_ROOM = 285  # odd seeds are never trained on
WORTH_THREADS = 1_000_000  # points
FAINTEST = 0.1  # the lowest score that the page's slider goes down to


@dataclass(frozen=True, kw_only=True)
class DemoOptions:
    """Find furniture in scans."""

    scans: tyro.conf.Positional[list[Path]] = field(default_factory=list)
    """Scan files, depth sequences, or folders of them. None: a simulated room."""
    checkpoint_path: Path | None = None
    """Ours or the authors'. None: the bundled weights."""
    dump_dir: Path = Path("demo_results")
    """Where the results go."""
    formats: tuple[str, ...] = ("json", "html", "png", "mesh")
    """The files to write: any of json, html, png, mesh, csv, points, glb and labelcloud."""
    classes: tuple[str, ...] = ()
    """Keep only the objects of these classes. Empty: all."""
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

    def __post_init__(self) -> None:
        if self.conf_thresh is not None:
            require_fractions(self, "conf_thresh")
        if not self.formats_for(None):
            raise InputError("--formats is empty. Name at least one, such as json.")

    def formats_for(self, scan: Path | None) -> list[Format]:
        return [format_named(name.strip().lower(), scan) for name in dict.fromkeys(self.formats)]

    def scan_files(self) -> list[Path]:
        return find_scans(self.scans, self.reading)

    def unused(self) -> dict[str, str]:
        needs = {} if self.checkpoint_path else {"import": "without --checkpoint_path"}
        if not self.scans:
            return needs | dict.fromkeys(("labels", *flags_of(self.reading)), "without a scan")
        suffixes = {".png" if scan.is_dir() else scan.suffix.lower() for scan in self.scan_files()}
        if not suffixes & {".png", ".npy", ".npz"}:
            needs |= dict.fromkeys(("intrinsics", "pose", "depth_scale"), "without a depth image")
        if ".bin" not in suffixes:
            needs["columns"] = "without a .bin file"
        return needs


def demo(options: DemoOptions) -> None:
    paths = options.scan_files()
    if options.labels and options.labels.is_file() and len(paths) > 1:
        raise InputError(
            f"--labels {options.labels} is one scan's, and there are {len(paths):,} scans. Give a "
            "folder with a label file for each, named as the scans are."
        )
    detector = Detector.load(
        options.checkpoint_path,
        options.hardware.activate(),
        precision=options.precision,
        imports=options.imports,
    )
    known_classes(options.classes, detector.classes)
    prepare_folders(options.dump_dir, options.formats_for(None), detector.classes)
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
    truth = labelled_classes = None
    if path is None:
        scan = Scan(xyz=synthetic.simulate_room(SIMULATED_ROOM).xyz)
    else:
        with _threads(1):
            scan = detector.read(path, options.reading)
        if options.labels:
            truth, labelled_classes = read_truth(options.labels, path, scan, options.reading)
    evidence: list[TileEvidence] = []
    is_small = len(scan.xyz) * options.passes < WORTH_THREADS
    threshold = detector.card.conf_thresh if options.conf_thresh is None else options.conf_thresh
    with _threads(1 if is_small else torch.get_num_threads()):
        # Only better boxes suppress, so fainter ones change nothing above the threshold.
        boxes = detector.detect(scan, min(threshold, FAINTEST), options.passes, evidence)
    assert boxes.scores is not None
    found = with_points(boxes.take(boxes.scores > threshold), scan, detector.card.scale, path)
    faint = boxes.take(boxes.scores <= threshold)
    if only := known_classes(options.classes, detector.classes):
        found, faint, truth = found.only(only), faint.only(only), truth and truth.only(only)

    formats = options.formats_for(path)
    with claim_outputs(options.dump_dir, path, formats, options.labels) as outputs:
        result = ScanResult(
            title=outputs.title,
            stem=scan_stem(path) if path else outputs.stem,
            scan=scan,
            found=found,
            faint=faint,
            threshold=threshold,
            truth=truth,
            labelled_classes=labelled_classes,
            evidence=evidence,
            scale=detector.card.scale,
            source=outputs.source,
            only_classes=only or None,
        )
        _write(outputs, formats, result)


def _write(outputs: Outputs, formats: list[Format], result: ScanResult) -> None:
    counts = ", ".join(f"{n} {name}" for name, n in Counter(result.found.labels).most_common())
    log.info("%s: %s", result.title, counts or "nothing found")
    for format in formats:
        outputs.write(format, result)
    names = (str(Path(format.subfolder, outputs.stem + format.suffix)) for format in formats)
    log.info("  wrote %s in %s", ", ".join(names), outputs.path)
