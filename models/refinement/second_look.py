"""A second look at each proposal, now that it has a box.

It sees where the points lie in that box, and then attends to the seeds and to the other proposals,
the nearer the more. A second head corrects the box in the box's own frame.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...pointnet2 import BatchNorm, Dense, Linear
from ...pointnet2.boxes import box_counts
from ...utils.boxes import rotate
from ...utils.errors import require_at_least
from ...utils.targets import Targets
from ..backbones import Seeds
from ..heads import Assignment, Head
from ..interface import Proposals
from ..losses import Mean
from ..proposals import Prior
from .attention import BoxAttention

NODES = 6  # along each side of a box's grid
GROWTH, MARGIN = 1.2, 0.25  # the grid covers so many times a box's size, plus so many metres
DESCRIPTORS = 8  # of a box, beside its grid


class Look(NamedTuple):
    """All but the frames are in each one's own frame."""

    frames: Tensor  # (B, K, 7), the first head's boxes
    features: Tensor  # (B, K, C)
    box_code: Tensor  # (B, K, ·)
    proposals: Proposals

    def in_the_scene(self) -> Proposals:
        boxes, frames = self.proposals.boxes, self.frames
        centres = frames[..., :3] + rotate(boxes[..., :3], frames[..., 6])
        moved = torch.cat([centres, boxes[..., 3:6], boxes[..., 6:] + frames[..., 6:]], dim=-1)
        return self.proposals._replace(boxes=moved)

    def in_the_frames(self, boxes: Tensor) -> Tensor:
        frames = self.frames
        centres = rotate(boxes[..., :3] - frames[..., :3], -frames[..., 6])
        return torch.cat([centres, boxes[..., 3:6], boxes[..., 6:] - frames[..., 6:]], dim=-1)


class SecondLook(nn.Module):
    @dataclass(frozen=True, kw_only=True)
    class Config:
        """The second look."""

        look_layers: int = 1
        """Rounds of attention. With none, it looks only at the points in each box."""
        first_weight: float = 0.6
        """The weight of the losses on the first head, whose boxes it corrects."""

        def __post_init__(self) -> None:
            require_at_least(0, self, "look_layers", "first_weight")

    def __init__(self, seed_width: int, width: int, head: Head, config: Config) -> None:
        super().__init__()
        self.first_weight, self.head = config.first_weight, head
        self.describe = nn.Sequential(
            Dense(NODES**3 + DESCRIPTORS, width), Linear(width, width, bias=False)
        )
        self.layers = nn.ModuleList(Layer(seed_width, width) for _ in range(config.look_layers))
        head.start_from_the_prior()

    def start_as(self, first: Head) -> None:
        """Change nothing of a trained head's proposals, until training finds a reason to."""
        self.head.start_as(first)
        branches = [self.describe[-1]]
        for layer in cast(Iterable[Layer], self.layers):
            branches += layer.seeds.out, layer.others.out, layer.mlp[-1]
        for branch in branches:
            nn.init.zeros_(cast(Linear, branch).weight)

    def forward(self, xyz: Tensor, seeds: Seeds, features: Tensor, first: Proposals) -> Look:
        """Given the (B, N, 3) cloud, and the (B, K, C) features that led to the first boxes."""
        centres, sizes, yaw = first.boxes.detach().split([3, 3, 1], dim=-1)
        sizes, margin = sizes.abs().clamp(min=0.01), first.objectness_margin.detach()
        around = torch.cat([centres, sizes * GROWTH + MARGIN, yaw], dim=-1)
        counts = box_counts(xyz, around, NODES)
        total = counts.sum(dim=-1, keepdim=True) + 1
        # No norm comes before the layer, so each is brought to about the size of the others.
        shape = NODES * (counts / total).sqrt(), (total.log() - 5) / 2, sizes.log()
        pose = centres[..., 2:] - 0.7, (2 * yaw).sin(), (2 * yaw).cos() - 1
        known = torch.cat([*shape, *pose, margin.sigmoid()[..., None]], dim=-1)
        features = features + self.describe(known)

        for layer in self.layers:
            features = layer(features, around, seeds, margin)
        here = torch.zeros_like(centres)
        prior = Prior(features, here, sizes.log(), first.class_logits)
        proposals, code = self.head(here, features, None, prior)
        return Look(first.boxes.detach(), features, code, proposals)

    def loss(
        self, look: Look, of_first: dict[str, Mean], assigned: Assignment, targets: Targets
    ) -> dict[str, Mean]:
        """Its own terms, and then those of the first head."""
        local = assigned._replace(boxes=look.in_the_frames(assigned.boxes))
        proposals = look.in_the_scene() if self.head.matches_centres else look.proposals
        means = self.head.loss(proposals, look.box_code, local, targets)
        for name, mean in of_first.items():
            means[f"first_{name}"] = mean._replace(weight=mean.weight * self.first_weight)
        return means


class Layer(nn.Module):
    def __init__(self, seed_width: int, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(BatchNorm(width) for _ in range(2))
        self.seeds, self.others = BoxAttention(width, seed_width), BoxAttention(width, width)
        self.mlp = nn.Sequential(Dense(width, 2 * width), Linear(2 * width, width, bias=False))

    def forward(self, features: Tensor, boxes: Tensor, seeds: Seeds, margin: Tensor) -> Tensor:
        alike = torch.zeros_like(seeds.xyz[..., 0])
        normed = self.norms[0](features)
        features = features + self.seeds(normed, boxes, seeds.features, seeds.xyz, alike)
        # A proposal looks twice as far for other objects, and mostly at those that are likely.
        wider = torch.cat([boxes[..., :3], 2 * boxes[..., 3:6], boxes[..., 6:]], dim=-1)
        normed, likely = self.norms[1](features), functional.logsigmoid(margin)
        features = features + self.others(normed, wider, normed, boxes[..., :3], likely)
        return features + self.mlp(features)
