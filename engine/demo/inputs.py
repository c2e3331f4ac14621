"""The scans that the demo is given, and their labels."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...scenes.labels.folder import find_label_file
from ...scenes.labels.reader import Labels, read_labels
from ...scenes.scan_folder import scan_files
from ...scenes.scans import SCAN_SUFFIXES, Scan, ScanOptions
from ...scenes.scans.formats import SEQUENCE_LAYOUTS, is_sequence
from ...scenes.scans.frame import as_transform, stood
from ...scenes.scans.options import nearest_axis
from ...utils.boxes import reframed
from ...utils.errors import InputError

# Beside depth frames, files of these kinds are the frames themselves, their lists or their notes.
_PARTS_OF_A_SEQUENCE = (".png", ".txt", ".csv", ".npy")


def find_scans(given: Iterable[Path], reading: ScanOptions) -> list[Path]:
    scans = [scan for path in given for scan in scans_in(path, reading)]
    reading.check_pose_for(len(scans))
    return scans


def scans_in(path: Path, reading: ScanOptions = ScanOptions()) -> list[Path]:
    """The scans that a path stands for: a file, a depth sequence, or a folder of either."""
    if not path.is_dir():
        return [path]
    if is_sequence(path):
        others = [s for s in scan_files(path) if s.suffix.lower() not in _PARTS_OF_A_SEQUENCE]
        # Results are named after the folder, so "." will not do.
        return [path.resolve() if path.name in ("", "..") else path, *others]
    # A folder of depth images often holds their camera too, in a text file that is no scan.
    camera = {
        file.resolve() for file in (reading.intrinsics, reading.pose) if isinstance(file, Path)
    }
    scans = [scan for scan in scan_files(path) if scan.resolve() not in camera]
    if not scans:
        raise InputError(
            f"{path} holds no scans. Their names end in {' '.join(SCAN_SUFFIXES)}, and a .png must "
            f"be a 16-bit depth image. {SEQUENCE_LAYOUTS}"
        )
    reading.check_pose_for(len(scans))
    return scans


def read_truth(labels: Path, path: Path, scan: Scan, reading: ScanOptions) -> Labels:
    """The scan's labels, moved into the frame that it was detected in."""
    file = find_label_file(labels, path) if labels.is_dir() else labels
    truth, classes = read_labels(file, np.eye(4) if scan.transform is None else scan.transform)
    theirs = _unlevelled(scan, reading) if truth.transform is None else truth.transform
    moved = truth.moved_to(reframed(truth.boxes, theirs, scan.transform))
    return Labels(replace(moved, scores=None, transform=None), classes)


def _unlevelled(scan: Scan, reading: ScanOptions) -> np.ndarray | None:
    """The frame of a box file that has no transform: metres with z up, but not levelled."""
    if scan.transform is None:
        return None
    vertical, cloud = scan.transform[2, :3], scan.original
    known = cloud.up if cloud is not None and cloud.is_up_known else None
    up = reading.up or known or nearest_axis(vertical)
    return as_transform(stood(up), float(np.linalg.norm(vertical)))
