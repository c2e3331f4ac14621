"""Picking the votes that proposals form around."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from ...pointnet2 import furthest_point_sample, gather_rows
from ..backbones import Seeds
from ..draws import draw_below
from .voting import Votes

ClusterSampling = Literal["vote_fps", "seed_fps", "random", "foreground_fps"]


class Clusters(NamedTuple):
    xyz: Tensor  # (B, K, 3)
    features: Tensor  # (B, K, C)
    indices: Tensor  # (B, K), into the votes
    seeds: Tensor  # (B, K), into the seeds that cast them


def sample_clusters(
    method: ClusterSampling,
    count: int,
    seeds: Seeds,
    votes: Votes,
    keys: Tensor,
    seed_logits: Tensor | None,
) -> Tensor:
    """Indices (B, count) into the votes."""
    scenes, num_seeds = seeds.indices.shape
    votes_per_seed = votes.xyz.shape[1] // num_seeds
    match method:
        case "vote_fps":
            return furthest_point_sample(votes.xyz, count).long()
        case "seed_fps":  # seeds are in farthest-point order already
            picked = torch.arange(count, device=keys.device).expand(scenes, -1)
        case "random":
            picked = draw_below(num_seeds, keys + 1, count)
        case "foreground_fps":
            assert seed_logits is not None
            background = seed_logits.detach().softmax(dim=-1)[..., -1]
            likely = background.topk(max(count, num_seeds // 2), largest=False).indices
            spread = furthest_point_sample(gather_rows(votes.xyz, likely * votes_per_seed), count)
            picked = likely.gather(1, spread.long())
    return picked * votes_per_seed
