"""What the seeds that voted for a cluster agree on, before anything has been learnt about it.

Their extent is nearly the object's box, and the mean of their classes is better than any one's.
A head that starts from these has only the difference left to learn.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...pointnet2 import BatchNorm, Dense, ball_query, gather_rows
from ...pointnet2.pooling import distinct, weighted_sum
from ..backbones import Seeds
from .voting import Votes

VOTERS = 32
AGREEMENT = 2 / 3  # of the radius: a vote's weight falls with its distance, as a Gaussian this wide
LEAST_SAY = 0.3  # of the heaviest voter's weight, for a seed to count towards the extent
SEED_SPACING = 0.25  # metres; an object reaches about this much beyond its seeds
STATISTICS = 25


class Prior(NamedTuple):
    features: Tensor  # (B, K, C)
    offset: Tensor  # (B, K, 3), from the cluster to the box's centre
    log_size: Tensor  # (B, K, 3), along x, y and z
    class_logits: Tensor  # (B, K, classes)


class Consensus(nn.Module):
    def __init__(self, width: int, radius: float) -> None:
        super().__init__()
        self.radius = radius
        self.mlp = nn.Sequential(
            BatchNorm(STATISTICS), Dense(STATISTICS, width), nn.Linear(width, width)
        )

    def forward(self, seeds: Seeds, seed_logits: Tensor, votes: Votes, centres: Tensor) -> Prior:
        neighbours = ball_query(self.radius, VOTERS, votes.xyz, centres)
        voters = neighbours // (votes.xyz.shape[1] // seeds.xyz.shape[1])
        foreground = 1 - seed_logits.detach().softmax(dim=-1)[..., -1:]
        centres = centres.detach()
        # The voters come last, (B, K, 3, VOTERS), where sums over them are quickest.
        places = (gather_rows(seeds.xyz, voters) - centres[:, :, None]).mT.contiguous()
        aims = (gather_rows(votes.xyz.detach(), neighbours) - centres[:, :, None]).mT.contiguous()
        belief = gather_rows(foreground, voters).mT  # (B, K, 1, VOTERS)
        distances = aims.square().sum(dim=2, keepdim=True) / (AGREEMENT * self.radius) ** 2
        weights = belief * distinct(neighbours)[:, :, None] * (-distances / 2).exp() + 1e-6
        support = weights.sum(dim=-1)
        weights = weights / support[..., None]

        def mean(values: Tensor) -> Tensor:
            return (weights * values).sum(dim=-1)

        middle, aim = mean(places), mean(aims)
        around = places - middle[..., None]
        deviation = (mean(around.square()) + 0.03**2).sqrt()  # a plane is as thick as its noise
        slant = mean(around[:, :, :1] * around[:, :, 1:2]) / deviation[..., :2].prod(-1, True)
        scatter = mean((aims - aim[..., None]).square()).sum(dim=-1, keepdim=True).sqrt()
        ignored = weights <= LEAST_SAY * weights.amax(dim=-1, keepdim=True)
        low = places.masked_fill(ignored, torch.inf).amin(dim=-1)
        high = places.masked_fill(ignored, -torch.inf).amax(dim=-1)
        log_size = (high - low + SEED_SPACING).log()

        shape = middle, deviation.log(), slant, low, high, log_size
        certainty = aim, scatter, (support + LEAST_SAY).log(), mean(belief)
        heights = (centres[..., 2:] + rise for rise in (0, low[..., 2:], high[..., 2:]))
        return Prior(
            self.mlp(torch.cat([*shape, *certainty, *heights], dim=-1)),
            (aim + (low + high) / 2) / 2,
            log_size,
            weighted_sum(seed_logits[..., :-1], voters, weights[:, :, 0]),
        )
