"""Two ways to write a box's size and yaw as network outputs, each with its own loss terms."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..utils.boxes import wrap_angle

HEADING_BINS = 12


class BinnedCoding(nn.Module):
    """VoteNet's: a heading bin and a size template, each with a residual.

    Its heading runs clockwise, as the published weights have it: heading = -yaw.
    """

    mean_sizes: Tensor

    def __init__(self, mean_sizes: Tensor, oriented: bool) -> None:
        super().__init__()
        self.register_buffer("mean_sizes", mean_sizes, persistent=False)
        self.bins = HEADING_BINS if oriented else 1
        self.fields = [self.bins, self.bins, len(mean_sizes), 3 * len(mean_sizes)]
        self.width = sum(self.fields)

    def decode(self, code: Tensor) -> Tensor:
        """(..., width) → (..., 4): size and yaw."""
        heading_logits, heading_residuals, size_logits, size_residuals = code.split(self.fields, -1)
        template = size_logits.argmax(dim=-1)
        size = self.mean_sizes[template] * (1 + _of_template(size_residuals, template))
        best = heading_logits.argmax(dim=-1, keepdim=True)
        heading = (2 * best + heading_residuals.gather(-1, best)) * (math.pi / self.bins)
        yaw = wrap_angle(-heading) if self.bins > 1 else torch.zeros_like(heading)
        return torch.cat([size, yaw], dim=-1)

    def errors(self, code: Tensor, boxes: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Each proposal's loss terms, against its (..., 7) true box of class (...) `labels`."""
        heading_logits, heading_residuals, size_logits, size_residuals = code.split(self.fields, -1)
        turns = (-boxes[..., 6] * (self.bins / math.tau) + 0.5) % self.bins
        true_bin = turns.long().clamp(0, self.bins - 1)
        heading_residual = heading_residuals.gather(-1, true_bin[..., None])[..., 0]
        return {
            "heading_class": cross_entropy(heading_logits, true_bin),
            "heading_residual": _huber(heading_residual, 2 * (turns - true_bin) - 1),
            "size_class": cross_entropy(size_logits, labels),
            "size_residual": _huber(
                _of_template(size_residuals, labels), boxes[..., 3:6] / self.mean_sizes[labels] - 1
            ).mean(dim=-1),
        }


class DirectCoding(nn.Module):
    """Six numbers that are the same for a box however its sides are named.

    They are the logarithms of the footprint's mean side and of the height; the footprint's log
    aspect, as a vector at twice the yaw; and a unit vector at four times the yaw, which keeps the
    direction of a square.
    """

    width = 6

    def __init__(self, oriented: bool) -> None:
        super().__init__()
        self.oriented = oriented

    def decode(self, code: Tensor) -> Tensor:
        """(..., 6) → (..., 4): size and yaw."""
        side, height, aspect_x, aspect_y, axis_x, axis_y = code.unbind(dim=-1)
        # The yaw learns from its own term: atan2's gradient is unbounded near zero.
        yaw = torch.atan2(axis_y, axis_x).detach() * (self.oriented / 4)
        aspect = aspect_x * (2 * yaw).cos() + aspect_y * (2 * yaw).sin()
        size = torch.stack([side + aspect, side - aspect, height], dim=-1).clamp(-6, 4).exp()
        return torch.cat([size, yaw[..., None]], dim=-1)

    def encode(self, boxes: Tensor) -> Tensor:
        length, width, height = boxes[..., 3:6].clamp(min=0.01).log().unbind(dim=-1)
        aspect, twice = (length - width) / 2, 2 * boxes[..., 6]
        footprint = [
            aspect * twice.cos(),
            aspect * twice.sin(),
            (2 * twice).cos(),
            (2 * twice).sin(),
        ]
        return torch.stack([(length + width) / 2, height, *footprint], dim=-1)

    def errors(self, code: Tensor, boxes: Tensor, labels: Tensor) -> dict[str, Tensor]:
        error = functional.smooth_l1_loss(code, self.encode(boxes), reduction="none", beta=0.1)
        return {"size": error[..., :4].sum(dim=-1), "yaw": error[..., 4:].sum(dim=-1)}


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Of (..., C) logits, for each of (...) labels."""
    return -logits.float().log_softmax(dim=-1).gather(-1, labels.long()[..., None])[..., 0]


def _huber(value: Tensor, target: Tensor) -> Tensor:
    return functional.huber_loss(value, target.to(value.dtype), reduction="none")


def _of_template(residuals: Tensor, template: Tensor) -> Tensor:
    return residuals.unflatten(-1, (-1, 3)).take_along_dim(template[..., None, None], -2)[..., 0, :]
