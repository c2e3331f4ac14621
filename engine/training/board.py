"""A run in TensorBoard, by epoch."""

import logging
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...scenes.scene import SceneSet
from ...utils.drawing import draw_scene
from ..evaluation.scoring import Scores

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

log = logging.getLogger(__name__)

DRAWN_SCORE = 0.3


class Board:
    def __init__(self, folder: Path, epoch: int) -> None:
        self.folder, self.first_epoch = folder, epoch

    @cached_property
    def writer(self) -> "SummaryWriter":
        """Opened on first use, so that a refused run leaves no file."""
        from torch.utils.tensorboard import SummaryWriter

        # Purging hides what a killed run logged after its last checkpoint.
        return SummaryWriter(
            str(self.folder), purge_step=self.first_epoch, filename_suffix=".votelab"
        )

    def add_epoch(self, line: dict[str, Any]) -> None:
        for name, value in line.items():
            if name != "epoch" and value is not None:
                self.writer.add_scalar(
                    f"{'val' if '@' in name else 'train'}/{name}", value, line["epoch"]
                )
        self.writer.flush()

    def add_validation(
        self, epoch: int, scores: Scores, scenes: SceneSet, threshold: float
    ) -> None:
        for name, row in scores.summary(threshold)["classes"].items():
            self.writer.add_scalar(f"AP@{threshold}/{name}", row["AP"], epoch)
        result = scores.results[0]
        scene, found = (
            scenes[result.scene],
            result.found.take(result.comparison.scores > DRAWN_SCORE),
        )
        truth = scene.truth(scenes.classes)
        picture = draw_scene(scene.xyz, scene.colors, found, truth, scene.name, scale=scenes.scale)
        self.writer.add_image("validation scene", np.array(picture), epoch, dataformats="HWC")

    def close(self) -> None:
        if "writer" in vars(self):
            self.writer.close()


def open_board(folder: Path, epoch: int, cleanup: ExitStack) -> Board | None:
    try:
        str(folder).encode()
    except UnicodeEncodeError:
        log.warning("TensorBoard cannot write to %s, whose name is not UTF-8.", folder)
        return None
    return cleanup.enter_context(closing(Board(folder, epoch)))
