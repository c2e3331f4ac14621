"""The papers' PointNet++."""

from typing import NamedTuple

from torch import Tensor, nn

from ...pointnet2 import FeaturePropagation, SetAbstraction, furthest_point_sample, gather_rows
from ..config import ModelConfig
from .base import Backbone, Seeds


class Level(NamedTuple):
    centres: int
    radius: float
    slots: int
    widths: tuple[int, int, int]


LEVELS = (
    Level(2048, 0.2, 64, (64, 64, 128)),
    Level(1024, 0.4, 32, (128, 128, 256)),
    Level(512, 0.8, 16, (128, 128, 256)),
    Level(256, 1.2, 16, (128, 128, 256)),
)


class PointNet2(Backbone):
    def __init__(self, config: ModelConfig, input_features: int) -> None:
        super().__init__()
        widths = [level.widths[-1] for level in LEVELS]
        self.seed_count, self.channels = LEVELS[1].centres, widths[1]
        self.down = nn.ModuleList(
            SetAbstraction(inputs, level.widths, level.radius, level.slots)
            for inputs, level in zip([input_features, *widths], LEVELS, strict=False)
        )
        self.up = nn.ModuleList(
            FeaturePropagation(widths[fine] + widths[fine + 1], [widths[fine]] * 2)
            for fine in (2, 1)
        )
        self._add_attention(config, [level.centres for level in LEVELS], widths)

    def forward(self, points: Tensor) -> Seeds:
        xyz, features = points[..., :3].contiguous(), points[..., 3:]
        # A prefix of a farthest-point order is itself one, so one sampling serves every level.
        order = furthest_point_sample(xyz, LEVELS[0].centres)
        ordered = gather_rows(xyz, order)

        skips = []
        for place, (level, layer) in enumerate(zip(LEVELS, self.down, strict=True), start=1):
            centres = ordered[:, : level.centres]
            xyz, features = centres, self._attend(place, centres, layer(xyz, features, centres))
            skips.append((xyz, features))
        for place, layer, (fine, skip) in zip((5, 6), self.up, (skips[2], skips[1]), strict=True):
            xyz, features = fine, self._attend(place, fine, layer(fine, skip, xyz, features))
        return Seeds(xyz, features, order[:, : self.seed_count])
