"""Which of a folder's files and folders are scans."""

import os
import re
from pathlib import Path

from ..utils.outputs import OutputFolder
from .scans import SCAN_SUFFIXES
from .scans.formats.sequences import is_camera_file, is_sequence

WIREFRAME_SUFFIX = ".boxes.ply"  # the demo's mesh of the boxes that it found
_BOX_MESHES = (WIREFRAME_SUFFIX, ".boxes.glb")
# The demo's inventory, which is no longer as it was written once a spreadsheet has saved it.
_INVENTORY_HEADER = re.compile(rb"\W*id\W+label\W+score\W")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY_16_BITS = bytes([16, 0])  # a depth image's bit depth and colour type, at byte 24 of a PNG


def visible_files(folder: Path) -> list[Path]:
    """Its files in order of name, without the hidden ones that operating systems add."""
    return sorted(
        file for file in folder.iterdir() if not file.name.startswith(".") and not file.is_dir()
    )


def scan_files(folder: Path) -> list[Path]:
    """Its depth sequences, and its files of a scan format but for pictures, cameras and results."""
    results = OutputFolder(folder, "demo")
    files = [
        file
        for file in visible_files(folder)
        if file.suffix.lower() in SCAN_SUFFIXES
        and not file.name.endswith(_BOX_MESHES)
        and not (is_camera_file(file) or _is_picture(file) or _is_inventory(file))
        and not results.may_replace(file.name)
    ]
    folders = (path for path in folder.iterdir() if path.is_dir() and path.name[0] != ".")
    return sorted([*files, *filter(is_sequence, folders)])


def scan_stem(scan: Path) -> str:
    """What a scan's results and labels are named after. A folder's name has no suffix."""
    return scan.name if scan.is_dir() else scan.stem


def _is_picture(file: Path) -> bool:
    head = _head(file, ".png")
    return head.startswith(_PNG_SIGNATURE) and head[24:26] != _GREY_16_BITS


def _is_inventory(file: Path) -> bool:
    return _INVENTORY_HEADER.match(_head(file, ".csv")) is not None


def _head(file: Path, suffix: str) -> bytes:
    """Its first bytes, if it has this suffix. A file that will not open is left to its reader."""
    if file.suffix.lower() != suffix or not file.is_file() or not os.access(file, os.R_OK):
        return b""
    with file.open("rb") as stream:
        return stream.read(32)
