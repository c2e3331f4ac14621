"""A deep and cheap backbone, which samples a large room as finely as a small one."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...pointnet2 import (
    FeaturePropagation,
    PatchEmbedding,
    Pooling,
    ResidualBlock,
    ball_query,
    furthest_point_sample,
    gather_rows,
)
from ..config import ModelConfig
from ..parts import takes
from .base import Backbone, Seeds


class Level(NamedTuple):
    centres: int  # for POINTS points; any other number gets its share
    width: int
    gathered: float  # the radius within which it pools the level below
    radius: float = 0.0  # within which its blocks pool their own level
    hidden: int = 0
    blocks_down: int = 0
    blocks_up: int = 0


LEVELS = (
    Level(2048, 64, 0.2),
    Level(1024, 96, 0.28, radius=0.45, hidden=96, blocks_down=1, blocks_up=1),
    Level(256, 128, 0.55, radius=0.9, hidden=192, blocks_down=2, blocks_up=1),
    Level(64, 128, 1.1, radius=1.9, hidden=192, blocks_down=1),
)
POINTS, FEWEST_POINTS = 16_384, 4_096
PATCH_SLOTS, SLOTS = 48, 16
FLOOR, CEILING = 0.08, 2.3  # metres: little that is below or above is furniture
SPARSER = 2.2  # how much further apart the centres lie there


class Blocks(nn.ModuleList):
    def __init__(self, level: Level, count: int) -> None:
        super().__init__(
            ResidualBlock(level.width, level.hidden, level.radius) for _ in range(count)
        )

    def forward(self, xyz: Tensor, features: Tensor, members: Tensor) -> Tensor:
        for block in self:
            features = block(xyz, features, members)
        return features


class Compact(Backbone):
    def __init__(self, config: ModelConfig, input_features: int) -> None:
        super().__init__()
        first, *rest = LEVELS
        widths = [level.width for level in LEVELS]
        self.seed_count, self.channels = LEVELS[1].centres, widths[1]
        self.height_column = -1 if input_features % 3 else 2  # z serves where there is none
        self.patches = PatchEmbedding(input_features, first.width, first.gathered, PATCH_SLOTS)
        self.down = nn.ModuleList(
            Pooling(inputs, level.width, level.gathered)
            for inputs, level in zip(widths, rest, strict=False)
        )
        self.blocks_down = nn.ModuleList(Blocks(level, level.blocks_down) for level in rest)
        self.up = nn.ModuleList(
            FeaturePropagation(widths[fine] + widths[fine + 1], [widths[fine]]) for fine in (2, 1)
        )
        self.blocks_up = nn.ModuleList(Blocks(LEVELS[i], LEVELS[i].blocks_up) for i in (2, 1))
        self._add_attention(config, [level.centres for level in LEVELS], widths)
        # A block whose weights depend on the number of centres keeps that number fixed.
        self.grows = not any(takes(type(block), "points") for block in self.attention.values())

    def forward(self, points: Tensor) -> Seeds:
        cloud = points[..., :3].contiguous()
        size = max(FEWEST_POINTS, cloud.shape[1]) if self.grows else POINTS
        counts = [level.centres * size // POINTS for level in LEVELS]
        shrunk = _with_small_floor_and_ceiling(cloud, points[..., self.height_column, None])
        order = furthest_point_sample(shrunk, counts[0])
        xyz, features = gather_rows(points, order).tensor_split([3], dim=-1)
        xyz = xyz.contiguous()
        features = self._attend(1, xyz, self.patches(cloud, xyz, features))

        skips = []
        for i, (down, blocks) in enumerate(zip(self.down, self.blocks_down, strict=True), start=1):
            centres = xyz[:, : counts[i]].contiguous()
            members = ball_query(LEVELS[i].gathered, SLOTS, xyz, centres)
            features = down(xyz, features, centres, members)
            xyz, members = centres, ball_query(LEVELS[i].radius, SLOTS, centres, centres)
            features = self._attend(i + 1, xyz, blocks(xyz, features, members))
            skips.append((xyz, features, members))
        for i, (up, blocks) in enumerate(zip(self.up, self.blocks_up, strict=True)):
            fine, skip, members = skips[1 - i]
            xyz, features = fine, up(fine, skip, xyz, features)
            features = self._attend(5 + i, xyz, blocks(xyz, features, members))
        return Seeds(xyz, features, order[:, : counts[1]])


def _with_small_floor_and_ceiling(xyz: Tensor, height: Tensor) -> Tensor:
    """Shrink both and move them a metre off, so that even sampling spends less on them."""
    away = (height > CEILING).to(xyz.dtype) - (height < FLOOR).to(xyz.dtype)
    return torch.cat([xyz[..., :2] / (1 + (SPARSER - 1) * away.abs()), height + away], dim=-1)
