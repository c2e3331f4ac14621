"""The scans that the demo is given, and their labels."""

from pathlib import Path

from ...scenes.labels.box_file import read_box_file
from ...scenes.scans import SCAN_SUFFIXES, Scan, ScanOptions, load_scan
from ...utils.boxes import BoxSet, reframed
from ...utils.errors import InputError
from .names import MESH


def scans_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    scans = sorted(
        file
        for file in path.iterdir()
        if file.suffix.lower() in SCAN_SUFFIXES
        and not file.name.startswith(".")
        # Our own pictures are neither depth images nor clouds.
        and not file.name.endswith(MESH)
        and not (file.suffix == ".png" and file.with_suffix(MESH).exists())
    )
    if not scans:
        raise InputError(f"{path} holds no scans. Their names end in {' '.join(SCAN_SUFFIXES)}.")
    return scans


def read_truth(labels: Path, path: Path, scan: Scan, reading: ScanOptions) -> BoxSet:
    """The scan's labels, moved into the frame that it was detected in."""
    truth = read_box_file(labels / f"{path.stem}.json" if labels.is_dir() else labels)
    theirs = truth.transform
    if theirs is None and scan.transform is not None:  # labels are upright, but not levelled
        theirs = load_scan(path, reading, labelled=True).transform
    return BoxSet(reframed(truth.boxes, theirs, scan.transform), truth.labels)
