"""Where a run stands, and which scenes come next."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...utils.errors import InputError

log = logging.getLogger(__name__)

MOST_SKIPS_IN_A_ROW = 20
TELLING_SCENES = 4  # fewer may all have fallen on empty tiles
WAY_OUT = (
    "Check the scenes named above, or start again with a lower --learning_rate or --precision fp32."
)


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

    def just_found_nothing(self) -> bool:
        """Whether the last epoch is the first to show that no proposal is ever positive."""
        seen = sum(line["scenes"] for line in self.history)
        is_first = seen - self.history[-1]["scenes"] < TELLING_SCENES <= seen
        return is_first and all(line.get("positive_share") == 0 for line in self.history)

    def is_best(self, score: str) -> bool:
        """Whether the last epoch was validated, and none before it scored higher."""
        scores = [line.get(score, -1) for line in self.history]
        return scores[-1] == max(0, *scores)


def plan_epoch(scenes: int, batch_size: int, least: int, seed: int, epoch: int) -> list[np.ndarray]:
    """The scenes of each step. A last batch of fewer than `least` joins the one before it."""
    order = np.random.default_rng([seed, epoch]).permutation(scenes)
    return np.split(order, range(batch_size, scenes - least + 1, batch_size))
