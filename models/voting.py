"""Seeds vote for the centres of their objects, and some votes are picked to gather the rest."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..pointnet2 import Dense, Pooling, ball_query, furthest_point_sample, gather_rows
from .backbones import Seeds
from .config import ClusterSampling
from .draws import draw_below
from .precision import ExactLinear


class Votes(NamedTuple):
    """A seed's V / S votes lie side by side."""

    xyz: Tensor  # (B, V, 3)
    features: Tensor  # (B, V, C)


class Voting(nn.Module):
    def __init__(
        self, channels: int, votes_per_seed: int, context: nn.Module, start_on_seeds: bool
    ) -> None:
        super().__init__()
        self.context = context
        self.mlp = nn.Sequential(
            Dense(channels, channels, bias=True),
            Dense(channels, channels, bias=True),
            last := ExactLinear(channels, (3 + channels) * votes_per_seed),
        )
        if start_on_seeds:  # and not scattered a metre around them, which is slow to unlearn
            last.weight.data.mul_(0.05)

    def forward(self, seeds: Seeds) -> Votes:
        channels = seeds.features.shape[-1]
        moves = self.mlp(self.context(seeds.features)).unflatten(-1, (-1, 3 + channels))
        offsets, residuals = moves.split([3, channels], dim=-1)
        xyz = (seeds.xyz[:, :, None] + offsets).flatten(1, 2)
        features = (seeds.features[:, :, None] + residuals).flatten(1, 2)
        return Votes(xyz, functional.normalize(features, dim=-1))


class VotePooling(nn.Module):
    """Describe a cluster by its own vote, and by where the seeds lie that voted near it."""

    def __init__(self, inputs: int, outputs: int, radius: float, slots: int) -> None:
        super().__init__()
        self.radius, self.slots = radius, slots
        self.pooling = Pooling(inputs, outputs, radius=0.5)
        self.merge = Dense(outputs + inputs, outputs)

    def forward(self, seeds: Seeds, votes: Votes, centres: Tensor, indices: Tensor) -> Tensor:
        members = ball_query(self.radius, self.slots, votes.xyz, centres)
        voters = seeds.xyz.repeat_interleave(votes.xyz.shape[1] // seeds.xyz.shape[1], dim=1)
        # Unit vectors have small components, which the offsets would drown.
        features = votes.features * votes.features.shape[-1] ** 0.5
        pooled = self.pooling(voters, features, centres, members)
        return self.merge(torch.cat([pooled, gather_rows(features, indices)], dim=-1))


def pick_clusters(
    method: ClusterSampling,
    count: int,
    seeds: Seeds,
    votes: Votes,
    keys: Tensor,
    seed_logits: Tensor | None,
) -> Tensor:
    """Indices (B, count) of the votes that proposals form around."""
    scenes, seed_count = seeds.indices.shape
    votes_per_seed = votes.xyz.shape[1] // seed_count
    match method:
        case "vote_fps":
            return furthest_point_sample(votes.xyz, count).long()
        case "seed_fps":  # seeds are in farthest-point order already
            picked = torch.arange(count, device=keys.device).expand(scenes, -1)
        case "random":
            picked = draw_below(seed_count, keys + 1, count)
        case "foreground_fps":
            assert seed_logits is not None
            background = seed_logits.detach().softmax(dim=-1)[..., -1]
            likely = background.topk(max(count, seed_count // 2), largest=False).indices
            spread = furthest_point_sample(gather_rows(votes.xyz, likely * votes_per_seed), count)
            picked = likely.gather(1, spread.long())
    return picked * votes_per_seed
