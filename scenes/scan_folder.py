"""Which of a folder's files are scans."""

from pathlib import Path

from .scans import SCAN_SUFFIXES

WIREFRAME_SUFFIX = ".boxes.ply"  # the demo's mesh of the boxes that it found
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY_16_BITS = bytes([16, 0])  # a depth image's bit depth and colour type, at byte 24 of a PNG


def visible_files(folder: Path) -> list[Path]:
    """Its files in order of name, without the hidden ones that operating systems add."""
    return sorted(
        file for file in folder.iterdir() if not file.name.startswith(".") and not file.is_dir()
    )


def scan_files(folder: Path) -> list[Path]:
    """Its files of a scan format, without textures, pictures and the demo's wireframes."""
    return [
        file
        for file in visible_files(folder)
        if file.suffix.lower() in SCAN_SUFFIXES
        and not file.name.endswith(WIREFRAME_SUFFIX)
        and not _is_picture(file)
    ]


def _is_picture(file: Path) -> bool:
    if file.suffix.lower() != ".png" or not file.is_file():
        return False
    with file.open("rb") as stream:
        header = stream.read(26)
    return header.startswith(_PNG_SIGNATURE) and header[24:] != _GREY_16_BITS
