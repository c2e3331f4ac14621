"""Names for a scan's results that overwrite nothing but that scan's earlier, unchanged results."""

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ...scenes.labels.box_file import read_json
from ...scenes.scan_folder import scan_stem
from ...utils.files import write_text
from ...utils.outputs import OutputFolder
from .formats import FORMATS, Format, format_named, title_of
from .result import ScanResult


class Outputs(NamedTuple):
    path: Path
    stem: str
    title: str
    source: str  # tells whose results these are

    def write(self, format: Format, result: ScanResult) -> None:
        with _folder_of(self.path, format).writing(self.stem + format.suffix) as draft:
            format.write(draft, result)


@contextmanager
def claim_outputs(
    path: Path, scan: Path | None, formats: Sequence[Format], labels: Path | None = None
) -> Iterator[Outputs]:
    """The scan's stem, or the first free one of stem-2, stem-3, … No scan: a simulated room."""
    if scan is None:
        stem, title, source, inputs = "simulated_room", "a simulated room", "simulated", set()
    else:
        stem, title = scan_stem(scan), title_of(scan)
        # A checksum tells scans of one name apart, without putting a private path in the file.
        source = f"{title} {zlib.crc32(os.fsencode(scan.resolve())):08x}"
        # A box file beside its scan counts as labels, even if it began as our detections.
        given = [labels, labels / f"{stem}.json"] if labels else []
        inputs = {path.resolve() for path in (scan, scan.parent / f"{stem}.json", *given)}
    folder = OutputFolder(path, "demo")
    # The other formats number their objects as the box file does, so it always has a say.
    needed = [FORMATS["json"], *formats]
    known = [format_named(name, scan) for name in FORMATS]

    def suits(name: str) -> bool:
        files = {path / f.subfolder / (name + f.suffix) for f in needed}
        if any(file.exists() and file.resolve() in inputs for file in files):
            return False
        if not all(_folder_of(path, f).may_replace(name + f.suffix) for f in needed):
            return False
        files = {path / f.subfolder / (name + f.suffix) for f in known}
        return not any(map(Path.exists, files)) or _owner(folder, name) in (source, None)

    with folder.claim_free_stem(stem, (), suits) as name:
        write_text(_note_of(folder, name), source)
        yield Outputs(path, name, title, source)


def prepare_folders(path: Path, formats: Sequence[Format], classes: tuple[str, ...]) -> None:
    for format in formats:
        if format.prepare:
            with (folder := _folder_of(path, format)).claim("settings"):
                format.prepare(folder.path, classes)


def _folder_of(path: Path, format: Format) -> OutputFolder:
    return OutputFolder(path / format.subfolder, "demo")


def _note_of(folder: OutputFolder, name: str) -> Path:
    """Where the source of a name's results is noted, since they need not include a box file."""
    return folder.private / f"{name}.source"


def _owner(folder: OutputFolder, name: str) -> str | None:
    box_file, note = folder.path / f"{name}.json", _note_of(folder, name)
    if box_file.exists():
        return str(read_json(box_file).get("source"))
    return note.read_text("utf-8") if note.exists() else None
