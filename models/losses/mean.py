"""Means over a whole batch, which may be spread over several processes."""

from typing import NamedTuple

import torch
from torch import Tensor, distributed


class Mean(NamedTuple):
    """A mean that is not yet divided."""

    total: Tensor
    weight: Tensor


def mean_where(values: Tensor, mask: Tensor) -> Mean:
    """The mask may also be weights."""
    return Mean((values * mask).sum(), mask.sum(dtype=torch.float32))


def divide(means: dict[str, Mean], across_processes: bool = False) -> dict[str, Tensor]:
    """Across processes, each gets its share: their average is the mean over the global batch."""
    totals = torch.stack([mean.total.float() for mean in means.values()])
    weights = torch.stack([mean.weight for mean in means.values()]).detach()
    if across_processes:
        distributed.all_reduce(weights)
        totals = totals * distributed.get_world_size()
    return dict(zip(means, totals / (weights + 1e-6), strict=True))
