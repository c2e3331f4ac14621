"""Set abstraction that pools first, and so applies its layers once a ball, not once a neighbour.

A layer then costs so little that a network can afford many, with shortcuts around them.
"""

from typing import cast

import torch
from torch import Tensor, nn

from . import operators
from .layers import BatchNorm, Dense, Linear, Stack, folding_backend
from .ops import ball_query
from .pooling import NODES, ball_density, ball_maximum, ball_mean


class PatchEmbedding(nn.Module):
    """Describe the ball around each centre by where its points lie, and by their mean features."""

    def __init__(
        self,
        features: int,
        width: int,
        radius: float,
        num_neighbours: int,
        *,
        pooled_features: int = 0,
        layers: int = 2,
    ) -> None:
        super().__init__()
        self.radius, self.num_neighbours = radius, num_neighbours
        inputs = NODES**3 + pooled_features + features
        self.mlp = Stack(*(Dense(width if i else inputs, width) for i in range(layers)))

    def forward(
        self, xyz: Tensor, centres: Tensor, features: Tensor, point_features: Tensor | None = None
    ) -> Tensor:
        """(B, N, 3) points → features of the (B, M, 3) centres, given their own (B, M, F).

        `point_features` (B, N, `pooled_features`), such as colour, are averaged over each ball.
        """
        neighbours = ball_query(self.radius, self.num_neighbours, xyz, centres)
        if point_features is not None and point_features.shape[-1]:
            features = torch.cat([ball_mean(point_features, neighbours), features], dim=-1)
        return self.mlp(ball_density(xyz, centres, neighbours, self.radius), beside=features)


class Pooling(nn.Module):
    """One linear map of each neighbour's features and offset, the maximum, and a norm."""

    def __init__(self, inputs: int, outputs: int, radius: float) -> None:
        super().__init__()
        self.radius = radius
        self.features = Linear(inputs, outputs, bias=False)
        self.offsets = nn.Linear(3, outputs, bias=False)
        self.norm = BatchNorm(outputs)

    def forward(self, xyz: Tensor, features: Tensor, centres: Tensor, neighbours: Tensor) -> Tensor:
        """(B, N, 3) points with (B, N, C) features → features of the (B, M, 3) centres."""
        if backend := folding_backend(norm := self.norm, features):
            layer = self.learnt(), self.radius, norm.eps
            return operators.pooling_layer(backend, features, xyz, centres, neighbours, *layer)
        slopes = self.offsets.weight.T / self.radius
        return norm(ball_maximum(self.features(features), xyz, centres, slopes, neighbours))

    def learnt(self) -> list[Tensor]:
        return [self.features.weight, self.offsets.weight, *self.norm.learnt()]


class ResidualBlock(nn.Module):
    """Each point adds what its neighbours show, then a two-layer MLP of the result."""

    def __init__(self, width: int, hidden: int, radius: float) -> None:
        super().__init__()
        self.pooling = Pooling(width, width, radius)
        self.mlp = nn.Sequential(Dense(width, hidden), Linear(hidden, width, bias=False))
        nn.init.constant_(self.pooling.norm.weight, 0.5)

    def forward(self, xyz: Tensor, features: Tensor, neighbours: Tensor) -> Tensor:
        pooling, (first, second) = self.pooling, cast(tuple[Dense, Linear], self.mlp)
        if not pooling.norm.training and (backend := folding_backend(first.norm, features)):
            mlp = [first.linear.weight, *first.norm.learnt(), second.weight]
            layers = pooling.learnt(), mlp, pooling.radius, BatchNorm.eps
            return operators.residual_block(backend, features, xyz, neighbours, *layers)
        features = features + pooling(xyz, features, xyz, neighbours)
        return features + self.mlp(features)
