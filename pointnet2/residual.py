"""Set abstraction that pools first and applies its layers after, once a ball and not once a member.

A layer then costs so little that a network can afford many, with shortcuts around them.
"""

import torch
from torch import Tensor, nn

from .layers import BatchNorm, Dense
from .ops import ball_query
from .pooling import NODES, ball_density, ball_maximum


class PatchEmbedding(nn.Module):
    """Describe the ball around each centre by where its points lie."""

    def __init__(self, features: int, width: int, radius: float, slots: int) -> None:
        super().__init__()
        self.radius, self.slots = radius, slots
        self.mlp = nn.Sequential(Dense(NODES**3 + features, width), Dense(width, width))

    def forward(self, xyz: Tensor, centres: Tensor, features: Tensor) -> Tensor:
        """(B, N, 3) points → features of the (B, M, 3) centres, given their own (B, M, F)."""
        members = ball_query(self.radius, self.slots, xyz, centres)
        density = ball_density(xyz, centres, members, self.radius)
        return self.mlp(torch.cat([density, features], dim=-1))


class Pooling(nn.Module):
    """One linear map of each member's features and offset, the maximum, and a norm."""

    def __init__(self, inputs: int, outputs: int, radius: float) -> None:
        super().__init__()
        self.radius = radius
        self.features = nn.Linear(inputs, outputs, bias=False)
        self.offsets = nn.Linear(3, outputs, bias=False)
        self.norm = BatchNorm(outputs)

    def forward(self, xyz: Tensor, features: Tensor, centres: Tensor, members: Tensor) -> Tensor:
        """(B, N, 3) points with (B, N, C) features → features of the (B, M, 3) centres."""
        mapped = self.features(features).flatten(0, 1).to(xyz.dtype)
        # An offset is a point less its centre, and the centre's part can wait until after.
        with torch.autocast(xyz.device.type, enabled=False):
            weight = self.offsets.weight.T / self.radius
            mapped = mapped.addmm(xyz.flatten(0, 1), weight).unflatten(0, xyz.shape[:2])
            best = ball_maximum(mapped, members).flatten(0, 1)
            best = best.addmm(centres.flatten(0, 1), -weight)
        return self.norm(best).unflatten(0, centres.shape[:2])


class ResidualBlock(nn.Module):
    """Each point adds what its neighbours show, then a two-layer MLP of the result."""

    def __init__(self, width: int, hidden: int, radius: float) -> None:
        super().__init__()
        self.pooling = Pooling(width, width, radius)
        self.mlp = nn.Sequential(Dense(width, hidden), nn.Linear(hidden, width, bias=False))
        nn.init.constant_(self.pooling.norm.weight, 0.5)

    def forward(self, xyz: Tensor, features: Tensor, members: Tensor) -> Tensor:
        features = features + self.pooling(xyz, features, xyz, members)
        return features + self.mlp(features)
