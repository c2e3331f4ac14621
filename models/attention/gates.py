"""Blocks that only rescale: each channel, and in CBAM each point too."""

import torch
from torch import Tensor, nn

from ...pointnet2 import Dense


class SqueezeExcitation(nn.Module):
    """Squeeze-and-Excitation (Hu et al., 2018)."""

    needs = ("reduction",)

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__()
        self.excite = nn.Sequential(
            nn.Linear(channels, channels // reduction, bias=False),
            nn.ReLU(),
            nn.Linear(channels // reduction, channels, bias=False),
        )

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        return features * self.excite(features.mean(dim=1, keepdim=True)).sigmoid()


class CBAM(SqueezeExcitation):
    """CBAM (Woo et al., 2018). The study's ReLU keeps each point's gate above one half."""

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__(channels, reduction)
        self.spatial = Dense(2, 1)
        self.spatial.norm.momentum = 0.01

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        features = features * self.excite(_maximum_and_mean(features, 1)).sum(1, True).sigmoid()
        return features * self.spatial(_maximum_and_mean(features, 2)).sigmoid()


def _maximum_and_mean(features: Tensor, dim: int) -> Tensor:
    return torch.cat([features.max(dim, keepdim=True).values, features.mean(dim, True)], dim)
