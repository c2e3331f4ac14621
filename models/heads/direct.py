"""A head that regresses boxes directly, trains them on their IoU, and scores to predict it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ...utils.iou import box_iou
from ...utils.targets import Targets
from ..interface import Proposals
from ..losses import Mean, mean_where
from .assigners import Assignment
from .base import Head


class DirectHead(Head):
    """Its code is six numbers that are the same for a box however its sides are named.

    They are the logarithms of the footprint's mean side and of the height; the footprint's log
    aspect, as a vector at twice the yaw; and a unit vector at four times the yaw, which keeps the
    direction of a square.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config(Head.Config):
        """The head, and the weights of its losses."""

        objectness_weight: float = 4.0
        """Of the loss on the score."""
        center_weight: float = 1.0
        """Of the loss on the centre."""
        size_weight: float = 0.5
        """Of the loss on the size."""
        yaw_weight: float = 0.3
        """Of the loss on the yaw."""
        iou_weight: float = 1.5
        """Of the loss on the IoU."""

    config: Config

    def code_names(self) -> list[str]:
        return ["log_side", "log_height", "log_aspect", "log_aspect", "axis", "axis"]

    def decode(self, code: Tensor) -> Tensor:
        side, height, aspect_x, aspect_y, axis_x, axis_y = code.unbind(dim=-1)
        # The yaw learns from its own term, because atan2's gradient is unbounded near zero.
        yaw = torch.atan2(axis_y, axis_x).detach() * (self.task.oriented / 4)
        aspect = aspect_x * (2 * yaw).cos() + aspect_y * (2 * yaw).sin()
        size = torch.stack([side + aspect, side - aspect, height], dim=-1).clamp(-6, 4).exp()
        return torch.cat([size, yaw[..., None]], dim=-1)

    def encode(self, boxes: Tensor) -> Tensor:
        """(..., 7) → (..., 6)."""
        length, width, height = boxes[..., 3:6].clamp(min=0.01).log().unbind(dim=-1)
        aspect, twice = (length - width) / 2, 2 * boxes[..., 6]
        aspects = aspect * twice.cos(), aspect * twice.sin()
        axis = (2 * twice).cos(), (2 * twice).sin()
        return torch.stack([(length + width) / 2, height, *aspects, *axis], dim=-1)

    def relative_to(self, log_size: Tensor, code: Tensor) -> Tensor:
        boxes = functional.pad(log_size.exp(), (3, 1))
        return code + self.encode(boxes)

    def box_loss(
        self, proposals: Proposals, code: Tensor, assigned: Assignment, targets: Targets
    ) -> dict[str, Mean]:
        config, (boxes, _, positive, counted, _) = self.config, assigned
        iou = box_iou(proposals.boxes, boxes)
        # The score's target rises from 0 at an IoU of 0.15 to 1 at 0.65, so better boxes lead.
        quality = (2 * iou.detach() - 0.3).clamp(0, 1)
        score_error = functional.binary_cross_entropy_with_logits(
            proposals.objectness_margin, quality, reduction="none"
        )
        offset = functional.smooth_l1_loss(
            proposals.center, boxes[..., :3], reduction="none", beta=0.05
        )
        error = functional.smooth_l1_loss(code, self.encode(boxes), reduction="none", beta=0.1)
        return {
            "objectness": mean_where(score_error, counted, config.objectness_weight),
            "center": mean_where(offset.sum(dim=-1), positive, config.center_weight),
            "iou": mean_where(1 - iou, positive, config.iou_weight),
            "size": mean_where(error[..., :4].sum(dim=-1), positive, config.size_weight),
            "yaw": mean_where(error[..., 4:].sum(dim=-1), positive, config.yaw_weight),
        }
