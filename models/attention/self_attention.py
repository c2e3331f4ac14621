"""Blocks in which every point attends to every other."""

import torch
from torch import Tensor, nn

from ...pointnet2 import BatchNorm, Dense, attend, distribute


class _SelfAttention(nn.Module):
    needs = ("reduction",)

    def __init__(
        self, channels: int, reduction: int = 8, value_channels: int | None = None
    ) -> None:
        super().__init__()
        self.query = Dense(channels, channels // reduction)
        self.key = Dense(channels, channels // reduction)
        self.value = Dense(channels, value_channels or channels)

    def mix(self, features: Tensor, values: Tensor) -> Tensor:
        return attend(self.query(features), self.key(features), values)


class PointAttention(_SelfAttention):
    """Point-Attention (Feng et al., 2020)."""

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        return features + self.mix(features, self.value(features))


class ShapeContext(_SelfAttention):
    """A-SCN (Xie et al., 2018), whose residual is the values."""

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        values = self.value(features)
        return values + self.mix(features, values)


class CrissCross(_SelfAttention):
    """Criss-cross (Huang et al., 2019). On an N × 1 grid, a row and a column hold every point."""

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__(channels, reduction)
        self.gate = nn.Parameter(torch.zeros(1))

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        return features + self.gate * self.mix(features, self.value(features))


class NonLocal(_SelfAttention):
    """Non-local (Wang et al., 2018), which narrows the values too."""

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__(channels, reduction, channels // reduction)
        self.out = Dense(channels // reduction, channels)
        self.gate = nn.Parameter(torch.zeros(1))

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        return features + self.gate * self.out(self.mix(features, self.value(features)))


class OffsetAttention(nn.Module):
    """Offset-Attention (Guo et al., 2021): a layer on the input less the attention's output."""

    needs = ("reduction",)

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__()
        self.query_and_key = nn.Linear(channels, channels // reduction, bias=False)
        self.query_norm = BatchNorm(channels // reduction)
        self.key_norm = BatchNorm(channels // reduction)
        self.value = Dense(channels, channels, bias=True)
        self.out = Dense(channels, channels, bias=True)

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        shared = self.query_and_key(features)
        queries, keys = self.query_norm(shared, relu=True), self.key_norm(shared, relu=True)
        return features + self.out(features - distribute(queries, keys, self.value(features)))
