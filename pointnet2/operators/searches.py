"""The searches, as `..reference` defines them."""

import torch
from torch import Tensor

from .dispatch import operator


@operator
def sample_farthest(backend: str, xyz: Tensor, count: int) -> Tensor:
    return xyz.new_empty(xyz.shape[0], count, dtype=torch.int32)


@operator
def query_balls(
    backend: str, xyz: Tensor, centres: Tensor, radius: float, num_neighbours: int
) -> Tensor:
    return xyz.new_empty(*centres.shape[:2], num_neighbours, dtype=torch.int32)


@operator
def find_nearest(backend: str, query: Tensor, xyz: Tensor, count: int) -> tuple[Tensor, Tensor]:
    squared_distances = xyz.new_empty(*query.shape[:2], count)
    return squared_distances, torch.empty_like(squared_distances, dtype=torch.int32)
