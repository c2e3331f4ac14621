"""Pairing the scans in a user's folder with their label files."""

import logging
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...utils.boxes import BoxSet
from ...utils.errors import InputError
from ..scans import SCAN_SUFFIXES
from .box_file import parse_box_file, read_json
from .labelcloud import SETTINGS_NAME, parse_labelcloud, read_settings

logger = logging.getLogger(__name__)

_SUBFOLDERS = ("pointclouds", "labels")  # labelCloud's layout
# These can be scans, but beside another scan of the same name they are its notes or its picture.
_AMBIGUOUS_SUFFIXES = (".txt", ".csv", ".png", ".bin")


@dataclass(frozen=True)
class LabelledScan:
    path: Path
    truth: BoxSet


def read_label_folder(
    folder: Path, root: Path, frame: np.ndarray
) -> tuple[dict[str, LabelledScan], list[str]]:
    """The labelled scans in `folder` by stem, and the classes that labelCloud lists for them.

    `frame` (4, 4) takes the coordinates of labelCloud's labels to metres with z up.
    """
    places = [folder, *filter(None, (subfolder(folder, name) for name in _SUBFOLDERS))]
    scans, label_files = defaultdict(list), []
    for file in sorted(file for place in places for file in place.iterdir()):
        if file.name.startswith(".") or file.name == SETTINGS_NAME or file.is_dir():
            continue
        if file.suffix.lower() == ".json":
            label_files.append(file)
        elif file.suffix.lower() in SCAN_SUFFIXES:
            scans[_key(file)].append(file)

    settings = read_settings([*reversed(places), root, root / "labels"])
    if settings.get("format", "").startswith("kitti") and not label_files:
        raise InputError(f"{folder} has labelCloud's KITTI labels. Export them as centroid_abs.")
    labelled: dict[str, LabelledScan] = {}
    for file in label_files:
        document, stem = read_json(file), _key(file)
        if "objects" in document and "boxes" not in document:
            truth = parse_labelcloud(document, file, settings, frame)
        elif "boxes" in document or stem in scans:
            truth = parse_box_file(document, file)
        else:
            continue  # some other program's file
        scan = _only_scan(scans.pop(stem, []), file)
        labelled[scan.stem] = LabelledScan(scan, truth)

    if unlabelled := [file.name for files in scans.values() for file in files]:
        logger.warning(
            f"{len(unlabelled)} files in {folder} have no .json labels and are left out: "
            f"{', '.join(unlabelled[:5])}{', ...' if unlabelled[5:] else ''}"
        )
    return labelled, settings.get("classes", [])


def subfolder(folder: Path, *names: str) -> Path | None:
    """The folder inside `folder` that has one of `names`, in any letter case."""
    found = [path for path in folder.iterdir() if path.name.lower() in names and path.is_dir()]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} serve the same purpose. Keep one.")
    return found[0] if found else None


def _key(file: Path) -> str:
    """A file's stem, however its system spells letter case and accents."""
    return unicodedata.normalize("NFC", file.stem).casefold()


def _only_scan(candidates: list[Path], label_file: Path) -> Path:
    certain = [path for path in candidates if path.suffix.lower() not in _AMBIGUOUS_SUFFIXES]
    scans = certain or candidates
    if not scans:
        raise InputError(
            f"{label_file} has no scan of its own. Each needs one with the same name, "
            f"such as {label_file.stem}.ply."
        )
    if len(scans) > 1:
        names = " or ".join(scan.name for scan in scans)
        raise InputError(f"{label_file} could belong to {names}. Keep one of them.")
    return scans[0]
