"""Which true object each seed and each proposal answers for."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...pointnet2 import gather_rows, reference
from ...utils.targets import Targets
from ..backbones import Seeds

NEAR, FAR = 0.3, 0.6  # metres from a true centre: an object, and surely not one
NOWHERE = 1e6  # the squared distance to a padding box


class Match(NamedTuple):
    """Of each proposal."""

    boxes: Tensor  # (B, K, 7)
    labels: Tensor  # (B, K); 0 in a scene with no objects
    positive: Tensor  # (B, K) bool
    counted: Tensor  # (B, K) bool: whether its objectness is trained


def squared_distances(xyz: Tensor, targets: Targets) -> Tensor:
    """(B, K, M), from (B, K, 3) places to the true centres."""
    squared = reference.squared_distances(xyz, targets.boxes[..., :3])
    return squared.masked_fill(targets.labels[:, None] < 0, NOWHERE)


def nearest_objects(
    xyz: Tensor, targets: Targets, unit: Tensor | float = 1.0
) -> tuple[Tensor, Tensor, Tensor]:
    """The box, label and distance of the object nearest each place, in (B, 1, M) units."""
    squared, slots = (squared_distances(xyz.detach(), targets) / unit**2).min(dim=-1)
    labels = targets.labels.gather(1, slots).clamp(min=0)
    return gather_rows(targets.boxes, slots), labels, (squared + 1e-6).sqrt()


def seed_targets(seeds: Seeds, targets: Targets) -> tuple[Tensor, Tensor]:
    """The (B, S, 3, 3) centres that each seed may vote for, and (B, S) whether it has any."""
    votes = gather_rows(targets.votes, seeds.indices)
    return gather_rows(targets.vote_centres, votes.clamp(min=0)), votes[..., 0] >= 0


def class_weights(labels: Tensor, weights: tuple[float, ...]) -> Tensor:
    return torch.where(labels, weights[1], weights[0])
