"""A deep and cheap backbone, which samples a large room as finely as a small one."""

from dataclasses import dataclass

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
from ...pointnet2.pooling import NODES
from ...utils.errors import InputError
from ..adaptation import Axis
from ..interface import Task
from .base import Seeds
from .pyramid import LEVELS, Pyramid

POINTS, FEWEST_POINTS = 16_384, 4_096
FLOOR, CEILING = 0.08, 2.3  # heights in metres; nearly all furniture lies between them
SPARSER = 2.2  # how many times further apart the centres lie outside those heights


class Compact(Pyramid):
    """The first level describes patches by their density. The others pool, then apply blocks."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Pyramid.Config):
        """The compact backbone. It has four levels, and residual blocks on the last three."""

        level_centres: tuple[int, ...] = (2048, 1024, 256, 64)
        """The points that each level keeps of 16,384. Any other number gets its share."""
        level_widths: tuple[int, ...] = (64, 96, 128, 128)
        """The width of its features."""
        level_radii: tuple[float, ...] = (0.2, 0.28, 0.55, 1.1)
        """The radius within which it pools the level below, in metres."""
        level_neighbours: tuple[int, ...] = (48, 16, 16, 16)
        """The most points in one of its balls."""
        block_radii: tuple[float, ...] = (0.45, 0.9, 1.9)
        """The radius within which blocks pool their own level."""
        block_widths: tuple[int, ...] = (96, 192, 192)
        """The hidden width of those blocks."""
        blocks: tuple[int, ...] = (1, 2, 1, 1, 1)
        """How many blocks follow layers 2 to 6: three on the way down, and two on the way up."""
        density_radii: tuple[float, ...] = ()
        """Levels from the second on may also see the density of the first level's points, within
        these radii. It shows them an object's shape sooner than pooling learns to."""
        density_neighbours: tuple[int, ...] = ()
        """The most points in each of those balls."""
        pool_color: bool = True
        """Average colours over each patch, besides reading them at its centre."""

        def __post_init__(self) -> None:
            flags = "level_centres", "level_widths", "level_radii", "level_neighbours"
            self.require_levels(LEVELS, *flags)
            self.require_levels(LEVELS - 1, "block_radii", "block_widths")
            self.require_levels(LEVELS + 1, "blocks", least=0)
            if len(self.density_radii) != len(self.density_neighbours):
                raise InputError(
                    "Give --density_neighbours one number for each of --density_radii."
                )
            levels = min(len(self.density_radii), LEVELS - 1)
            self.require_levels(levels, "density_radii", "density_neighbours")

        def unused(self) -> dict[str, str]:
            flags = () if any(self.blocks) else ("block_radii", "block_widths")
            return super().unused() | dict.fromkeys(flags, "without --blocks")

    def __init__(self, task: Task, config: Config) -> None:
        super().__init__()
        self.config, widths, radii = config, config.level_widths, config.level_radii
        self.num_seeds, self.width = config.level_centres[1], widths[1]
        columns = ("x", "y", "z", *task.channels)
        self.height = columns.index("height" if "height" in columns else "z")
        self.colors = [i for i, name in enumerate(columns) if name == "color" and config.pool_color]

        def blocks(level: int, count: int) -> Blocks:
            sizes = widths[level], config.block_widths[level - 1], config.block_radii[level - 1]
            return Blocks(ResidualBlock(*sizes) for _ in range(count))

        self.patches = PatchEmbedding(
            len(task.channels),
            widths[0],
            radii[0],
            config.level_neighbours[0],
            pooled_features=len(self.colors),
        )
        self.down = nn.ModuleList(Pooling(widths[i - 1], widths[i], radii[i]) for i in (1, 2, 3))
        self.blocks_down = nn.ModuleList(map(blocks, (1, 2, 3), config.blocks[:3]))
        self.up = nn.ModuleList(
            FeaturePropagation(widths[fine] + widths[fine + 1], [widths[fine]]) for fine in (2, 1)
        )
        self.blocks_up = nn.ModuleList(map(blocks, (2, 1), config.blocks[3:]))
        self.densities = nn.ModuleList(
            PatchEmbedding(1, width, radius, most, layers=1)
            for width, radius, most in zip(
                widths[1:], config.density_radii, config.density_neighbours, strict=False
            )
        )
        self.add_attention(config, config.level_centres, widths)
        # A block whose weights depend on the number of centres keeps that number fixed.
        self.grows = "points" not in config.block_needs
        inputs = [*["density"] * NODES**3, *["pooled_color"] * len(self.colors), *task.channels]
        self.named_axes = {"patches.mlp.0.linear.weight": Axis(1, inputs)}

    def forward(self, points: Tensor) -> Seeds:
        config, cloud = self.config, points[..., :3].contiguous()
        size = max(FEWEST_POINTS, cloud.shape[1]) if self.grows else POINTS
        counts = [centres * size // POINTS for centres in config.level_centres]
        shrunk = _shrink_floor_and_ceiling(cloud, points[..., self.height])
        order = furthest_point_sample(shrunk, counts[0])
        xyz, features = gather_rows(points, order).tensor_split([3], dim=-1)
        xyz, colors = xyz.contiguous(), points[..., self.colors] if self.colors else None
        features = self.attend(1, xyz, self.patches(cloud, xyz, features, colors))

        finest, skips = xyz, []
        for i, (down, blocks) in enumerate(zip(self.down, self.blocks_down, strict=True), start=1):
            centres, num_neighbours = xyz[:, : counts[i]].contiguous(), config.level_neighbours[i]
            below = ball_query(config.level_radii[i], num_neighbours, xyz, centres)
            xyz, features = centres, down(xyz, features, centres, below)
            if i <= len(self.densities):
                features = features + self.densities[i - 1](finest, xyz, xyz[..., 2:])
            neighbours = ball_query(config.block_radii[i - 1], num_neighbours, xyz, xyz)
            features = self.attend(i + 1, xyz, blocks(xyz, features, neighbours))
            skips.append((xyz, features, neighbours))
        for i, (up, blocks) in enumerate(zip(self.up, self.blocks_up, strict=True)):
            fine, skip, neighbours = skips[1 - i]
            xyz, features = fine, up(fine, skip, xyz, features)
            features = self.attend(5 + i, xyz, blocks(xyz, features, neighbours))
        return Seeds(xyz, features, order[:, : counts[1]])


class Blocks(nn.ModuleList):
    def forward(self, xyz: Tensor, features: Tensor, neighbours: Tensor) -> Tensor:
        for block in self:
            features = block(xyz, features, neighbours)
        return features


def _shrink_floor_and_ceiling(xyz: Tensor, height: Tensor) -> Tensor:
    """Shrink the floor and the ceiling, so that farthest-point sampling picks fewer points there.

    They are also moved a metre away, or they would crowd out the points of the objects near them.
    """
    (x, y, _), height = xyz.unbind(dim=-1), height.contiguous()
    away = (height - height.clamp(FLOOR, CEILING)).sign()
    sparser = 1 + (SPARSER - 1) * away.abs()
    return torch.stack([x / sparser, y / sparser, height + away], dim=-1)
