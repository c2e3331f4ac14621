"""Greedy non-maximum suppression, on whichever device the boxes are."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from .boxes import aabb
from .iou import shared_volume, volume


@dataclass(frozen=True, kw_only=True)
class Suppression:
    """When one box removes another with a lower score."""

    shape: Literal["rotated", "aabb", "aabb_from_above"] = "rotated"
    measure: Literal["iou", "cover"] = "iou"  # cover: the share of the lower-scored box
    threshold: float = 0.25  # the overlap must be above it
    across_classes: float | None = None  # the same for boxes of two classes; None: they never meet


def suppress(boxes: Tensor, scores: Tensor, labels: Tensor, rule: Suppression) -> Tensor:
    """Indices of the (K, 7) boxes that survive, best first. The lower index wins a tie."""
    order = scores.argsort(descending=True, stable=True)
    better, worse = _conflicts(boxes[order], labels[order], rule)
    # A box stays unless a better one that stays conflicts with it. Each round settles at least the
    # next box in every chain of conflicts, and chains are short.
    stays = torch.ones_like(order, dtype=torch.bool)
    while True:
        settled = torch.zeros_like(order).index_add_(0, worse, stays[better].long()) == 0
        if torch.equal(settled, stays):
            return order[stays]
        stays = settled


def _conflicts(boxes: Tensor, labels: Tensor, rule: Suppression) -> tuple[Tensor, Tensor]:
    """Pairs of ranks that overlap too much, the better first."""
    axes = 2 if rule.shape == "aabb_from_above" else 3
    low, high = (corner[:, :axes] for corner in aabb(boxes))
    # Sorted along x, the boxes that start before one ends come right after it.
    starts, by_start = low[:, 0].sort()
    places = torch.arange(len(boxes), device=boxes.device)
    counts = (torch.searchsorted(starts, high[by_start, 0]) - places - 1).clamp(min=0)
    first = places.repeat_interleave(counts)
    after = torch.arange(len(first), device=boxes.device) - (counts.cumsum(0) - counts)[first]
    one, other = by_start[first], by_start[first + 1 + after]
    near = (low[:, 1][one] < high[:, 1][other]) & (low[:, 1][other] < high[:, 1][one])
    if rule.across_classes is None:
        near &= labels[one] == labels[other]
    better, worse = one.minimum(other)[near], one.maximum(other)[near]

    if rule.shape == "rotated":
        sizes, shared = volume(boxes), shared_volume(boxes[better], boxes[worse])
    else:
        overlap = high[better].minimum(high[worse]) - low[better].maximum(low[worse])
        sizes, shared = (high - low).prod(dim=1), overlap.clamp(min=0).prod(dim=1)
    whole = sizes[worse] if rule.measure == "cover" else sizes[better] + sizes[worse] - shared
    other_limit = (rule.across_classes or 0) * whole
    conflicting = shared > (rule.threshold * whole).where(
        labels[better] == labels[worse], other_limit
    )
    return better[conflicting], worse[conflicting]
