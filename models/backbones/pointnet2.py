"""The papers' PointNet++."""

from dataclasses import dataclass

from torch import Tensor, nn

from ...pointnet2 import FeaturePropagation, SetAbstraction, furthest_point_sample, gather_rows
from ..adaptation import Axis
from ..interface import Task
from .base import Seeds
from .pyramid import LEVELS, Pyramid


class PointNet2(Pyramid):
    @dataclass(frozen=True, kw_only=True)
    class Config(Pyramid.Config):
        """PointNet++. A list has a number for each of its four levels."""

        level_centres: tuple[int, ...] = (2048, 1024, 512, 256)
        """The points that a level keeps."""
        level_widths: tuple[int, ...] = (128, 256, 256, 256)
        """The width of its features. Its two hidden layers are half as wide."""
        level_radii: tuple[float, ...] = (0.2, 0.4, 0.8, 1.2)
        """The radius of its balls, in metres."""
        level_neighbours: tuple[int, ...] = (64, 32, 16, 16)
        """The most points in a ball."""

        def __post_init__(self) -> None:
            flags = "level_centres", "level_widths", "level_radii", "level_neighbours"
            self.require_levels(LEVELS, *flags)

    def __init__(self, task: Task, config: Config) -> None:
        super().__init__()
        self.centres, widths = config.level_centres, config.level_widths
        self.num_seeds, self.width = self.centres[1], widths[1]
        inputs = len(task.channels), *widths[:-1]
        levels = zip(inputs, widths, config.level_radii, config.level_neighbours, strict=True)
        self.down = nn.ModuleList(
            SetAbstraction(features, [width // 2, width // 2, width], radius, neighbours)
            for features, width, radius, neighbours in levels
        )
        self.up = nn.ModuleList(
            FeaturePropagation(widths[fine] + widths[fine + 1], [widths[fine]] * 2)
            for fine in (2, 1)
        )
        self.add_attention(config, self.centres, widths)
        self.named_axes = {"down.0.mlp.0.linear.weight": Axis(1, [*"xyz", *task.channels])}

    def forward(self, points: Tensor) -> Seeds:
        xyz, features = points[..., :3].contiguous(), points[..., 3:]
        # A prefix of a farthest-point order is itself one, so one sampling serves every level.
        order = furthest_point_sample(xyz, self.centres[0])
        ordered = gather_rows(xyz, order)

        skips = []
        for place, (count, layer) in enumerate(zip(self.centres, self.down, strict=True), start=1):
            centres = ordered[:, :count]
            xyz, features = centres, self.attend(place, centres, layer(xyz, features, centres))
            skips.append((xyz, features))
        for place, layer, (fine, skip) in zip((5, 6), self.up, (skips[2], skips[1]), strict=True):
            xyz, features = fine, self.attend(place, fine, layer(fine, skip, xyz, features))
        return Seeds(xyz, features, order[:, : self.num_seeds])
