"""Names for a scan's results that overwrite nothing but that scan's earlier results."""

import os
import zlib
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ...scenes.labels.box_file import read_json
from ...utils.errors import InputError

MESH = ".boxes.ply"
SUFFIXES = (".json", ".html", ".png", MESH)


class Outputs(NamedTuple):
    folder: Path
    stem: str
    title: str
    source: str  # kept in the box file, to tell whose results these are

    def file(self, suffix: str) -> Path:
        return self.folder / (self.stem + suffix)


def name_outputs(folder: Path, scan: Path | None, labels: Path | None = None) -> Outputs:
    """The scan's stem, or the first free one of stem-2, stem-3, … No scan: a simulated room."""
    if scan is None:
        stem, title, source, inputs = "simulated_room", "a simulated room", "simulated", set()
    else:
        stem, title = scan.stem, os.fsencode(scan.name).decode(errors="replace")
        # A checksum tells scans of one name apart, without putting a private path in the file.
        source = f"{title} {zlib.crc32(os.fsencode(scan.resolve())):08x}"
        # A box file beside its scan counts as labels, even if it began as our detections.
        given = [labels, labels / f"{stem}.json"] if labels else []
        inputs = {path.resolve() for path in (scan, scan.with_suffix(".json"), *given)}
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    candidates = (Outputs(folder, name, title, source) for name in names)
    return next(outputs for outputs in candidates if _is_free(outputs, inputs))


def _is_free(outputs: Outputs, inputs: set[Path]) -> bool:
    taken = {file.resolve() for file in map(outputs.file, SUFFIXES) if file.exists()}
    if not taken or taken & inputs:
        return not taken
    try:
        return read_json(outputs.file(".json")).get("source") == outputs.source
    except (InputError, FileNotFoundError):
        return False
