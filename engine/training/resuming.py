"""What must stay the same for a run to carry on."""

import logging
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...scenes.scene import SceneSet
from ...utils.errors import InputError
from ...utils.settings import flags_of, updated
from ..checkpoints import Checkpoint
from ..config import TrainConfig
from ..datasets import SOURCES

log = logging.getLogger(__name__)

MAY_CHANGE = {"max_epoch", "data_dir", "precision", "val_scenes", "sync_norm"}


class OtherRun(InputError):
    """A folder holds a run that this one cannot carry on."""

    def __init__(self, cause: str, way_out: str) -> None:
        super().__init__(f"{cause}. {way_out}")
        self.cause = cause


def with_stored_settings(config: TrainConfig, stored: Checkpoint) -> TrainConfig:
    """A run keeps the defaults that it began with, whatever they have become.

    What the user set, then or now, is left to be compared: leaving a flag out is a change too.
    """
    assert stored.training is not None
    settings = stored.training["settings"] | stored.card.model
    given = {*config.run.given, *(set(stored.training["given"]) - MAY_CHANGE)}
    own = {flag: value for flag, value in run_flags(config).items() if flag in given}
    if _changed(settings, own):  # it is another run, which will be refused with the differences
        return config
    config = updated(config, settings | own, config.run.imports)
    return replace(config, run=replace(config.run, given=tuple(sorted(given))))


def settings_of(config: TrainConfig, scenes: SceneSet) -> dict[str, Any]:
    """The run's flags, and what its data was."""
    names = zlib.crc32("\n".join(scenes.names).encode(errors="replace"))
    simulated = SOURCES[config.dataset].simulated and config.data.data_dir is None
    return run_flags(config) | {
        "train_scenes": len(scenes) if simulated else config.train_scenes,
        "max_epoch": config.schedule.epochs(len(scenes) * (1 + config.keep_classes)),
        "training scenes": f"{len(scenes)} (names {names:08x})",
        "classes": ",".join(scenes.classes),
        "labels": scenes.label_version,
        "turned boxes": scenes.oriented,
    }


def labels_checksum(config: TrainConfig, scenes: SceneSet) -> int | None:
    """Of a user's own labels, which get corrected. The other data sets' have a version."""
    if not SOURCES[config.dataset].user_labels:
        return None
    checksum = 0
    for scene in map(scenes.read, scenes.names):
        checksum = zlib.crc32(scene.boxes.round(6).tobytes() + scene.labels.tobytes(), checksum)
    return checksum


def explain_finished(epochs: int, before: int | None, now: int | None, folder: object) -> None:
    """Say why a run trains nothing. `before` and `now` are checksums of its labels."""
    cause = f"Nothing was trained: the run in {folder} had already finished its {epochs} epochs"
    way_out = "Raise --max_epoch to train on, or start again with --overwrite or another --log_dir."
    if before not in (None, now):
        raise OtherRun(f"{cause}, on labels that have changed since", way_out)
    log.info("%s. %s", cause, way_out)


def refuse_changes(before: Mapping[str, Any], now: Mapping[str, Any], folder: object) -> None:
    changes = [f"{k} was {before[k]}, now {now[k]}" for k in _changed(before, now)]
    if changes:
        raise OtherRun(
            f"The run in {folder} has other settings: {'; '.join(changes)}",
            "Restore them, give another --log_dir, or start again with --overwrite.",
        )


def run_flags(config: TrainConfig) -> dict[str, Any]:
    """The flags that say what is trained, and not where or on which hardware."""
    options = flags_of(config.run)
    return {flag: value for flag, value in flags_of(config).items() if flag not in options}


def _changed(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [k for k in now if k not in MAY_CHANGE and before.get(k, now[k]) != now[k]]
