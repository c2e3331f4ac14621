"""PointNet++: from a cloud to seeds."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from ..pointnet2 import FeaturePropagation, SetAbstraction, furthest_point_sample, gather_rows
from ..utils.errors import InputError
from .attention import ATTENTION
from .config import ModelConfig
from .parts import build_part, find_part


class Level(NamedTuple):
    centres: int
    radius: float
    slots: int
    widths: tuple[int, int, int]


LEVELS = {
    "pointnet2": (
        Level(2048, 0.2, 64, (64, 64, 128)),
        Level(1024, 0.4, 32, (128, 128, 256)),
        Level(512, 0.8, 16, (128, 128, 256)),
        Level(256, 1.2, 16, (128, 128, 256)),
    ),
    "compact": (
        Level(2048, 0.17, 16, (32, 32, 64)),
        Level(1024, 0.35, 16, (64, 64, 128)),
        Level(256, 0.7, 16, (96, 96, 128)),
        Level(64, 1.4, 16, (128, 128, 128)),
    ),
}


class Seeds(NamedTuple):
    xyz: Tensor  # (B, S, 3)
    features: Tensor  # (B, S, C)
    indices: Tensor  # (B, S), into the input cloud


class Backbone(nn.Module):
    """Four abstraction layers and two propagation layers, each with room for an attention block."""

    def __init__(self, config: ModelConfig, input_features: int) -> None:
        super().__init__()
        self.levels = LEVELS[config.backbone]
        widths = [level.widths[-1] for level in self.levels]
        self.seed_count, self.channels = self.levels[1].centres, widths[1]
        self.down = nn.ModuleList(
            SetAbstraction(inputs, level.widths, level.radius, level.slots)
            for inputs, level in zip([input_features, *widths], self.levels, strict=False)
        )
        self.up = nn.ModuleList(
            FeaturePropagation(widths[fine] + widths[fine + 1], [widths[fine]] * 2)
            for fine in (2, 1)
        )
        self.attention = _attention_blocks(config, [self.levels[i] for i in (0, 1, 2, 3, 2, 1)])

    def forward(self, points: Tensor) -> Seeds:
        """(B, N, 3 + F) points, xyz first."""
        xyz, features = points[..., :3].contiguous(), points[..., 3:]
        # A prefix of a farthest-point order is itself one, so one sampling serves every level.
        order = furthest_point_sample(xyz, self.levels[0].centres)
        ordered = gather_rows(xyz, order)

        skips = []
        for place, (level, layer) in enumerate(zip(self.levels, self.down, strict=True), start=1):
            centres = ordered[:, : level.centres]
            xyz, features = centres, self._attend(place, centres, layer(xyz, features, centres))
            skips.append((xyz, features))
        for place, layer, (fine, skip) in zip((5, 6), self.up, (skips[2], skips[1]), strict=True):
            xyz, features = fine, self._attend(place, fine, layer(fine, skip, xyz, features))
        return Seeds(xyz, features, order[:, : self.seed_count])

    def _attend(self, place: int, xyz: Tensor, features: Tensor) -> Tensor:
        if str(place) not in self.attention:
            return features
        return self.attention[str(place)](xyz, features)


def _attention_blocks(config: ModelConfig, levels: Sequence[Level]) -> nn.ModuleDict:
    blocks = nn.ModuleDict()
    if config.attention == "none":
        return blocks
    block = find_part("--attention", config.attention, ATTENTION)
    published = getattr(block, "places", range(1, len(levels) + 1))
    for place in config.attention_after or published:
        if not 1 <= place <= len(levels):
            raise InputError(f"--attention_after {place} is no layer. Use 1 to {len(levels)}.")
        level, reduction = levels[place - 1], config.attention_reduction
        if not 1 <= reduction <= (most := min(level.widths[-1], level.centres)):
            raise InputError(f"--attention_reduction {reduction} must be from 1 to {most}.")
        blocks[str(place)] = build_part(
            block, level.widths[-1], reduction=reduction, points=level.centres
        )
    return blocks
