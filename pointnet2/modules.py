"""PointNet++'s two layers: set abstraction on the way down, feature propagation on the way up."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from . import fused
from .layers import MLP
from .ops import ball_query, gather_rows, grouping_operation, three_nn
from .pooling import weighted_sum


class SetAbstraction(nn.Module):
    """Describe the ball around each centre: an MLP on every neighbour, then the maximum."""

    def __init__(
        self, channels: int, widths: Sequence[int], radius: float, num_neighbours: int
    ) -> None:
        super().__init__()
        self.radius, self.num_neighbours = radius, num_neighbours
        self.mlp = MLP(3 + channels, *widths)

    def forward(self, xyz: Tensor, features: Tensor, centres: Tensor) -> Tensor:
        """(B, N, 3) points with (B, N, C) features → features of the (B, M, 3) centres."""
        neighbours = ball_query(self.radius, self.num_neighbours, xyz, centres)
        pooled = fused.abstract(self.mlp, xyz, features, centres, neighbours, self.radius)
        if pooled is not None:
            return pooled

        offsets = (gather_rows(xyz, neighbours) - centres[:, :, None]) / self.radius
        grouped = offsets.movedim(-1, 1)  # (B, C, M, S): PyTorch's norm is best at this layout
        if features.shape[2]:
            grouped = torch.cat([grouped, grouping_operation(features.mT, neighbours)], dim=1)
        x = grouped.flatten(2)
        for layer in self.mlp.layers():
            x = torch.bmm(layer.linear.weight.expand(x.shape[0], -1, -1), x)
            x = layer.norm(x.mT, relu=True).mT
        return x.unflatten(2, neighbours.shape[1:]).max(dim=-1).values.mT.contiguous()


class FeaturePropagation(nn.Module):
    """Carry coarse features to finer points, and merge them with those points' own."""

    def __init__(self, channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.mlp = MLP(channels, *widths)

    def forward(self, xyz: Tensor, features: Tensor, coarse_xyz: Tensor, coarse: Tensor) -> Tensor:
        distances, nearest = three_nn(xyz, coarse_xyz)
        weights = (distances + 1e-8).reciprocal()
        weights = (weights / weights.sum(dim=-1, keepdim=True)).to(xyz.dtype)
        blended = weighted_sum(coarse, nearest, weights).to(features.dtype)
        return self.mlp(blended, beside=features)
