"""Which way an object's front points."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...pointnet2 import Dense
from ...utils.boxes import rotate, wrap_angle
from ...utils.class_names import class_key
from ...utils.targets import Targets
from ..adaptation import Axis
from ..heads import Assignment
from ..interface import Proposals, Task
from ..layers import OutputLayer
from ..losses import Mean, mean_where

QUARTER = math.pi / 2


class Facing(nn.Module):
    """A direction for each proposal, and for each class whether its objects have a front at all.

    A class has none until labels show one, so data without any facing gives none.
    """

    def __init__(self, width: int, task: Task, loss_weight: float) -> None:
        super().__init__()
        self.oriented, self.loss_weight = task.oriented, loss_weight
        self.mlp = nn.Sequential(Dense(width, width, bias=True), OutputLayer(width, 2))
        classes = task.classes + task.other_classes
        self.has_front = nn.Parameter(torch.zeros(len(classes)))  # logits
        # Each is a kind of its own, so that a new class does not take after the old ones.
        self.named_axes = {"has_front": Axis(0, [f"{class_key(name)}:front" for name in classes])}

    def reconsider(self) -> None:
        """Let new labels give a front to a class that had none. Brief runs move logits little."""
        self.has_front.data.clamp_(min=0)

    def forward(self, features: Tensor, frames: Tensor | None) -> Tensor:
        """(B, K, 2) vectors, from features that may describe each proposal in a box's frame."""
        vectors = self.mlp(features)
        return vectors if frames is None else rotate(vectors, frames[..., 6])

    def decode(self, vectors: Tensor, proposals: Proposals) -> Tensor:
        """(B, K) angles. A box that turns with its object faces along one of its own sides."""
        facing = torch.atan2(*vectors.detach().unbind(dim=-1)[::-1])
        if self.oriented:
            yaw = proposals.boxes[..., 6].detach()
            facing = wrap_angle(yaw + ((facing - yaw) / QUARTER).round() * QUARTER)
        return facing.where(self.has_front[proposals.class_logits.argmax(dim=-1)] > 0, torch.nan)

    def loss(self, vectors: Tensor, assigned: Assignment, targets: Targets) -> dict[str, Mean]:
        known = ~targets.facing.isnan()
        angles = targets.facing.nan_to_num().gather(1, assigned.rows)
        wanted = torch.stack([angles.cos(), angles.sin()], dim=-1)
        errors = functional.smooth_l1_loss(vectors, wanted, reduction="none", beta=0.5).sum(dim=-1)
        faced = assigned.positive & known.gather(1, assigned.rows)
        doubts = functional.binary_cross_entropy_with_logits(
            self.has_front[targets.labels.clamp(min=0)], known.float(), reduction="none"
        )
        # A scene without a single facing was not labelled for it.
        telling = (targets.labels >= 0) & known.any(dim=1, keepdim=True)
        return {
            "facing": mean_where(errors, faced, self.loss_weight),
            "has_front": mean_where(doubts, telling, self.loss_weight),
        }
