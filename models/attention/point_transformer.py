"""Point Transformer (Zhao et al., 2021), as the attention study rebuilt it."""

from collections.abc import Sequence
from typing import cast

from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from ...pointnet2 import BatchNorm, gather_rows, is_plain, knn


class PointTransformer(nn.Module):
    """Each channel attends over a point's neighbours. There is no residual."""

    needs = ("neighbours",)
    places = (1, 2, 3, 4)

    def __init__(self, channels: int, neighbours: int = 20) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.position = nn.Sequential(nn.Linear(3, channels), nn.Linear(channels, channels))  # θ
        self.position_norm = BatchNorm(channels)
        self.query = nn.Linear(channels, channels)  # φ
        self.key = nn.Linear(channels, channels)  # ψ
        self.value = nn.Linear(channels, channels)  # α
        self.score = nn.Sequential(*(nn.Linear(channels, channels) for _ in range(2)))  # γ
        self.score_norm = BatchNorm(channels)

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        _, nearest = knn(xyz, xyz, self.neighbours)
        offsets = xyz[:, :, None] - gather_rows(xyz, nearest)  # (B, N, k, 3)
        return (self._by_pair if is_plain() else self._by_point)(features, nearest, offsets)

    def _by_pair(self, features: Tensor, nearest: Tensor, offsets: Tensor) -> Tensor:
        encoding = self.position_norm(self.position(offsets), relu=True)
        others = gather_rows(features, nearest)
        scores = self.score(self.query(features)[:, :, None] - self.key(others) + encoding)
        return (self._weights(scores) * (self.value(others) + encoding)).sum(dim=2)

    def _by_point(self, features: Tensor, nearest: Tensor, offsets: Tensor) -> Tensor:
        """The result of `_by_pair`, with one matrix product for each pair instead of five."""
        encoding = functional.linear(offsets, *_composed(self.position))
        encoding = self.position_norm(encoding, relu=True)
        weight, bias = _composed(self.score)
        own = functional.linear(self.query(features), weight, bias)
        scores = gather_rows(functional.linear(self.key(features), -weight), nearest)
        scores = (scores + own[:, :, None]).add_(functional.linear(encoding, weight))
        # The values are gathered again in the backward pass, and not kept.
        parts = self._weights(scores), self.value(features), nearest, encoding
        return checkpoint(_blend, *parts, use_reentrant=False, preserve_rng_state=False)

    def _weights(self, scores: Tensor) -> Tensor:
        return self.score_norm(scores, relu=True).softmax(dim=2)


def _blend(weights: Tensor, values: Tensor, nearest: Tensor, encoding: Tensor) -> Tensor:
    return (weights * (gather_rows(values, nearest) + encoding)).sum(dim=2)


def _composed(pair: nn.Sequential) -> tuple[Tensor, Tensor]:
    """The weight and bias of two linear maps in a row."""
    first, second = cast(Sequence[nn.Linear], pair)
    return second.weight @ first.weight, second(first.bias)
