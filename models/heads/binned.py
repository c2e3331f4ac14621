"""The papers' head: a heading bin and a size template, each with a residual."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ...utils.boxes import wrap_angle
from ...utils.targets import Targets
from ..interface import Proposals, Task
from ..losses import Mean, cross_entropy, mean_where, objectness_loss
from .assigners import Assignment, squared_distances
from .base import Head

HEADING_BINS = 12


class BinnedHead(Head):
    """Its heading runs clockwise, as the published weights have it: heading = -yaw."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Head.Config):
        """The head, and the weights of its losses."""

        objectness_weight: float = 5.0
        """Of the loss on objectness."""
        center_weight: float = 10.0
        """Of the losses from proposals to true centres, and from true centres to proposals."""
        bin_weight: float = 1.0
        """Of the losses on the heading's bin and the size's template."""
        residual_weight: float = 10.0
        """Of the losses on their residuals."""

    config: Config
    mean_sizes: Tensor
    scores_by_class = False  # as published
    absolute_outputs = "objectness", "size_template", "size_residual"
    matches_centres = True

    def __init__(self, inputs: Sequence[str], task: Task, objectness: bool, config: Config) -> None:
        super().__init__(inputs, task, objectness, config)
        self.register_buffer("mean_sizes", torch.tensor(task.mean_sizes).float(), persistent=False)

    @property
    def bins(self) -> int:
        return HEADING_BINS if self.task.oriented else 1

    def code_names(self) -> list[str]:
        headings = ["heading_bin"] * self.bins + ["heading_residual"] * self.bins
        names = self.task.output_names
        return headings + names("size_template") + names("size_residual", each=3)

    def decode(self, code: Tensor) -> Tensor:
        heading_logits, heading_residuals, size_logits, size_residuals = self._split(code)
        template = size_logits.argmax(dim=-1)
        size = self.mean_sizes[template] * (1 + _of_template(size_residuals, template))
        best = heading_logits.argmax(dim=-1, keepdim=True)
        heading = (2 * best + heading_residuals.gather(-1, best)) * (math.pi / self.bins)
        yaw = wrap_angle(-heading) if self.task.oriented else torch.zeros_like(heading)
        return torch.cat([size, yaw], dim=-1)

    def box_loss(
        self, proposals: Proposals, code: Tensor, assigned: Assignment, targets: Targets
    ) -> dict[str, Mean]:
        config, (boxes, labels, positive, counted, _) = self.config, assigned
        heading_logits, heading_residuals, size_logits, size_residuals = self._split(code)
        in_bins = (-boxes[..., 6] * (self.bins / math.tau) + 0.5) % self.bins
        true_bin = in_bins.long().clamp(0, self.bins - 1)
        heading_residual = heading_residuals.gather(-1, true_bin[..., None])[..., 0]
        heading_error = _huber(heading_residual, 2 * (in_bins - true_bin) - 1)
        true_residual = boxes[..., 3:6] / self.mean_sizes[labels] - 1
        size_error = _huber(_of_template(size_residuals, labels), true_residual).mean(dim=-1)

        squared, is_object = squared_distances(proposals.center, targets), targets.labels >= 0
        has_objects = is_object.any(dim=1, keepdim=True)
        return {
            "objectness": objectness_loss(
                proposals.objectness_logits,
                positive,
                counted if self.predicts_objectness else None,
                config.objectness_weight,
            ),
            "center": mean_where(
                squared.min(dim=2).values, positive & has_objects, config.center_weight
            ),
            "coverage": mean_where(squared.min(dim=1).values, is_object, config.center_weight),
            "heading_class": mean_where(
                cross_entropy(heading_logits, true_bin), positive, config.bin_weight
            ),
            "heading_residual": mean_where(heading_error, positive, config.residual_weight),
            "size_class": mean_where(
                cross_entropy(size_logits, labels), positive, config.bin_weight
            ),
            "size_residual": mean_where(size_error, positive, config.residual_weight),
        }

    def _split(self, code: Tensor) -> tuple[Tensor, ...]:
        templates = len(self.mean_sizes)
        return code.split([self.bins, self.bins, templates, 3 * templates], dim=-1)


def _huber(value: Tensor, target: Tensor) -> Tensor:
    return functional.huber_loss(value, target.to(value.dtype), reduction="none")


def _of_template(residuals: Tensor, template: Tensor) -> Tensor:
    return residuals.unflatten(-1, (-1, 3)).take_along_dim(template[..., None, None], -2)[..., 0, :]
