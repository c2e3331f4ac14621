"""Where a run stands, and which scenes come next."""

import logging
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...scenes.scene import SceneSet
from ...utils.errors import InputError
from ..config import Running, TrainConfig, flags_of

log = logging.getLogger(__name__)

MOST_SKIPS_IN_A_ROW = 20
WAY_OUT = (
    "Check the scenes named above, or start again with a lower --learning_rate or --precision fp32."
)
MAY_CHANGE = {"max_epoch", "data_dir", "precision", "val_scenes", *dict(flags_of(Running()))}


class OtherRun(InputError):
    """A folder holds a run that this one cannot carry on."""

    def __init__(self, cause: str, way_out: str) -> None:
        super().__init__(f"{cause}. {way_out}")
        self.cause = cause


@dataclass
class Progress:
    epoch: int = 0  # how many are finished
    step: int = 0  # of the unfinished one, as are the next four
    scenes: int = 0
    seconds: float = 0.0
    skipped: int = 0
    sums: dict[str, float] = field(default_factory=dict)
    skips_in_a_row: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)  # a line for each finished epoch

    def add(self, terms: dict[str, float], names: list[str]) -> None:
        self.step, self.scenes = self.step + 1, self.scenes + len(names)
        if not terms.pop("skipped"):
            self.sums = {name: self.sums.get(name, 0) + term for name, term in terms.items()}
            self.skips_in_a_row = 0
            return
        self.skipped, self.skips_in_a_row = self.skipped + 1, self.skips_in_a_row + 1
        log.warning("Skipped a step whose loss or gradient was not finite: %s", ", ".join(names))
        if self.skips_in_a_row >= MOST_SKIPS_IN_A_ROW:
            raise InputError(f"{self.skips_in_a_row} steps in a row were not finite. {WAY_OUT}")

    @property
    def only_skipped(self) -> bool:
        """Whether the unfinished epoch has had steps, and none of them was good."""
        return self.skipped == self.step > 0

    def require_a_good_step(self) -> None:
        if self.only_skipped:
            raise InputError(
                f"No step of epoch {self.epoch + 1} was finite, so it was not saved. {WAY_OUT}"
            )

    def means(self) -> dict[str, float]:
        return {name: total / (self.step - self.skipped) for name, total in self.sums.items()}

    def finish_epoch(self, scores: dict[str, float]) -> dict[str, Any]:
        line = {"epoch": self.epoch, "loss": None, "scenes": self.scenes, "seconds": self.seconds}
        self.history.append(line | {"skipped": self.skipped} | self.means() | scores)
        self.epoch, self.sums = self.epoch + 1, {}
        self.step = self.scenes = self.skipped = 0
        self.seconds = 0.0
        return self.history[-1]

    def is_best(self, score: str) -> bool:
        """Whether the last epoch was validated, and none before it scored higher."""
        scores = [line.get(score, -1) for line in self.history]
        return scores[-1] == max(0, *scores)


def plan_epoch(scenes: int, batch_size: int, least: int, seed: int, epoch: int) -> list[np.ndarray]:
    """The scenes of each step. A last batch of fewer than `least` joins the one before it."""
    order = np.random.default_rng([seed, epoch]).permutation(scenes)
    return np.split(order, range(batch_size, scenes - least + 1, batch_size))


def settings_of(config: TrainConfig, scenes: SceneSet) -> dict[str, Any]:
    """What must stay the same for a run to carry on."""
    settings = {flag: value for flag, value in flags_of(config) if flag not in MAY_CHANGE}
    names = zlib.crc32("\n".join(scenes.names).encode(errors="replace"))
    return settings | {
        "training scenes": f"{len(scenes)} (names {names:08x})",
        "classes": ",".join(scenes.classes),
        "labels": scenes.label_version,
        "turned boxes": scenes.oriented,
    }


def labels_checksum(config: TrainConfig, scenes: SceneSet) -> int | None:
    """Of a user's own labels, which get corrected. The other data sets' have a version."""
    if config.dataset != "custom":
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


def refuse_changes(before: dict[str, Any], now: dict[str, Any], folder: object) -> None:
    changes = [f"{k} was {before[k]}, now {now[k]}" for k in now if before.get(k, now[k]) != now[k]]
    if changes:
        raise OtherRun(
            f"The run in {folder} has other settings: {'; '.join(changes)}",
            "Restore them, give another --log_dir, or start again with --overwrite.",
        )
