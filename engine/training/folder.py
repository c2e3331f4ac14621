"""A run's folder: who may write there, and what."""

import json
import logging
import platform
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from ...utils.outputs import OutputFolder
from ..checkpoints import Checkpoint, DamagedFile, read_checkpoint, write_checkpoint, write_weights
from ..signatures import is_result

log = logging.getLogger(__name__)

CHECKPOINT, PREVIOUS, NEXT = "checkpoint.tar", "checkpoint.previous.tar", "checkpoint.next.tar"
WEIGHTS, BEST_WEIGHTS = "model.safetensors", "best.safetensors"
METRICS, RECORD, EVENTS = "metrics.jsonl", "run.json", "events.out.tfevents.*.votelab"
RECORD_VERSION = 2
LOCK_WAIT = 6  # seconds; a killed run's loader workers can hold the lock for five
CHECKPOINTS = (NEXT, CHECKPOINT, PREVIOUS)  # the newest first
RESULTS = (WEIGHTS, BEST_WEIGHTS, METRICS, RECORD)


def newest_run(path: Path) -> Checkpoint | None:
    """The newest sound checkpoint in a folder, which stays as it is. Faults are reported later."""
    for name in CHECKPOINTS:
        with suppress(InputError):
            return read_checkpoint(path / name)
    return None


class RunFolder:
    """No work in the folder is replaced before the first `save` or `publish`."""

    def __init__(self, path: Path) -> None:
        self.path, self.outputs = path, OutputFolder(path, "train", _is_from_a_run)
        self.outdated: list[Path] = []  # deleted once there is a new checkpoint
        self.record: str | None = None  # written then too
        self.claims = ExitStack()
        self._check()
        self.claims.enter_context(self.outputs.claim(wait=LOCK_WAIT))

    def close(self) -> None:
        self.claims.close()

    def holds(self, file: Path) -> bool:
        return any(own.resolve() == file.resolve() for own in self._own_files())

    def start_again(self) -> None:
        """Give up the run that is here, as soon as the new one has a checkpoint."""
        self.outdated = self._own_files()

    def last_checkpoint(self) -> Checkpoint | None:
        """The newest that is sound."""
        damage: list[DamagedFile] = []
        for file in filter(Path.exists, (self.path / name for name in CHECKPOINTS)):
            try:
                checkpoint = read_checkpoint(file)
            except DamagedFile as error:
                damage.append(error)
                self.outdated.append(file)
                continue
            if file.name == NEXT:  # the last run died before it could name this one
                self._promote()
            if damage or file.name == PREVIOUS:
                log.warning("The last checkpoint is damaged or missing. Carrying on from %s.", file)
            return checkpoint
        if damage:
            raise damage[0]
        if any((self.path / name).exists() for name in (WEIGHTS, BEST_WEIGHTS)):
            raise InputError(
                f"{self.path} holds weights but no checkpoint to carry on from. Give another "
                "--log_dir, or --overwrite."
            )
        return None

    def describe(self, flags: dict[str, Any], **facts: Any) -> None:
        versions = {name: version(name) for name in ("votelab", "torch", "numpy", "numba")}
        record = {
            "command": sys.argv,
            "versions": versions | {"python": platform.python_version()},
            "format_version": RECORD_VERSION,
            **facts,
            "flags": flags,
        }
        self.record = json.dumps(record, indent=2) + "\n"

    def save(self, checkpoint: Checkpoint) -> None:
        """Nothing old is given up until the new file is whole."""
        write_checkpoint(self.path / NEXT, checkpoint)
        for file in set(self.outdated) - {self.path / NEXT}:
            file.unlink(missing_ok=True)
        self._promote()
        if self.record is not None:
            self.outputs.write_text(RECORD, self.record)
        self.outdated, self.record = [], None

    def publish(
        self, checkpoint: Checkpoint, history: Sequence[dict[str, Any]], best: bool
    ) -> None:
        """Write what follows from a checkpoint at an epoch's end. It is safe to repeat."""
        for name in (WEIGHTS, BEST_WEIGHTS) if best else (WEIGHTS,):
            if not self.outputs.may_replace(name) and self._is_damaged(name):
                (self.path / name).unlink()
            with self.outputs.writing(name) as draft:
                write_weights(draft, checkpoint.card, checkpoint.weights)
        self.outputs.write_text(METRICS, "".join(json.dumps(line) + "\n" for line in history))

    def _check(self) -> None:
        for name in CHECKPOINTS + RESULTS:
            if not self.outputs.may_replace(name) and not self._is_damaged(name):
                raise self.outputs.refusal(name)

    def _is_damaged(self, name: str) -> bool:
        """Whether this is a run's own checkpoint or weights, spoilt. That is nobody's work."""
        if name in (METRICS, RECORD) or not (self.path / name).is_file():
            return False
        try:
            read_checkpoint(self.path / name)
        except InputError as error:
            signs = filter(Path.is_file, (self.path / other for other in (RECORD, *CHECKPOINTS)))
            return isinstance(error, DamagedFile) and any(map(_is_from_a_run, signs))
        return False

    def _promote(self) -> None:
        with suppress(FileNotFoundError):
            (self.path / CHECKPOINT).replace(self.path / PREVIOUS)
        (self.path / NEXT).replace(self.path / CHECKPOINT)

    def _own_files(self) -> list[Path]:
        patterns = (*CHECKPOINTS, *RESULTS, EVENTS)
        return [file for pattern in patterns for file in self.path.glob(pattern)]


def _is_from_a_run(file: Path) -> bool:
    if file.name in (METRICS, RECORD):
        return is_result(file)
    try:
        checkpoint = read_checkpoint(file)
    except InputError:
        return False
    return checkpoint.training is not None or file.name not in CHECKPOINTS
