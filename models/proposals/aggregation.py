"""Two ways to describe a cluster by the votes in it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...pointnet2 import Dense, Pooling, SetAbstraction, ball_query, gather_rows
from ...utils.errors import require_at_least, require_positive
from ..backbones import Seeds
from .voting import Votes


class Aggregation(nn.Module):
    """Built from the width of a vote and that of a proposal."""

    @dataclass(frozen=True, kw_only=True)
    class Config:
        """The aggregation of votes."""

        cluster_radius: float = 0.3
        """A proposal gathers the votes within this many metres."""
        cluster_neighbours: int = 16
        """The most votes that it gathers."""

        def __post_init__(self) -> None:
            require_positive(self, "cluster_radius")
            require_at_least(1, self, "cluster_neighbours")

    def forward(self, seeds: Seeds, votes: Votes, centres: Tensor, indices: Tensor) -> Tensor:
        """Features (B, K, C) of the (B, K, 3) centres, which are the votes at (B, K) `indices`."""
        raise NotImplementedError


class VoteAbstraction(Aggregation, SetAbstraction):
    """The papers': PointNet++'s set abstraction on the votes."""

    def __init__(self, inputs: int, outputs: int, config: Aggregation.Config) -> None:
        super().__init__(inputs, [outputs] * 3, config.cluster_radius, config.cluster_neighbours)

    def forward(  # type: ignore[override]
        self, seeds: Seeds, votes: Votes, centres: Tensor, indices: Tensor
    ) -> Tensor:
        return SetAbstraction.forward(self, votes.xyz, votes.features, centres)


class VotePooling(Aggregation):
    """Describe a cluster by its own vote, and by where the seeds lie that voted near it."""

    def __init__(self, inputs: int, outputs: int, config: Aggregation.Config) -> None:
        super().__init__()
        self.radius, self.num_neighbours = config.cluster_radius, config.cluster_neighbours
        self.pooling = Pooling(inputs, outputs, radius=0.5)  # about an object's own radius
        self.merge = Dense(outputs + inputs, outputs)

    def forward(self, seeds: Seeds, votes: Votes, centres: Tensor, indices: Tensor) -> Tensor:
        neighbours = ball_query(self.radius, self.num_neighbours, votes.xyz, centres)
        # A vote's features have unit length. They are scaled up to be as large as the offsets.
        features = votes.features * votes.features.shape[-1] ** 0.5
        pooled = self.pooling(votes.origins(seeds), features, centres, neighbours)
        return self.merge(torch.cat([pooled, gather_rows(features, indices)], dim=-1))
