"""The searches in plain PyTorch: the definitions that every kernel must match, index for index."""

from collections.abc import Iterator

import torch
from torch import Tensor

FARTHEST = 1e10  # the squared distance at which sampling stops telling points apart
PAIRS_AT_ONCE = 2**24


def squared_distances(query: Tensor, xyz: Tensor) -> Tensor:
    """(B, Q, N), from differences and summed in a fixed order: rounding can decide an index."""
    x, y, z = (query[:, :, None, axis] - xyz[:, None, :, axis] for axis in range(3))
    return x * x + y * y + z * z


def sample_farthest(xyz: Tensor, count: int) -> Tensor:
    picks = torch.zeros(len(xyz), count, dtype=torch.long, device=xyz.device)
    gaps = torch.full_like(xyz[..., 0], FARTHEST)
    for step in range(1, count):
        last = xyz.take_along_dim(picks[:, step - 1, None, None], dim=1)
        gaps = gaps.fmin(squared_distances(last, xyz)[:, 0])
        picks[:, step] = gaps.argmax(dim=1)
    return picks.int()


def query_balls(xyz: Tensor, centres: Tensor, radius: float, num_neighbours: int) -> Tensor:
    size = xyz.shape[1]
    index = torch.arange(size, dtype=torch.int32, device=xyz.device)
    balls = []
    for distances in _distance_blocks(centres, xyz):
        hits = torch.where(distances < radius * radius, index, size)
        hits = torch.nn.functional.pad(hits, (0, num_neighbours), value=size)
        neighbours = hits.topk(num_neighbours, largest=False).values
        balls.append(torch.where(neighbours < size, neighbours, neighbours[..., :1] % size))
    return torch.cat(balls, dim=1)


def find_nearest(query: Tensor, xyz: Tensor, count: int) -> tuple[Tensor, Tensor]:
    distances, indices = [], []
    for block in _distance_blocks(query, xyz):
        ranked = block.sort(stable=True)
        distances.append(ranked.values[..., :count].clone())
        indices.append(ranked.indices[..., :count].int())
    return torch.cat(distances, dim=1), torch.cat(indices, dim=1)


def _distance_blocks(query: Tensor, xyz: Tensor) -> Iterator[Tensor]:
    for block in query.split(max(1, PAIRS_AT_ONCE // xyz[..., 0].numel()), dim=1):
        yield squared_distances(block, xyz)
