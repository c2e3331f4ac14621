"""One of the download's zip files, read alike whether or not it has been unpacked."""

import os
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from ..scenes.preparation import file_stamp
from ..utils.errors import InputError


@dataclass(frozen=True)
class Archive:
    """`<name>/` or `<name>.zip` in `source`. Either way, members' paths start with the name."""

    source: Path
    name: str

    def exists(self) -> bool:
        return (self.source / self.name).is_dir() or self._zip_path.is_file()

    def read(self, member: str) -> bytes:
        if (self.source / member).is_file():
            return (self.source / member).read_bytes()
        if not self._zip_path.is_file():
            raise InputError(f"{self.source / member} is missing. Unpack {self.name}.zip again.")
        archive = self._open()
        try:
            return archive.read(member)
        except (KeyError, BadZipFile, zlib.error):
            raise InputError(
                f"{member} is missing or damaged in {self._zip_path}. Download it again."
            ) from None

    def stamp(self, member: str) -> str:
        """Text that changes with the member, and not with the rest of the zip file."""
        if (self.source / member).is_file() or not self._zip_path.is_file():
            return file_stamp(self.source / member)
        try:
            return str(self._open().getinfo(member).CRC)
        except KeyError:
            return "-"

    @property
    def _zip_path(self) -> Path:
        return self.source / f"{self.name}.zip"

    def _open(self) -> ZipFile:
        # A forked worker needs its own, since it would share its parent's place in the file.
        return _open_zip(self._zip_path, file_stamp(self._zip_path), os.getpid())


@lru_cache(maxsize=1)
def _open_zip(path: Path, stamp: str, process: int) -> ZipFile:
    """Kept open, since listing the members takes far longer than reading a frame."""
    try:
        return ZipFile(path)
    except BadZipFile:
        raise InputError(f"{path} is cut short or not a zip file. Download it again.") from None
