"""Scenes that are slow to read, kept in the temporary folder for as long as the process lives."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from .prepared import read_scene, scene_path, write_scene
from .scene import Scene, Split

_PREFIX = "votelab-scans-"
# The process that made a folder holds this lock, and the system releases it however that ends.
_OWNER_LOCK = "owner"
# Made once the lock is held, so that a folder which is still being set up never looks abandoned.
_CLAIMED = "claimed"


class CachedReader:
    """Parses each scan once, into a temporary folder that loader workers share."""

    def __init__(self, parse: Callable[[str], Scene], split: Split) -> None:
        self.parse = parse
        self.split = split
        _remove_abandoned_folders()
        self.folder = _claim_folder()

    def __call__(self, name: str) -> Scene:
        path = scene_path(self.folder, self.split, name)
        if not path.exists():
            with FileLock(self.folder / f"{name}.lock"):
                if not path.exists():
                    write_scene(path, {None: self.parse(name)})
        return read_scene(self.folder, self.split, None, name)


def _claim_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    lock = FileLock(folder / _OWNER_LOCK, thread_local=False)
    lock.acquire()
    (folder / _CLAIMED).touch()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    atexit.register(lock.release)  # runs first, since Windows cannot delete an open file
    return folder


def _remove_abandoned_folders() -> None:
    """A process that was killed could not remove its own."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # The folder is in use, or is another user's.
            if (folder / _CLAIMED).exists():
                with FileLock(folder / _OWNER_LOCK, timeout=0):
                    pass
                shutil.rmtree(folder)
