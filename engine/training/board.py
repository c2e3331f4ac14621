"""A run in TensorBoard, by epoch."""

from pathlib import Path
from typing import Any

from ...scenes.scene import SceneSet
from ..report import draw_result
from ..scoring import Scores


class Board:
    def __init__(self, folder: Path, epoch: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # Purging hides what a killed run logged after its last checkpoint.
        self.writer = SummaryWriter(str(folder), purge_step=epoch, filename_suffix=".votelab")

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
        figure = draw_result(scenes, scores.results[0], 0.3)
        self.writer.add_figure("validation scene", figure, epoch, close=False)

    def close(self) -> None:
        self.writer.close()
