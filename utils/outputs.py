"""The one rule for every folder that a command writes into.

Check first, claim a name before using it, and replace only what we wrote and nobody has changed.
What we wrote is known from receipts: a checksum and a name on each line of a hidden file.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from .errors import InputError
from .files import flush_to_disk, write_text

PRIVATE = ".votelab"
RECEIPTS_VERSION = 1
FOREVER = -1


class OutputFolder:
    def __init__(
        self, path: Path, command: str, recognise: Callable[[Path], bool] = lambda file: False
    ) -> None:
        """`recognise` tells whether a file that has no receipt is one of this command's."""
        self.path, self.private, self.recognise = path, path / PRIVATE, recognise
        self.receipts = self.private / f"{command}.receipts.v{RECEIPTS_VERSION}"
        self.flag = "--log_dir" if command == "train" else "--dump_dir"

    def may_replace(self, name: str) -> bool:
        """Whether the name is free, or its file is as we left it."""
        file = self.path / name
        if not file.is_file():
            return not (file.exists() or file.is_symlink())
        written = self.receipts.read_bytes() if self.receipts.exists() else b""
        if _receipt("", name) not in written:
            return self.recognise(file)
        return _receipt(_checksum(file), name) in written

    def check(self, names: Iterable[str]) -> None:
        """Refuse unless all of these files may be written. It changes nothing."""
        for name in names:
            if not self.may_replace(name):
                raise self.refusal(name)

    def refusal(self, name: str) -> InputError:
        return InputError(
            f"{self.path / name} would be replaced, but this command did not write it, or it has "
            f"been changed since. Move it away, or give another {self.flag}."
        )

    @contextmanager
    def claim(self, name: str | None = None, wait: float = FOREVER) -> Iterator[None]:
        """Keep other commands from claiming `name`. A training run needs no name."""
        lock = self.path / ".lock" if name is None else self.private / f"{name}.lock"
        lock.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(lock).acquire(timeout=wait)
        except Timeout:
            raise InputError(
                f"Another run is using {self.path}. Stop it, or give another {self.flag}."
            ) from None
        with held:
            yield

    @contextmanager
    def claim_free_stem(
        self, stem: str, suffixes: Sequence[str], suits: Callable[[str], bool] = lambda stem: True
    ) -> Iterator[str]:
        """Claim the first of stem, stem-2, … that `suits` and whose files may all be written."""
        for number in count(1):
            name = stem if number == 1 else f"{stem}-{number}"
            with self.claim(name):
                if all(self.may_replace(name + suffix) for suffix in suffixes) and suits(name):
                    yield name
                    return

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Give a path to write to. Once whole, that file gets a receipt and becomes `name`."""
        self.private.mkdir(parents=True, exist_ok=True)
        draft = self.private / name
        try:
            yield draft
            self.check([name])
            # The receipt comes first, so that a crash cannot leave a file of ours without one.
            with self.receipts.open("ab") as receipts:
                receipts.write(_receipt(_checksum(draft), name))
                flush_to_disk(receipts)
            draft.replace(self.path / name)
        finally:
            draft.unlink(missing_ok=True)

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as draft:
            write_text(draft, text)


def _receipt(checksum: str, name: str) -> bytes:
    return f"{checksum} {json.dumps(name)}\n".encode()


def _checksum(file: Path) -> str:
    with file.open("rb") as contents:
        return hashlib.file_digest(contents, "sha256").hexdigest()
