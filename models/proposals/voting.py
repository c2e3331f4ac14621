"""Seeds vote for the centres of their objects."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from ...pointnet2 import Dense
from ...pointnet2.layers import linear
from ..backbones import Seeds
from ..layers import OutputLayer
from .seeds import SeedTargets


class Votes(NamedTuple):
    """A seed's V / S votes lie side by side."""

    xyz: Tensor  # (B, V, 3)
    features: Tensor  # (B, V, C)

    def origins(self, seeds: Seeds) -> Tensor:
        """(B, V, 3): the place of each vote's seed."""
        return seeds.xyz.repeat_interleave(self.xyz.shape[1] // seeds.xyz.shape[1], dim=1)


class Voting(nn.Module):
    def __init__(
        self, width: int, votes_per_seed: int, spread: float, context: nn.Module | None
    ) -> None:
        super().__init__()
        self.context = context or nn.Identity()
        self.mlp = nn.Sequential(
            Dense(width, width, bias=True),
            Dense(width, width, bias=True),
            last := OutputLayer(width, (3 + width) * votes_per_seed),
        )
        last.weight.data.mul_(spread)

    def forward(self, seeds: Seeds) -> Votes:
        hidden = self.mlp[1](self.mlp[0](self.context(seeds.features)))
        # Only the offsets are metres, so the last layer's other rows can run in bfloat16.
        last, width = cast(OutputLayer, self.mlp[2]), hidden.shape[-1]
        weights = last.weight.unflatten(0, (-1, 3 + width)).split([3, width], dim=1)
        biases = last.bias.unflatten(0, (-1, 3 + width)).split([3, width], dim=1)
        with torch.autocast(hidden.device.type, enabled=False):
            exact = hidden.to(last.weight.dtype)
            offsets = linear(exact, weights[0].flatten(0, 1), biases[0].flatten())
        residuals = linear(hidden, weights[1].flatten(0, 1), biases[1].flatten())

        xyz = (seeds.xyz[:, :, None] + offsets.unflatten(-1, (-1, 3))).flatten(1, 2)
        features = (seeds.features[:, :, None] + residuals.unflatten(-1, (-1, width))).flatten(1, 2)
        squared_length = (features * features).sum(dim=-1, keepdim=True)
        return Votes(xyz, features * (squared_length + 1e-24).rsqrt())


def vote_errors(votes: Votes, on_seeds: SeedTargets) -> Tensor:
    """(B, S): the L1 distance from a seed's best vote to the nearest centre it may vote for."""
    xyz = votes.xyz.unflatten(1, (on_seeds.centres.shape[1], -1))  # (B, S, votes, 3)
    distances = (xyz[:, :, :, None] - on_seeds.centres[:, :, None]).abs().sum(dim=-1)
    return distances.flatten(2).min(dim=-1).values
