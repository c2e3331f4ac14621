"""What all losses are built from: means over a whole batch, which may span several processes."""

from typing import NamedTuple

import torch
from torch import Tensor, distributed


class Mean(NamedTuple):
    """A term of the loss that is not yet divided."""

    total: Tensor
    size: Tensor  # how many values the total is of
    weight: float = 1.0  # in the loss; 0 for a figure that is only logged


def mean_where(values: Tensor, mask: Tensor, weight: float = 1.0) -> Mean:
    """The mask may also hold a weight for each value."""
    return Mean((values * mask).sum(), mask.sum(dtype=torch.float32), weight)


def total_loss(means: dict[str, Mean], across_processes: bool = False) -> dict[str, Tensor]:
    """`loss`, and each of its terms before its weight.

    Across processes, each gets its share: their average is the mean over the global batch.
    """
    totals = torch.stack([mean.total.float() for mean in means.values()])
    sizes = torch.stack([mean.size for mean in means.values()]).detach()
    if across_processes:
        distributed.all_reduce(sizes)
        totals = totals * distributed.get_world_size()
    terms = dict(zip(means, totals / (sizes + 1e-6), strict=True))
    weighted = [mean.weight * terms[name] for name, mean in means.items() if mean.weight]
    return {"loss": torch.stack(weighted).sum(), **terms}


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Of (..., C) logits, for each of (...) labels."""
    return -logits.float().log_softmax(dim=-1).gather(-1, labels.long()[..., None])[..., 0]


def log_probability(logits: Tensor, among: Tensor) -> Tensor:
    """That the class is any of those marked in `among`, given (..., C) logits."""
    probability = (logits.float().softmax(dim=-1) * among).sum(dim=-1)
    return probability.clamp(min=1e-30).log()  # an empty set must not make the gradient NaN


def class_weights(labels: Tensor, weights: tuple[float, ...]) -> Tensor:
    """The first weight where a label is false, and the second where it is true."""
    return torch.where(labels, weights[1], weights[0])


def objectness_loss(
    logits: Tensor, positive: Tensor, counted: Tensor | None, weight: float
) -> Mean:
    """The papers': over the `counted` proposals or, as in ARM3D, a weighted mean over all."""
    weights, errors = class_weights(positive, (0.2, 0.8)), cross_entropy(logits, positive)
    if counted is None:
        return mean_where(errors, weights, weight)
    return mean_where(weights * errors, counted, weight)
