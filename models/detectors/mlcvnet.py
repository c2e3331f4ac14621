"""MLCVNet (Xie et al., 2020)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...utils.parts import Part
from ...utils.settings import updated
from ..heads import ASSIGNER, Assigner
from ..proposals import Voting
from .votenet import VoteNet

GROUPS = 4


class MLCVNet(VoteNet):
    """VoteNet with context on either side of its clustering."""

    @dataclass(frozen=True, kw_only=True)
    class Config(VoteNet.Config):
        """The detector's parts, its votes and its proposals."""

        # Every proposal that is not on an object is taught as background.
        assigner: Part[Assigner] = updated(ASSIGNER, {"negative_distance": 0.0})

    def make_voting(self, seed_width: int, context: nn.Module | None = None) -> Voting:
        return super().make_voting(seed_width, CompactNonLocal(seed_width))

    def make_context(self, seed_width: int, width: int) -> nn.Module:
        return ProposalContext(seed_width, width)


class CompactNonLocal(nn.Module):
    """Each group of channels is rescaled by one affinity, summed over the whole scene."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (
            nn.Linear(channels, channels // 2, bias=False) for _ in range(3)
        )
        # This layer is never called. It holds the weights of a grouped convolution.
        self.out = nn.Linear(channels // 2 // GROUPS, channels, bias=False)
        self.norm = nn.GroupNorm(GROUPS, channels)

    def forward(self, x: Tensor) -> Tensor:
        affinity = (self.key(x) * self.value(x)).unflatten(-1, (GROUPS, -1))
        affinity = affinity.sum(dim=(1, 3), keepdim=True)  # (B, 1, G, 1)
        scaled = self.query(x).unflatten(-1, (GROUPS, -1)) * affinity
        mixed = torch.einsum("bngi,goi->bgon", scaled, self.out.weight.unflatten(0, (GROUPS, -1)))
        return x + self.norm(mixed.flatten(1, 2)).mT


class ProposalContext(nn.Module):
    """Object context among the proposals, gated by a summary of the scene."""

    def __init__(self, seed_channels: int, channels: int) -> None:
        super().__init__()
        self.objects = nn.Sequential(CompactNonLocal(channels), CompactNonLocal(channels))
        self.scene = nn.Linear(seed_channels + 2 * channels, channels)

    def forward(self, seed_features: Tensor, features: Tensor) -> Tensor:
        objects = self.objects(features)
        summary = torch.cat(
            [x.max(dim=1, keepdim=True).values for x in (seed_features, features)], -1
        )
        gate = self.scene(torch.cat([summary.expand(-1, objects.shape[1], -1), objects], dim=-1))
        return objects * functional.softsign(gate.abs())
