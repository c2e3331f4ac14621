"""Greedy non-maximum suppression. It runs on the CPU, where the boxes are going anyway."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from .jit import compiled
from .overlap import aabb_corners, shared_volume, volumes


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
    ranked = boxes.index_select(0, order).double().numpy(force=True)
    low, high = (np.ascontiguousarray(corner) for corner in aabb_corners(ranked))
    if rule.shape == "aabb_from_above":
        low[2], high[2] = 0, 1
    is_rotated, stays = rule.shape == "rotated", np.ones(len(order), bool)
    sizes = volumes(ranked) if is_rotated else (high - low).prod(axis=0)
    # Sorted along x, the boxes that one box can meet lie in a short run.
    by_start = low[0].argsort()
    starts = np.fmax.accumulate(high[0, by_start]).searchsorted(low[0])
    runs = by_start, starts, low[0, by_start].searchsorted(high[0])
    across = np.inf if rule.across_classes is None else rule.across_classes
    how = is_rotated, rule.measure == "cover", float(rule.threshold), float(across)
    classes = labels.index_select(0, order).long().numpy(force=True)
    _remove_worse(ranked, low, high, sizes, classes, *runs, *how, stays)
    return order[torch.from_numpy(stays)]


@compiled(error_model="numpy")
def _remove_worse(
    boxes: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    sizes: np.ndarray,
    labels: np.ndarray,
    by_start: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    is_rotated: bool,
    by_cover: bool,
    within_class: float,
    across_classes: float,
    stays: np.ndarray,
) -> None:
    for better in range(len(boxes)):
        if not stays[better]:
            continue
        for worse in by_start[starts[better] : stops[better]]:
            if worse <= better or not stays[worse]:
                continue
            shared = 1.0
            for axis in range(3):
                start = max(low[axis, better], low[axis, worse])
                shared *= max(min(high[axis, better], high[axis, worse]) - start, 0.0)
            if is_rotated and shared > 0:
                shared = shared_volume(boxes[better], boxes[worse])
            whole = sizes[worse] if by_cover else sizes[better] + sizes[worse] - shared
            limit = within_class if labels[better] == labels[worse] else across_classes
            stays[worse] = not shared > limit * whole
