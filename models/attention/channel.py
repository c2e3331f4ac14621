"""Blocks in which channels attend to the channels least like them."""

import torch
from torch import Tensor, nn

from ...pointnet2 import Dense, attend


class DualAttention(nn.Module):
    """Dual attention (Fu et al., 2019). Both branches pass their input on, so it starts as 2x."""

    needs = ("reduction",)

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__()
        self.query = nn.Linear(channels, channels // reduction)
        self.key = nn.Linear(channels, channels // reduction)
        self.value = nn.Linear(channels, channels)
        self.position_gate = nn.Parameter(torch.zeros(1))
        self.channel_gate = nn.Parameter(torch.zeros(1))

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        by_position = attend(self.query(features), self.key(features), self.value(features))
        # The study normalises over the output channel, not over the one that is summed.
        by_channel = features @ _dissimilarity(features.mT, features.mT).softmax(dim=1).mT
        return 2 * features + self.position_gate * by_position + self.channel_gate * by_channel


class CAA(nn.Module):
    """Channel-wise affinity attention (Qiu et al., 2021). Its weights fix the number of points."""

    needs = ("points", "reduction")

    def __init__(self, channels: int, points: int, reduction: int = 8) -> None:
        super().__init__()
        self.query = Dense(points, points // reduction)
        self.key = Dense(points, points // reduction)
        self.value = Dense(channels, channels)
        self.gate = nn.Parameter(torch.zeros(1))

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        affinity = _dissimilarity(self.key(features.mT), self.query(features.mT)).softmax(dim=2)
        return features + self.gate * (self.value(features) @ affinity.mT)


def _dissimilarity(rows: Tensor, columns: Tensor) -> Tensor:
    """(B, C, C): how far the product of two (B, C, ·) channels is below the largest of its row."""
    # Sums over thousands of points go into a softmax, which bfloat16 would turn to noise.
    with torch.autocast(rows.device.type, enabled=False):
        similarity = rows.float() @ columns.float().mT
    return similarity.max(dim=2, keepdim=True).values - similarity
