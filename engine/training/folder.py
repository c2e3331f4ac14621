"""A run's folder: who may write there, and what."""

import json
import logging
import platform
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...utils.errors import InputError
from ...utils.files import write_text
from ..checkpoints import Checkpoint, DamagedFile, read_checkpoint, write_checkpoint, write_weights

log = logging.getLogger(__name__)

CHECKPOINT, PREVIOUS, NEXT = "checkpoint.tar", "checkpoint.previous.tar", "checkpoint.next.tar"
WEIGHTS, BEST_WEIGHTS = "model.safetensors", "best.safetensors"
METRICS, RECORD, EVENTS = "metrics.jsonl", "run.json", "events.out.tfevents.*.votelab"
LOCK_WAIT = 6  # seconds; a killed run's loader workers can hold the lock for five
OWN_FILES = (CHECKPOINT, PREVIOUS, NEXT, WEIGHTS, BEST_WEIGHTS, METRICS, RECORD, EVENTS)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(path / ".lock")
        try:
            self.lock.acquire(timeout=LOCK_WAIT)
        except Timeout:
            raise InputError(
                f"Another run is using {path}. Stop it, or give another --log_dir."
            ) from None

    def close(self) -> None:
        self.lock.release()

    def holds(self, file: Path) -> bool:
        return any(own.resolve() == file.resolve() for own in self._own_files())

    def clear(self) -> None:
        for file in self._own_files():
            file.unlink()

    def last_checkpoint(self) -> Checkpoint | None:
        """The newest that can be read."""
        newest, previous = self.path / CHECKPOINT, self.path / PREVIOUS
        if (self.path / NEXT).exists():
            self._promote()
        if newest.exists():
            try:
                return read_checkpoint(newest)
            except DamagedFile:
                if not previous.exists():
                    raise
        if previous.exists():
            checkpoint = read_checkpoint(previous)
            log.warning("%s is damaged or missing. Carrying on from the one before it.", newest)
            previous.replace(newest)
            return checkpoint
        if (self.path / WEIGHTS).exists():
            raise InputError(
                f"{self.path} holds weights but no checkpoint to carry on from. Give another "
                "--log_dir, or --overwrite."
            )
        return None

    def save(self, checkpoint: Checkpoint) -> None:
        """Nothing old is given up until the new file is whole."""
        write_checkpoint(self.path / NEXT, checkpoint)
        self._promote()

    def publish(
        self, checkpoint: Checkpoint, history: Sequence[dict[str, Any]], best: bool
    ) -> None:
        """Write what follows from a checkpoint at an epoch's end. It is safe to repeat."""
        for name in (WEIGHTS, BEST_WEIGHTS) if best else (WEIGHTS,):
            write_weights(self.path / name, checkpoint.card, checkpoint.weights)
        write_text(self.path / METRICS, "".join(json.dumps(line) + "\n" for line in history))

    def record(self, flags: dict[str, Any], **facts: Any) -> None:
        versions = {name: version(name) for name in ("votelab", "torch", "numpy", "numba")}
        record = {
            "command": sys.argv,
            "versions": versions | {"python": platform.python_version()},
            **facts,
            "flags": flags,
        }
        write_text(self.path / RECORD, json.dumps(record, indent=2) + "\n")

    def _promote(self) -> None:
        with suppress(FileNotFoundError):
            (self.path / CHECKPOINT).replace(self.path / PREVIOUS)
        (self.path / NEXT).replace(self.path / CHECKPOINT)

    def _own_files(self) -> list[Path]:
        return [file for pattern in OWN_FILES for file in self.path.glob(pattern)]
