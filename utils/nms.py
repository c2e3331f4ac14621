"""Greedy non-maximum suppression. It runs on the CPU, where the boxes are going anyway."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from .overlap import aabb_corners, shared_volumes, volumes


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
    better, worse = _conflicts(boxes[order].numpy(force=True), labels[order].cpu().numpy(), rule)
    # A box stays unless a better one that stays conflicts with it. Each round settles at least the
    # next box in every chain of conflicts, and chains are short.
    stays = np.ones(len(order), bool)
    while True:
        settled = np.bincount(worse[stays[better]], minlength=len(order)) == 0
        if np.array_equal(settled, stays):
            return order[torch.from_numpy(stays)]
        stays = settled


def _conflicts(
    boxes: np.ndarray, labels: np.ndarray, rule: Suppression
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of ranks that overlap too much, the better first."""
    axes = 2 if rule.shape == "aabb_from_above" else 3
    low, high = (corner[:axes] for corner in aabb_corners(boxes))
    # Sorted along x, the boxes that start before one ends come right after it.
    by_start, places = low[0].argsort(), np.arange(len(boxes))
    counts = np.maximum(np.searchsorted(low[0, by_start], high[0, by_start]) - places - 1, 0)
    first = places.repeat(counts)
    after = np.arange(len(first)) - (counts.cumsum() - counts)[first]
    one, other = by_start[first], by_start[first + 1 + after]
    near = (low[1][one] < high[1][other]) & (low[1][other] < high[1][one])
    if rule.across_classes is None:
        near &= labels[one] == labels[other]
    better, worse = np.minimum(one, other)[near], np.maximum(one, other)[near]

    if rule.shape == "rotated":
        sizes, shared = volumes(boxes), shared_volumes(boxes[better], boxes[worse])
    else:
        start = np.maximum(low[:, better], low[:, worse])
        overlap = np.minimum(high[:, better], high[:, worse]) - start
        sizes, shared = (high - low).prod(axis=0), overlap.clip(min=0).prod(axis=0)
    whole = sizes[worse] if rule.measure == "cover" else sizes[better] + sizes[worse] - shared
    limit = np.where(labels[better] == labels[worse], rule.threshold, rule.across_classes or 0)
    conflicting = shared > limit * whole
    return better[conflicting], worse[conflicting]
