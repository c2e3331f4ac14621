"""Names for a scan's results that overwrite nothing but that scan's earlier, unchanged results."""

import os
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from ...scenes.labels.box_file import read_json
from ...utils.files import atomic_write
from ...utils.outputs import OutputFolder
from .formats import FORMATS

SUFFIXES = tuple(format.suffix for format in FORMATS.values())


class Outputs(NamedTuple):
    folder: OutputFolder
    stem: str
    title: str
    source: str  # kept in the box file, to tell whose results these are

    def file(self, suffix: str) -> Path:
        return self.folder.path / (self.stem + suffix)

    def writing(self, suffix: str) -> AbstractContextManager[Path]:
        return self.folder.writing(self.stem + suffix)

    def share(self, name: str, content: bytes) -> str:
        """The name gets the content's checksum, so that older results keep the file they need."""
        name = f"{Path(name).stem}-{zlib.crc32(content):08x}{Path(name).suffix}"
        file = self.folder.path / name
        with self.folder.claim(name):
            if not (file.is_file() and file.read_bytes() == content):
                with self.folder.writing(name) as draft, atomic_write(draft) as stream:
                    stream.write(content)
        return name


@contextmanager
def claim_outputs(path: Path, scan: Path | None, labels: Path | None = None) -> Iterator[Outputs]:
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

    def suits(name: str) -> bool:
        files = [path / (name + suffix) for suffix in SUFFIXES]
        taken = {file.resolve() for file in files if file.exists()}
        if not taken or taken & inputs:
            return not taken
        box_file = path / f"{name}.json"
        return box_file.exists() and read_json(box_file).get("source") == source

    folder = OutputFolder(path, "demo")
    with folder.claim_free_stem(stem, SUFFIXES, suits) as name:
        yield Outputs(folder, name, title, source)
