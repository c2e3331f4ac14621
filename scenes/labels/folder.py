"""Pairing the scans in a user's folder with their label files."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...utils.boxes import BoxSet
from ...utils.errors import InputError
from ...utils.outputs import OutputFolder
from ..scan_folder import scan_files, scan_stem, visible_files
from .box_file import load_json
from .labelcloud import SETTINGS_NAME, is_labelcloud, read_settings
from .reader import FORMATS, is_box_file, read_labels

logger = logging.getLogger(__name__)

_SCAN_FOLDERS = ("pointclouds", "points")  # labelCloud's and MMDetection3D's
_LABEL_FOLDER = "labels"  # of both
# These can be scans, but beside another scan of the same name they are its notes or its picture.
_AMBIGUOUS_SUFFIXES = (".txt", ".csv", ".png", ".bin")
_LISTED = 5


class LabelledScan(NamedTuple):
    path: Path
    truth: BoxSet
    classes: list[str] | None  # as in `Labels`


def read_label_folder(
    folder: Path, root: Path, frame: np.ndarray
) -> tuple[dict[str, LabelledScan], list[str]]:
    """The labelled scans in `folder` by stem, and the classes that labelCloud lists for them.

    `root` is the data set's folder. `frame` is that of `read_labels`.
    """
    scans, roots = _scans(folder), [*reversed(_places(folder)), root, root / _LABEL_FOLDER]
    labelled: dict[str, LabelledScan] = {}
    uncorrected = []
    for key, files in _label_files(folder).items():
        if key in scans:
            file = _only(files, f"{scans[key][0]} could be labelled by")
            scan = _only(_likeliest(scans.pop(key)), f"{file} could belong to")
            labelled[scan_stem(scan)] = LabelledScan(scan, *read_labels(file, frame, roots))
            if OutputFolder(file.parent, "demo").may_replace(file.name):
                uncorrected.append(file.name)
        elif _needs_a_scan(files[0]):
            raise InputError(
                f"{files[0]} has no scan of its own. Each needs one with the same name, "
                f"such as {files[0].stem}.ply."
            )
    if uncorrected:
        logger.warning(
            f"{len(uncorrected)} label files in {folder} are the demo's detections, unchanged: "
            f"{first_few(uncorrected)}. Correct or remove them, or its mistakes are taught."
        )
    if unlabelled := [file.name for files in scans.values() for file in files]:
        logger.warning(
            f"{len(unlabelled)} files in {folder} have no labels and are left out: "
            f"{first_few(unlabelled)}"
        )
    return labelled, read_settings(roots).get("classes", [])


def has_labelled_scans(folder: Path) -> bool:
    """Whether any scan in `folder` has a label file. None is read."""
    return not _scans(folder).keys().isdisjoint(_label_files(folder))


def find_label_file(folder: Path, scan: Path) -> Path:
    files = _label_files(folder).get(name_key(scan_stem(scan)))
    if not files:
        raise InputError(f"{folder} has no label file named as {scan.name} is. {FORMATS}")
    return _only(files, f"{scan} could be labelled by")


def subfolder(folder: Path, *names: str) -> Path | None:
    """The folder inside `folder` that has one of `names`, in any letter case."""
    found = [path for path in folder.iterdir() if path.name.lower() in names and path.is_dir()]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} serve the same purpose. Keep one.")
    return found[0] if found else None


def name_key(stem: str) -> str:
    """A file's stem, however its system spells letter case and accents."""
    return unicodedata.normalize("NFC", stem).casefold()


def first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:_LISTED]) + (", ..." if names[_LISTED:] else "")


def _places(folder: Path) -> list[Path]:
    inside = (subfolder(folder, name) for name in (*_SCAN_FOLDERS, _LABEL_FOLDER))
    return [folder, *filter(None, inside)]


def _scans(folder: Path) -> dict[str, list[Path]]:
    files = (file for place in _places(folder) for file in scan_files(place))
    return _by_key([file for file in files if not _is_text_label(file)])


def _label_files(folder: Path) -> dict[str, list[Path]]:
    """The candidates for each stem. A text file beside a JSON file of its name is only notes."""
    files = [file for place in _places(folder) for file in visible_files(place)]
    documents = [f for f in files if f.suffix.lower() == ".json" and f.name != SETTINGS_NAME]
    return _by_key([file for file in files if _is_text_label(file)]) | _by_key(documents)


def _is_text_label(file: Path) -> bool:
    """Only its folder tells it from a scan in text, which can have eight columns too."""
    return file.suffix.lower() == ".txt" and file.absolute().parent.name.lower() == _LABEL_FOLDER


def _by_key(files: list[Path]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for file in files:
        groups[name_key(scan_stem(file))].append(file)
    return dict(groups)


def _needs_a_scan(file: Path) -> bool:
    """Whether a file holds labels, rather than the demo's results or another program's data."""
    try:
        document = load_json(file)
    except InputError:
        return False
    if is_box_file(document):
        return not {"format_version", "source"} <= document.keys()
    return is_labelcloud(document)


def _likeliest(scans: list[Path]) -> list[Path]:
    return [path for path in scans if path.suffix.lower() not in _AMBIGUOUS_SUFFIXES] or scans


def _only(files: list[Path], doubt: str) -> Path:
    if len(files) > 1:
        names = [file.name for file in files]
        choices = names if len(set(names)) == len(names) else map(str, files)
        raise InputError(f"{doubt} {' or '.join(choices)}. Keep one of them.")
    return files[0]
