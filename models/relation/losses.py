"""Relation labels, and the loss that teaches them."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ...pointnet2 import gather_rows
from ...utils.boxes import aabb, corners
from ...utils.errors import InputError, require_at_least
from ..losses import Mean, class_weights, cross_entropy, mean_where, objectness_loss, total_loss
from .pairs import Relations

TOUCHING = 0.1  # metres between facing sides; the paper's τ_d
OBJECTNESS_TO_RELATION = 5  # the ratio of their weights in ARM3D's Eq. 8


@dataclass(frozen=True, kw_only=True)
class RelationLoss:
    """The relation loss."""

    relation_weight: float = 1.0
    """The weight of the loss on each kind of relation."""
    semantic_weights: tuple[float, ...] = (0.3, 0.7)
    """Weights of unrelated and of related pairs."""
    spatial_weights: tuple[float, ...] = (0.2, 0.8)
    """Weights of unrelated and of related pairs."""
    spatial_label: Literal["code", "paper"] = "code"
    """ARM3D's released rule on predicted boxes, or its paper's Eq. 4 on true ones."""
    relation_loss: Literal["code", "paper"] = "code"
    """Average over pairs of two objects, as released, or over all pairs, as in Eq. 7."""

    def __post_init__(self) -> None:
        require_at_least(0, self, "relation_weight")
        if {len(self.semantic_weights), len(self.spatial_weights)} != {2}:
            raise InputError("--semantic_weights and --spatial_weights each take two numbers.")

    def __call__(
        self, relations: Relations, positive: Tensor, labels: Tensor, boxes: Tensor
    ) -> dict[str, Mean]:
        """The loss and the accuracy of each kind of relation."""
        partners, means = relations.partners, {}
        if partners is None or relations.logits is None:
            return {}
        counted = positive[..., None] & _of_partners(positive, partners)
        if self.relation_loss == "paper":
            counted = torch.ones_like(counted)
        for kind, logits in relations.logits.items():
            if kind == "semantic":
                related, weights = semantic_labels(labels, partners), self.semantic_weights
            else:
                rule = spatial_labels if self.spatial_label == "code" else paper_spatial_labels
                related, weights = rule(boxes.detach(), partners), self.spatial_weights
            errors = class_weights(related, weights) * cross_entropy(logits, related)
            right = (logits[..., 1] > logits[..., 0]) == related
            means[f"{kind}_relation"] = mean_where(errors, counted, self.relation_weight)
            means[f"{kind}_accuracy"] = mean_where(right, counted, weight=0)
        return means

    def selection(self, relations: Relations, positive: Tensor) -> dict[str, Mean]:
        """The loss of an objectness module, for where the head's loss does not cover it."""
        if relations.objectness_logits is None:
            return {}
        weight = OBJECTNESS_TO_RELATION * self.relation_weight
        return {"selection": objectness_loss(relations.objectness_logits, positive, None, weight)}


def relation_loss(
    relations: Relations,
    positive: Tensor,
    labels: Tensor,
    boxes: Tensor,
    loss: RelationLoss = RelationLoss(relation_weight=0.1),
) -> Tensor:
    """What ARM3D adds to the loss of another detector, weighted as in its Eq. 8.

    Of each proposal, `positive` (B, K) says whether it is on an object, `labels` (B, K) gives that
    object's class, and `boxes` (B, K, 7) its predicted box (its true one, for Eq. 4's label).
    """
    means = loss.selection(relations, positive) | loss(relations, positive, labels, boxes)
    return total_loss(means)["loss"]


def semantic_labels(labels: Tensor, partners: Tensor) -> Tensor:
    """(B, K, P): whether a pair is of one class."""
    return labels[..., None] == _of_partners(labels, partners)


def spatial_labels(boxes: Tensor, partners: Tensor) -> Tensor:
    """(B, K, P), as released: two sides touch with a 2D IoU above 0.1, and two corners are near."""
    touching, shared, own, other = _facing_sides(boxes, partners)
    adjacent = (touching & (shared / (own + other - shared + 1e-16) > 0.1)).any(dim=-1)
    points = corners(boxes)  # (B, K, 8, 3)
    others = gather_rows(points.flatten(2), partners).view(*points.shape[:2], -1, 3)
    distances = torch.cdist(others, points, compute_mode="donot_use_mm_for_euclid_dist")
    return adjacent & (distances.view(*partners.shape, -1).amin(dim=-1).square() <= 0.5)


def paper_spatial_labels(boxes: Tensor, partners: Tensor) -> Tensor:
    """(B, K, P), by Eq. 4: two sides touch, and over half of the smaller is covered."""
    touching, shared, own, other = _facing_sides(boxes, partners)
    return (touching & (shared > 0.5 * own.minimum(other))).any(dim=-1)


def _facing_sides(boxes: Tensor, partners: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Along each axis, (B, K, P, 3): whether two AABBs touch, their shared area and their own."""
    low, high = aabb(boxes)
    other_low, other_high = gather_rows(low, partners), gather_rows(high, partners)
    low, high = low[:, :, None], high[:, :, None]
    gap = (low - other_high).abs().minimum((high - other_low).abs())
    shared = (high.minimum(other_high) - low.maximum(other_low)).clamp(min=0)
    return gap < TOUCHING, _areas(shared), _areas(high - low), _areas(other_high - other_low)


def _areas(sizes: Tensor) -> Tensor:
    return sizes.roll(1, dims=-1) * sizes.roll(2, dims=-1)


def _of_partners(values: Tensor, partners: Tensor) -> Tensor:
    return gather_rows(values[..., None], partners)[..., 0]
