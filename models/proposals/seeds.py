"""What each seed lies on: the truth, and a layer that predicts it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ...pointnet2 import gather_rows
from ...utils.targets import IGNORED, Targets
from ..adaptation import Axis
from ..backbones import Seeds
from ..interface import Task
from ..layers import OutputLayer
from ..losses import Mean, log_probability, mean_where

USUAL_SEEDS = 30  # how many seeds lie on an object of average size


class SeedTargets(NamedTuple):
    on_object: Tensor  # (B, S) bool
    rows: Tensor  # (B, S, 3), of the boxes that hold each seed; 0 on the background
    centres: Tensor  # (B, S, 3, 3), that it may vote for
    weights: Tensor  # (B, S); 0 on the background
    ignored: Tensor  # (B, S) bool: on no box, and not to be taught as background


def seed_targets(seeds: Seeds, targets: Targets, balance: float) -> SeedTargets:
    """With a `balance`, seeds on large objects weigh less, so that small objects still count."""
    rows = gather_rows(targets.point_boxes, seeds.indices).long()
    on_object, ignored, rows = rows[..., 0] >= 0, rows[..., 0] == IGNORED, rows.clamp(min=0)
    weights = on_object.to(targets.boxes.dtype)
    if balance:
        counts = weights.new_zeros(targets.labels.shape).scatter_add_(1, rows[..., 0], weights)
        weights = weights * (USUAL_SEEDS / (counts.gather(1, rows[..., 0]) + 3)) ** balance
    return SeedTargets(on_object, rows, gather_rows(targets.vote_centres, rows), weights, ignored)


class SeedClassifier(OutputLayer):
    """The class of each seed, with the background last."""

    def __init__(self, width: int, task: Task, loss_weight: float) -> None:
        super().__init__(width, names := [*task.output_names("class"), "background"])
        # What a new class took from the background would move the boxes of all the old ones.
        self.named_axes["bias"] = Axis(0, names, handicap=4.0)
        self.loss_weight = loss_weight

    def loss(self, logits: Tensor, on_seeds: SeedTargets, targets: Targets) -> Mean:
        labels = targets.labels.gather(1, on_seeds.rows[..., 0]).clamp(min=0)
        # A seed outside all boxes is background, or of any class that its scene has no labels for.
        unlabelled = ~targets.labelled_classes[:, None]
        rest = logits.shape[-1] - unlabelled.shape[-1]
        outside = functional.pad(unlabelled, (0, rest), value=True)
        own = labels[..., None] == torch.arange(logits.shape[-1], device=logits.device)
        errors = -log_probability(logits, own.where(on_seeds.on_object[..., None], outside))
        weights = on_seeds.weights.where(on_seeds.on_object, ~on_seeds.ignored)
        return mean_where(errors, weights, self.loss_weight)
