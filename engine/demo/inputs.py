"""The scans that the demo is given, and their labels."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...scenes.labels.folder import find_label_file
from ...scenes.labels.reader import read_labels
from ...scenes.scan_folder import scan_files
from ...scenes.scans import SCAN_SUFFIXES, Scan, ScanOptions, load_scan
from ...scenes.scans.formats import SEQUENCE_LAYOUTS, is_sequence
from ...utils.boxes import BoxSet, reframed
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


def read_truth(labels: Path, path: Path, scan: Scan, reading: ScanOptions) -> BoxSet:
    """The scan's labels, moved into the frame that it was detected in."""
    file = find_label_file(labels, path) if labels.is_dir() else labels
    truth = read_labels(file, np.eye(4) if scan.transform is None else scan.transform).truth
    theirs = truth.transform
    if theirs is None and scan.transform is not None:  # labels are upright, but not levelled
        theirs = load_scan(path, reading, labelled=True).transform
    moved = truth.moved_to(reframed(truth.boxes, theirs, scan.transform))
    return replace(moved, scores=None, transform=None)
