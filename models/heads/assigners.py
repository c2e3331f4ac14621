"""Assigners, which give each proposal a true object as its target."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ...pointnet2 import gather_rows, reference
from ...utils.errors import require_at_least, require_positive
from ...utils.targets import Targets
from ..proposals import Clusters, SeedTargets

PADDING_DISTANCE = 1e6  # squared; so large that a padding box is never the nearest


class Assignment(NamedTuple):
    """The target of each proposal."""

    boxes: Tensor  # (B, K, 7)
    labels: Tensor  # (B, K); 0 in a scene with no objects
    positive: Tensor  # (B, K) bool
    counted: Tensor  # (B, K) bool: whether its objectness is trained
    rows: Tensor  # (B, K), into the targets


class Assigner:
    def assign_targets(
        self, clusters: Clusters, on_seeds: SeedTargets, targets: Targets
    ) -> Assignment:
        raise NotImplementedError


class NearestAssigner(Assigner):
    """VoteNet's: by the distance to the nearest true centre."""

    @dataclass(frozen=True, kw_only=True)
    class Config:
        """The assigner."""

        positive_distance: float = 0.3
        """A proposal within this many metres of a true centre is on that object."""
        negative_distance: float = 0.6
        """Any other is taught as background, if it is further than this from all of them."""

        def __post_init__(self) -> None:
            require_positive(self, "positive_distance")
            require_at_least(0, self, "negative_distance")

    def __init__(self, config: Config) -> None:
        self.config = config

    def assign_targets(
        self, clusters: Clusters, on_seeds: SeedTargets, targets: Targets
    ) -> Assignment:
        rows, distance = nearest_objects(clusters.xyz, targets)
        positive = distance < self.config.positive_distance
        return _assign(targets, rows, positive, distance > self.config.negative_distance)


class SurfaceAssigner(Assigner):
    """BoxNet's, whose proposals stay on the surfaces: one is positive if its seed is on a box."""

    def assign_targets(
        self, clusters: Clusters, on_seeds: SeedTargets, targets: Targets
    ) -> Assignment:
        positive = on_seeds.on_object.gather(1, clusters.seeds)
        return _assign(targets, nearest_objects(clusters.xyz, targets)[0], positive, ~positive)


class SeedAssigner(Assigner):
    """A proposal's target is the object that its seed lies on, or else one that it is near."""

    @dataclass(frozen=True, kw_only=True)
    class Config:
        """The assigner."""

        positive_distance: float = 0.3
        """A proposal within this many metres of a true centre is near that object."""
        positive_reach: float = 0.2
        """So is one within this share of its longest side, as votes for a large object scatter."""

        def __post_init__(self) -> None:
            require_positive(self, "positive_distance")
            require_at_least(0, self, "positive_reach")

    def __init__(self, config: Config) -> None:
        self.config = config

    def assign_targets(
        self, clusters: Clusters, on_seeds: SeedTargets, targets: Targets
    ) -> Assignment:
        centres = gather_rows(on_seeds.centres.flatten(2), clusters.seeds).unflatten(2, (-1, 3))
        closest = (centres - clusters.xyz.detach()[:, :, None]).norm(dim=-1).argmin(dim=-1)
        own = gather_rows(on_seeds.rows, clusters.seeds).gather(2, closest[..., None])[..., 0]
        on_object = on_seeds.on_object.gather(1, clusters.seeds)

        reach = self.config.positive_reach * targets.boxes[..., 3:6].amax(dim=-1)
        reach = reach.clamp(min=self.config.positive_distance)
        nearest, distance = nearest_objects(clusters.xyz, targets, reach[:, None])
        positive = on_object | (distance < 1)
        background = ~on_seeds.ignored.gather(1, clusters.seeds)
        return _assign(targets, own.where(on_object, nearest), positive, background)


def squared_distances(xyz: Tensor, targets: Targets) -> Tensor:
    """(B, K, M), from (B, K, 3) places to the true centres."""
    squared = reference.squared_distances(xyz, targets.boxes[..., :3])
    return squared.masked_fill(targets.labels[:, None] < 0, PADDING_DISTANCE)


def nearest_objects(
    xyz: Tensor, targets: Targets, unit: Tensor | float = 1.0
) -> tuple[Tensor, Tensor]:
    """The row of the object nearest each place, and its distance in (B, 1, M) units."""
    squared, rows = torch.min(squared_distances(xyz.detach(), targets) / unit**2, dim=-1)
    return rows, (squared + 1e-6).sqrt()


def _assign(targets: Targets, rows: Tensor, positive: Tensor, negative: Tensor) -> Assignment:
    labels = targets.labels.gather(1, rows).clamp(min=0)
    return Assignment(gather_rows(targets.boxes, rows), labels, positive, positive | negative, rows)
